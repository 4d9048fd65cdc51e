import os
import socket
import subprocess
from contextlib import closing

from monitor.store.database import open_database
from tests.support.postgres import PASSWORD, Postgres
from tests.support.prometheus import MONITOR, Scrape, exporter, fetch
from tests.support.results import add_model, write_config
from tests.support.servers import running, wait_until


def monitor(*arguments, **environment):
    return subprocess.run([MONITOR, *map(str, arguments)], capture_output=True, env=os.environ | environment)


def test_the_exporter_outlives_its_database_and_keeps_the_password(tmp_path):
    config, log = write_config(tmp_path, "m"), tmp_path / "log"
    with Postgres() as postgres:
        url = postgres.create_database(migrated=False)
        postgres.stop()
        with exporter(config, url, log) as port:
            for _ in range(3):
                assert [(s.name, s.value) for s in Scrape(fetch(port, "/metrics")).samples] == [
                    ("shaploss_database_up", 0)
                ]
            once = monitor("metrics", "--config", config, MONITOR_DATABASE_URL=url)

            postgres.start()
            assert Scrape(fetch(port, "/metrics")).state("m") == "never_run"
            with closing(open_database(tmp_path, url)) as database, database.write() as connection:
                add_model(connection, "m")
            assert Scrape(fetch(port, "/metrics")).state("m") == "ok"

    assert log.read_text().count("The database at") == 1
    assert (once.returncode, once.stdout, once.stderr.count(b"\n")) == (1, b"", 1)
    assert PASSWORD not in log.read_text() + once.stderr.decode()


def test_the_exporter_follows_the_config(tmp_path):
    config, log = write_config(tmp_path, "old"), tmp_path / "log"
    with exporter(config, f"sqlite:///{tmp_path / 'monitor.db'}", log) as port:

        def models():
            return {sample.labels["model"] for sample in Scrape(fetch(port, "/metrics")).all("state")}

        assert models() == {"old"}
        write_config(tmp_path, "new", "newer")
        assert models() == {"new", "newer"}
        config.write_text("models: [")
        assert models() == {"new", "newer"}
        config.unlink()
        assert models() == {"new", "newer"}
    assert log.read_text().count("last good config") == 2


def test_it_listens_on_loopback_and_stops_cleanly(tmp_path):
    log = tmp_path / "log"
    with running([MONITOR, "serve", "--port", 0, "--config", write_config(tmp_path, "m")], log) as server:
        said = wait_until(lambda: log.read_text().strip(), "the address")
    assert said.startswith("Serving metrics at http://127.0.0.1:")
    assert server.returncode == 0


def test_a_port_in_use_is_one_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = monitor("serve", "--port", taken.getsockname()[1], "--config", write_config(tmp_path, "m"))
    assert done.returncode == 2
    assert done.stderr.count(b"\n") == 1
    assert b"choose another --host or --port" in done.stderr


def test_metrics_are_utf_8_whatever_the_terminal(tmp_path):
    done = monitor("metrics", "--config", write_config(tmp_path, "模型"), PYTHONIOENCODING="latin-1")
    assert Scrape(done.stdout.decode()).state("模型") == "never_run"
