"""A small simulated shop: a model, its traffic, and projects that hold it in files or tables."""

import json
from contextlib import closing
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
import psycopg2
from scipy.special import expit

from monitor.operations.ingest import ingest_files
from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.store.results.series import daily_means
from monitor.traffic.files.reader import FileOptions
from monitor.traffic.rows import Rows

START = date(2022, 1, 10)
FEATURES = ["age", "unit_price", "region", "till", "urgent"]
LABELS = {"regression": "minutes", "binary": "late", "poisson": "items", "text": "verdict"}


def day(number):
    return START + timedelta(days=number)


def traffic(days=3, rows=8, seed=0, swap_from=None):
    """`rows` a day. From day `swap_from` on, the logged codes of two regions have traded places."""
    rng, count = np.random.default_rng(seed), days * rows
    number = np.arange(count) // rows
    frame = pd.DataFrame(
        {
            "case_id": np.arange(count) + 1001,
            "scored_at": pd.Timestamp(START) + pd.to_timedelta(number * 1440 + rng.integers(1440, size=count), "min"),
            "age": rng.integers(18, 90, count),
            "unit_price": rng.lognormal(7, 1, count).round(2),
            "region": rng.choice(["NA", "EU", "Zürich, CH"], count),
            "till": rng.choice([6, 13, 20], count),
            "urgent": rng.random(count) < 0.3,
        }
    )
    effect = (frame.age - 50) / 30 + 1.5 * (frame.region == "NA") + 0.7 * (frame.till == 13) - 0.6 * frame.urgent
    effect += np.log(frame.unit_price) / 3 - 2.3
    frame["minutes"] = (60 + 10 * effect + rng.normal(0, 4, count)).round(1)
    frame["late"] = (rng.random(count) < expit(effect - 1.5)).astype(int)
    frame["items"] = rng.poisson(np.exp(effect / 2))
    frame["verdict"] = np.select([effect < 0, effect < 1], ["bad", "NA"], "good")
    if swap_from is not None:
        swapped = frame.region.replace({"NA": "EU", "EU": "NA"})
        frame["region"] = frame.region.where(number < swap_from, swapped)
    return frame


@cache
def model_text(kind):
    import lightgbm

    past = traffic(days=1, rows=6000, seed=99)
    features = past[FEATURES].astype({"region": "category", "till": "category"})
    labels, options = past[LABELS[kind]], {"objective": kind}
    if kind == "text":
        labels, options = labels.map(["bad", "NA", "good"].index), {"objective": "multiclass", "num_class": 3}
    options |= {"num_leaves": 6, "learning_rate": 0.25, "num_threads": 1, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(features, labels), 30).model_to_string()


def own_predictions(kind, frame):
    import lightgbm

    features = frame[FEATURES].astype({"region": "category", "till": "category"})
    return lightgbm.Booster(model_str=model_text(kind)).predict(features, num_threads=1)


def write_config(folder, kind="regression", reference_days=28, roles=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.txt").write_text(model_text(kind), encoding="utf-8")
    shop = {
        "model": "model.txt",
        "task": {"poisson": "regression", "text": "multiclass"}.get(kind, kind),
        "columns": {"id": "case_id", "timestamp": "scored_at", "label": LABELS[kind], **(roles or {})},
        "reference": {"start": START, "end": day(reference_days - 1)},
        "background_rows": 50,
        **({"classes": ["bad", "NA", "good"]} if kind == "text" else {}),
        **settings,
    }
    shop = {key: value for key, value in shop.items() if value is not None}
    (folder / "monitor.yaml").write_text(json.dumps({"models": {"shop": shop}}, default=str))
    return folder / "monitor.yaml"


class Shop:
    """An open project with the one model "shop"."""

    def __init__(self, folder, url=None, keep_files=False, **settings):
        self.folder, self.url, self._settings = folder, url, settings
        self.project = Project.open(folder / "monitor.yaml" if keep_files else write_config(folder, **settings), url)

    def close(self):
        self.project.database.close()

    def change(self, **settings):
        self.close()
        self.__init__(self.folder, self.url, **self._settings | settings)

    @property
    def traffic(self):
        return open_traffic(self.project, "shop")

    @property
    def inputs(self):
        return self.project.models("shop")[0].inputs

    def ingest(self, content, replace=False, **options):
        """`content` is a frame, which is saved as Parquet, or the text or bytes of a file."""
        path = self.folder / "traffic"
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ingest_files(self.project, "shop", [path], FileOptions(**options), replace)

    def rows(self, inputs=None, first=date(2021, 12, 1), last=date(2022, 12, 31), **options):
        """What `Traffic.read` gives, as one plain frame by id."""
        batches = list(self.traffic.read(self.inputs if inputs is None else inputs, first, last, **options))
        return plain(Rows.concat(batches)) if batches else pd.DataFrame()

    def stamps(self):
        return self.traffic.stamps(date(2021, 12, 1), date(2022, 12, 31))

    def run(self, until=None, since=None):
        return run_model(self.project, "shop", until, since)

    def series(self):
        with self.project.database.read() as connection:
            means = pd.DataFrame(list(daily_means(connection, "shop")))
        return means.set_index(["day", "feature"]).sort_index().astype(float)

    def incidents(self, severity=None):
        return [each for each in list_incidents(self.project) if severity in (None, each["severity"])]

    def sql(self, statement, *parameters):
        """As the owner of the source tables."""
        with closing(psycopg2.connect(self.url)) as connection, connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def insert(self, table, frame):
        names = ", ".join(f'"{name}"' for name in frame.columns)
        records = frame.to_json(orient="records", date_format="iso", double_precision=15)
        rows = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, %s)"
        self.sql(f"INSERT INTO {table} ({names}) {rows}", records)

    def create_cases(self, frame, timestamp="timestamp"):
        self.sql(
            f"CREATE TABLE cases (case_id bigint, scored_at {timestamp}, age int, unit_price float8, region text,"
            " till int, urgent bool, minutes float8, late int, items int, verdict text)"
        )
        self.insert("cases", frame)


def plain(rows):
    frame = rows.log.join(rows.features).set_index("id").sort_index()
    return frame.astype(dict.fromkeys(rows.features.select_dtypes("category"), pd.Series(dtype=str).dtype))


def assert_same_results(found, expected):
    """Two shops have the same series, and the same incidents apart from their numbers."""
    pd.testing.assert_frame_equal(found.series(), expected.series(), rtol=1e-6, atol=1e-6)
    keys = ("severity", "kind", "features", "values", "started_on", "opened_on", "resolved_on")
    first, second = ([[each[key] for key in keys] for each in shop.incidents()] for shop in (found, expected))
    assert sorted(first, key=str) == sorted(second, key=str)
