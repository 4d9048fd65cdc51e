"""A throwaway Airflow on Postgres and loopback, with this checkout's DAGs."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.servers import free_port, running, wait_until

DAGS = Path(__file__).parents[2] / "dags"
PROGRAMS = Path(sys.executable).parent


class Airflow:
    """`settings` are environment variables for every part of it."""

    def __init__(self, home, metadata_url, **settings):
        self.home, self.port = home, free_port()
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            "PATH": os.pathsep.join([str(PROGRAMS), os.environ["PATH"]]),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{self.port}",
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": metadata_url.replace("postgresql:", "postgresql+psycopg2:"),
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
            **settings,
        }
        self._token = None

    def run(self, *command, **settings):
        """The output of `airflow …` or `python …`."""
        done = subprocess.run(
            [PROGRAMS / command[0], *map(str, command[1:])],
            env=self.env | settings,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def part(self, name, *arguments, port=None):
        return running([PROGRAMS / "airflow", *arguments], self.home / f"{name}.log", port, 180, env=self.env)

    @contextmanager
    def serving(self):
        """The parts one by one, since `airflow standalone` opens log servers on every interface."""
        self.run("airflow", "dags", "reserialize")
        with ExitStack() as parts:
            address = ("--host", "127.0.0.1", "--port", self.port)
            parts.enter_context(self.part("api", "api-server", *address, port=self.port))
            parts.enter_context(self.part("scheduler", "scheduler", "--skip-serve-logs"))
            self._token = wait_until(lambda: self._request("GET", "/auth/token"), "the API", 180, 0.5)["access_token"]
            yield self

    def api(self, method, path, **body):
        return self._request(method, f"/api/v2{path}", body or None)

    def runs(self, dag):
        return self.api("GET", f"/dags/{dag}/dagRuns?order_by=logical_date")["dag_runs"]

    def tasks(self, dag):
        return self.api("GET", f"/dags/{dag}/dagRuns/~/taskInstances?limit=100")["task_instances"]

    def finished_runs(self, dag, count, timeout=600):
        def finished():
            runs = self.runs(dag)
            return len(runs) >= count and all(run["state"] in ("success", "failed") for run in runs) and runs

        return wait_until(finished, f"{count} runs of {dag}; the logs are in {self.home}", timeout, 1)

    def task_logs(self):
        return "".join(path.read_text() for path in sorted(self.home.glob("logs/dag_id=*/**/*.log")))

    def _request(self, method, path, body=None):
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        data = body and json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)
