"""The exporter: a server that outlives a lost database and a broken config."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric, start_http_server

from monitor.config.loading import load_config
from monitor.errors import InputError, MonitorError
from monitor.export.collector import Collector
from monitor.export.metrics import families

log = logging.getLogger(__name__)


class ConfiguredModels:
    """The models that the config names now, so that one added or retired needs no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changed_at = self._stamp()
        self._names = list(load_config(path).settings.models)

    def __call__(self) -> list[str]:
        if (changed_at := self._stamp()) != self._changed_at:
            try:
                self._names = list(load_config(self._path).settings.models)
            except InputError as error:
                log.error("%s The models of the last good config are still exported.", error)
            self._changed_at = changed_at
        return self._names

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size


class _FailSafeCollector:
    """Answers `shaploss_database_up 0` where a collector fails, and logs a failure once, not at every scrape."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._failure: str | None = None

    def collect(self) -> list[Metric]:
        try:
            found = self._collector.collect()
        except (MonitorError, InputError) as error:
            if str(error) != self._failure:
                log.error("%s", error)
            self._failure = str(error)
            return families(None, datetime.now(UTC))
        if self._failure:
            log.warning("The database answers again.")
            self._failure = None
        return found


@contextmanager
def serving(collector: Collector, host: str, port: int) -> Iterator[int]:
    """Serve /metrics on background threads until the block ends. Yields the port, which 0 leaves to the system."""
    registry = CollectorRegistry()
    registry.register(_FailSafeCollector(collector))
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "not a host name"
        raise InputError(f"Cannot listen on {host}, port {port} ({cause}); choose another --host or --port.") from None
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
