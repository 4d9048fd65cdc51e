"""A throwaway Postgres from the installed programs, for tests and benchmarks."""

import itertools
import os
import pwd
import resource
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psycopg2

from monitor.store.database import open_database
from tests.support.servers import free_port, require_program, running

PASSWORD = "throwaway-s3cret"


def postgres_program(name):
    newest_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    return require_program(name, "postgresql", newest_first)


class Postgres:
    """A server on a free loopback port, for the length of a `with` block."""

    def __init__(self, **settings):
        self.port = free_port()
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",
            "max_connections": 200,
            **settings,
        }
        self._numbers = itertools.count()
        self._has_template = False
        # Postgres refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def __enter__(self):
        postgres_program("initdb")
        self.folder = Path(tempfile.mkdtemp(prefix="monitor-postgres-"))
        self.data = self.folder / "data"
        (self.folder / "password").write_text(PASSWORD)
        if self._owner:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        options = ["--username=monitor", "--pwfile=password", "--auth=md5", "--encoding=UTF8", "--locale=C"]
        self._run("initdb", *options, "--no-sync")
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self.settings.items())
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self, max_file_bytes=None):
        """With `max_file_bytes`, a write past that offset fails as it would on a full disk."""
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        self._run("pg_ctl", "start", "--wait", "--log=log", preexec_fn=limit if max_file_bytes else None)

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        try:
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")
        except RuntimeError:
            if (self.data / "postmaster.pid").exists():  # else it had stopped by itself
                raise

    def url(self, database="postgres"):
        return f"postgresql://monitor:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with closing(psycopg2.connect(self.url())) as connection:
            connection.autocommit = True
            connection.cursor().execute(statement)

    def create_database(self, migrated=True):
        """The URL of a new database: a clone of a migrated template, or an empty one."""
        if migrated and not self._has_template:
            self.execute("DROP DATABASE IF EXISTS migrated")
            self.execute("CREATE DATABASE migrated")
            with closing(open_database(self.folder, self.url("migrated"))) as database:
                database.migrate()
            self._has_template = True
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def pooled(self, url, pool_size):
        """The URL of the same database behind a PgBouncer in transaction mode."""
        program, port = require_program("pgbouncer", folders=["/usr/sbin"]), free_port()
        (self.folder / "users").write_text(f'"monitor" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        with running([program, "pgbouncer.ini"], self.folder / "pgbouncer.log", port, cwd=self.folder, **self._user):
            yield url.replace(f":{self.port}/", f":{port}/")

    @property
    def _user(self):
        return {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []} if self._owner else {}

    def _run(self, program, *arguments, **options):
        command = [postgres_program(program), f"--pgdata={self.data}", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._user, **options)
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text()[-2000:] if log.exists() else ''}")
