"""The detector's samples of recent big days, so that a night need not read those days again."""

import io
from collections.abc import Mapping
from datetime import date

import pandas as pd
from sqlalchemy import Connection, delete, select

from monitor.errors import require_format
from monitor.store.bulk import upsert
from monitor.store.results.detector_schema import day_samples
from monitor.store.results.schema import baselines
from monitor.traffic.rows import Rows

_FORMAT = 1


def load(connection: Connection, baseline_id: int, day: date, names: list[str]) -> Rows | None:
    query = select(day_samples.c.format, day_samples.c.sample).filter_by(baseline_id=baseline_id, day=day)
    if not (row := connection.execute(query).first()):
        return None
    require_format("A day's sample", row.format, _FORMAT)
    table = pd.read_parquet(io.BytesIO(row.sample))
    return Rows(table.iloc[:, : len(names)].set_axis(names, axis=1), table.iloc[:, len(names) :])


def save(connection: Connection, baseline_id: int, samples: Mapping[date, Rows]) -> None:
    for day, rows in samples.items():
        numbered = rows.features.set_axis([str(k) for k in range(rows.features.shape[1])], axis=1)
        parquet = pd.concat([numbered, rows.log], axis=1).to_parquet(compression="zstd")
        upsert(
            connection, day_samples, [{"baseline_id": baseline_id, "day": day, "format": _FORMAT, "sample": parquet}]
        )


def remove_before(connection: Connection, model: str, day: date) -> None:
    own = select(baselines.c.id).where(baselines.c.model == model)
    connection.execute(delete(day_samples).where(day_samples.c.baseline_id.in_(own), day_samples.c.day < day))
