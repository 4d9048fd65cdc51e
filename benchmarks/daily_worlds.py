"""Simulated projects of a given size, for the benchmarks of the daily job."""

import io
import json
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import pandas as pd
import psycopg2
import pyarrow as pa
import pyarrow.csv
import xgboost

START = date(2018, 1, 1)
REFERENCE_DAYS = 90


def day(number):
    return START + timedelta(days=number)


class World:
    """30 dense features. Any beyond those are rare flags, like the codes of a hospital."""

    def __init__(self, features, trees=300):
        self.names = [f"x{k}" for k in range(features)]
        self._rng, self._next_id = np.random.default_rng(0), 0
        self._shares = 0.3 / np.arange(1, features - 29) ** 0.8
        self._effects = self._rng.normal(size=features)
        past = self._draw(20_000)
        options = {"max_depth": 6, "eta": 0.05}
        self.model = xgboost.train(options, xgboost.DMatrix(past[self.names], past["y"]), trees)

    def _draw(self, rows):
        dense = self._rng.normal(size=(rows, 30))
        values = np.hstack([dense, self._rng.random((rows, len(self._shares))) < self._shares])
        noise = self._rng.normal(size=rows)
        labels = values @ self._effects + dense[:, 0] * dense[:, 1] + np.sin(3 * dense[:, 2]) + noise
        return pd.DataFrame(np.column_stack([values, labels]), columns=[*self.names, "y"])

    def traffic(self, first_day, days, rows):
        """`rows` rows, spread evenly over the days."""
        times = pd.Timestamp(day(first_day), tz="UTC") + pd.to_timedelta(np.arange(rows) * 86_400 * days // rows, "s")
        self._next_id += rows
        logged = pd.DataFrame({"id": np.arange(self._next_id - rows, self._next_id), "at": times})
        return pd.concat([logged, self._draw(rows)], axis=1)

    def write_project(self, folder, source=False):
        folder.mkdir(parents=True, exist_ok=True)
        self.model.save_model(folder / "model.json")
        settings = {
            "model": "model.json",
            "task": "regression",
            "columns": {"id": "id", "timestamp": "at", "label": "y"},
            "reference": {"start": START, "end": day(REFERENCE_DAYS - 1)},
            "source": {"table": "cases"} if source else None,
        }
        (folder / "monitor.yaml").write_text(json.dumps({"models": {"m": settings}}, default=str))
        return folder / "monitor.yaml"


def append_to_table(url, frame):
    text = io.BytesIO()
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), text)
    text.seek(0)
    numbers = ", ".join(f"{name} float8" for name in frame.columns[2:])
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(f"CREATE TABLE IF NOT EXISTS cases (id bigint, at timestamptz, {numbers})")
        cursor.execute("CREATE INDEX IF NOT EXISTS cases_at ON cases (at)")
        cursor.copy_expert("COPY cases FROM STDIN (FORMAT csv, HEADER)", text, size=2**20)
        cursor.execute("VACUUM ANALYZE cases")


def repeat_in_table(url, number, times):
    """Multiplies a day's rows, under new ids. It is quicker than drawing more."""
    numbers = ", ".join(f"x{k}" for k in range(30))
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(
            f"INSERT INTO cases SELECT id + copy * (SELECT max(id) + 1 FROM cases), at, {numbers}, y"
            " FROM cases, generate_series(1, %s) AS copy WHERE at >= %s::timestamptz AND at < %s::timestamptz",
            [times - 1, f"{day(number)} UTC", f"{day(number + 1)} UTC"],
        )
        cursor.execute("VACUUM ANALYZE cases")
