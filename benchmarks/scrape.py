"""How long a scrape takes at 50 models of 500 features: python -m benchmarks.scrape"""

import statistics
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from monitor.store.database import open_database
from tests.support.postgres import Postgres
from tests.support.prometheus import Scrape, exporter, fetch
from tests.support.results import DAY, add_baseline, add_day, add_drift, add_incident, add_model, write_config

MODELS = [f"model_{number}" for number in range(50)]
FEATURES = [f"feature_{number}" for number in range(500)]
DAYS = 30
SCRAPES = 20


def fill(folder: Path, url: str) -> None:
    rng, count = np.random.default_rng(0), len(FEATURES)
    with closing(open_database(folder, url)) as database:
        database.migrate()
        with database.write() as connection:
            for model in MODELS:
                add_model(connection, model)
                baseline = add_baseline(connection, model, FEATURES)
                for back in range(DAYS):
                    add_day(connection, baseline, rng.normal(size=count), rng.random(count), DAY - timedelta(days=back))
                columns = [(subject, name) for subject in ("input", "shap_loss") for name in FEATURES]
                add_drift(connection, baseline, {column: rng.random() / 8 for column in columns})
                add_incident(connection, model, baseline, FEATURES[:2])


def measure(engine: str, folder: Path, url: str) -> None:
    fill(folder, url)
    with exporter(write_config(folder, *MODELS), url, folder / "log") as port:
        seconds = []
        for _ in range(SCRAPES):
            start = time.perf_counter()
            text = fetch(port, "/metrics")
            seconds.append(time.perf_counter() - start)
    series = len(Scrape(text).samples)
    print(f"{engine}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s, {series} series")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, Postgres() as postgres:
        measure("Postgres", Path(scratch), postgres.create_database())
        measure("SQLite", Path(scratch), f"sqlite:///{scratch}/monitor.db")
