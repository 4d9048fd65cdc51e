"""A throwaway MariaDB from the installed programs."""

import getpass
import subprocess
from contextlib import contextmanager

from tests.support.servers import free_port, require_program, running

PASSWORD = "throwaway-s3cret"


@contextmanager
def mariadb(folder):
    """The URL of a server on a free loopback port, whose own time zone is not UTC."""
    server = require_program("mariadbd", "mariadb-server-core", ["/usr/sbin"])
    install, port = require_program("mariadb-install-db", "mariadb-server-core mariadb-client-core"), free_port()
    options = ["--no-defaults", f"--datadir={folder / 'data'}", f"--user={getpass.getuser()}"]
    options += ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=0"]
    subprocess.run([install, *options, "--skip-test-db", "--force"], check=True, capture_output=True)
    (folder / "first.sql").write_text(f"GRANT ALL ON *.* TO monitor@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
    options += [f"--port={port}", "--bind-address=127.0.0.1", "--socket=socket", "--skip-name-resolve"]
    options += [f"--init-file={folder / 'first.sql'}", "--default-time-zone=+09:00", "--character-set-server=utf8mb4"]
    with running([server, *options], folder / "log", port):
        yield f"mariadb+pymysql://monitor:{PASSWORD}@127.0.0.1:{port}"
