"""Reads the metrics from the database, afresh for each scrape."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from prometheus_client import Metric, generate_latest

from monitor.export.metrics import families
from monitor.store.database import Database
from monitor.store.results.snapshot import read_snapshots

MOST_FEATURES = 20


class Collector:
    """A prometheus-client collector. It keeps no values, so it can never serve old ones as new."""

    def __init__(self, database: Database, model_names: Callable[[], Sequence[str]]) -> None:
        self._database = database
        self._model_names = model_names
        self._migrated = False

    def collect(self) -> list[Metric]:
        if not self._migrated:  # not at the start, when the database may still be down
            self._database.migrate()
            self._migrated = True
        names = self._model_names()
        with self._database.read() as connection:
            models = read_snapshots(connection, names, MOST_FEATURES)
        return families(models, datetime.now(UTC))

    def scrape(self) -> bytes:
        """Prometheus's text format, which is UTF-8 whatever the locale."""
        return generate_latest(self)
