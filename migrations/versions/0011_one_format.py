"""Baselines and performance sums in their present formats, and one table for the shards of a day."""

import json
import math
import struct
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

HEADER = struct.Struct("<2I")  # format, length of the description
ZERO, UNKNOWN = struct.pack("<d", 0), struct.pack("<d", math.nan)
TALLIES, MOMENTS, QUANTITIES, HISTOGRAM_LINES = 5, 5, 4, 3  # in format 1
LABEL_TALLIES = 6

baselines = sa.table("baselines", sa.column("id"), sa.column("frozen", sa.JSON(none_as_null=True)))
performance = sa.table(
    "performance_sums", sa.column("baseline_id"), sa.column("day", sa.Date), sa.column("sums", sa.LargeBinary)
)


def upgrade() -> None:
    connection = op.get_bind()
    for baseline_id in connection.scalars(sa.select(baselines.c.id)).all():
        if frozen := connection.scalar(sa.select(baselines.c.frozen).filter_by(id=baseline_id)):
            connection.execute(sa.update(baselines).filter_by(id=baseline_id).values(frozen=_baseline(frozen)))
        _upgrade_performance(connection, baseline_id)
    # Shards belong to days that no run has finished, and the next run computes those again.
    op.drop_table("performance_shards")
    op.execute("DELETE FROM shard_sums")
    op.add_column("shard_sums", sa.Column("performance", sa.LargeBinary()))


def _baseline(old: dict[str, Any]) -> dict[str, Any]:
    if old.get("format") == 3:
        return old
    since_format_1: dict[str, Any] = {"segments": [], "objective": None, "reading": 1, "doubt": None}
    since_format_2: dict[str, Any] = {"logged_types": {}, "last_steps": {}, "first_predictions": {}}
    # Only the config and the model can tell whether it still fits them, so that is left to the next run.
    recheck = "predictions" if "reading" in old else "reading"
    return since_format_1 | since_format_2 | old | {"format": 3, "recheck": recheck}


def _upgrade_performance(connection: sa.Connection, baseline_id: int) -> None:
    own = performance.c.baseline_id == baseline_id
    for day in connection.scalars(sa.select(performance.c.day).where(own, performance.c.sums.is_not(None))).all():
        chosen = own, performance.c.day == day
        stored = bytes(connection.execute(sa.select(performance.c.sums).where(*chosen)).scalar_one())
        if HEADER.unpack_from(stored)[0] == 1:
            connection.execute(sa.update(performance).where(*chosen).values(sums=_performance_sums(stored)))


def _performance_sums(old: bytes) -> bytes:
    """Format 4 also counts repaired and misserved rows, which are 0, and sums the labels, which are unknown."""
    length, content = HEADER.unpack_from(old)[1], zlib.decompress(old[HEADER.size :])
    parts, offset = [content[:length]], length
    for _, _, cells, _ in json.loads(parts[0])[0]:
        # Each run of numbers, with those that now follow it. The last run is the histogram's keys.
        for numbers, added in (
            (TALLIES, ZERO + UNKNOWN * LABEL_TALLIES),
            (MOMENTS * QUANTITIES, ZERO * QUANTITIES),
            (HISTOGRAM_LINES * cells, ZERO * cells),
            (cells, b""),
        ):
            parts += content[offset : offset + len(ZERO) * numbers], added
            offset += len(ZERO) * numbers
    return HEADER.pack(4, length) + zlib.compress(b"".join(parts), 1)
