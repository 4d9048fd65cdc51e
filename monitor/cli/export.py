"""`monitor metrics` and `monitor serve`."""

import signal
import sys
import threading
from contextlib import closing
from typing import Annotated

import typer

from monitor.cli import collecting
from monitor.cli.common import ConfigOption, open_project, tell


def metrics(config: ConfigOption = None) -> None:
    """Print the Prometheus metrics once."""
    from monitor.export.collector import Collector

    with open_project(config) as project:
        sys.stdout.buffer.write(Collector(project.database, lambda: list(project.settings.models)).scrape())


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. There is no authentication.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 9747,
    config: ConfigOption = None,
) -> None:
    """Serve the Prometheus metrics at /metrics, read from the database at each scrape."""
    from monitor.config.loading import load_config
    from monitor.export.collector import Collector
    from monitor.export.serving import ConfiguredModels, serving
    from monitor.store.database import open_database

    collecting.after_imports()
    loaded = load_config(config)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    with (
        closing(open_database(loaded.folder)) as database,
        serving(Collector(database, ConfiguredModels(loaded.path)), host, port) as bound,
    ):
        tell(f"Serving metrics at http://{f'[{host}]' if ':' in host else host}:{bound}/metrics")
        stopped.wait()
