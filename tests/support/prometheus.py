"""The exporter, Prometheus, Alertmanager and a pager on loopback, with this checkout's own configs."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.servers import free_port, require_program, running

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "prometheus"
MONITOR = Path(sys.executable).with_name("monitor")


def read_yaml(source):
    return YAML(typ="safe").load(source)


def fetch(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return response.read().decode()


def promtool(*arguments, text=None):
    command = [require_program("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


class Scrape:
    """Prometheus's text, parsed. Names go without their prefix."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def all(self, metric, /, **labels):
        return [s for s in self.samples if s.name == f"shaploss_{metric}" and labels.items() <= s.labels.items()]

    def value(self, metric, /, **labels):
        [sample] = self.all(metric, **labels)
        return sample.value

    def state(self, model):
        [state] = [sample.labels["state"] for sample in self.all("state", model=model) if sample.value]
        return state


@contextmanager
def exporter(config, url, log):
    """Yields the port."""
    port = free_port()
    command = [MONITOR, "serve", "--port", port, "--config", config]
    with running(command, log, port, env=os.environ | {"MONITOR_DATABASE_URL": url}):
        yield port


class Prometheus:
    def __init__(self, port):
        self.port = port

    def query(self, expression, at=None):
        parameters = urlencode({"query": expression} | ({"time": at} if at else {}))
        return json.loads(fetch(self.port, f"/api/v1/query?{parameters}"))["data"]["result"]


@contextmanager
def prometheus(folder, exporter_port, alertmanager_port=None):
    """Only the addresses and the pace differ from the config that is shipped."""
    config, port = read_yaml(CONFIGS / "prometheus.yml"), free_port()
    config["global"] |= {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(CONFIGS / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{exporter_port}"]}]
    listeners = [f"127.0.0.1:{alertmanager_port}"] if alertmanager_port else []
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": listeners}]
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = [
        require_program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--rules.alert.resend-delay=5s",
    ]
    with running(command, folder / "prometheus.log", port):
        yield Prometheus(port)


def alertmanager_program():
    return require_program("prometheus-alertmanager")


@contextmanager
def alertmanager(folder, pager_port):
    """The shipped routes, with a webhook for whoever is on call. Yields the port."""
    config, port = read_yaml(CONFIGS / "alertmanager.yml"), free_port()
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    [on_call] = [receiver for receiver in config["receivers"] if receiver["name"] == "on-call"]
    on_call["webhook_configs"] = [{"url": f"http://127.0.0.1:{pager_port}/"}]
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    command = [
        alertmanager_program(),
        f"--config.file={folder / 'alertmanager.yml'}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with running(command, folder / "alertmanager.log", port):
        yield port


@contextmanager
def pager():
    """Yields a webhook's port, and the list to which it adds each alert that it is sent."""
    received = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, received
        finally:
            server.shutdown()
