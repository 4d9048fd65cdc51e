"""The sums of a big day's shards, kept until all of them are there to merge."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import Connection, select

from monitor.performance.sums import PerformanceSums
from monitor.scoring.daily_sums import DaySums
from monitor.stats.sums import Sums
from monitor.store.bulk import upsert
from monitor.store.results.baselines import BaselineRecord, in_family
from monitor.store.results.schema import baselines, shard_sums


@dataclass(frozen=True)
class SplitDay:
    """Shards add up only if they were cut from the same rows in the same way."""

    day: date
    fingerprint: str
    shards: int


def save(
    connection: Connection, family: Mapping[str, BaselineRecord], split: SplitDay, shard: int, found: DaySums
) -> None:
    """`found` must have sums for the root, even empty ones, as the root's rows tell which shards are done."""
    rows = [
        asdict(split)
        | {"baseline_id": family[version].id, "shard": shard, "sums": sums.to_bytes()}
        | {"unscored": None if family[version].parent_id else found.unscored or None}
        | {"performance": found.performance[version].to_bytes() if version in found.performance else None}
        for version, sums in found.sums.items()
    ]
    upsert(connection, shard_sums, rows)


def merged(connection: Connection, root_id: int, split: SplitDay) -> DaySums | None:
    """The whole day, over all versions that share the baseline; None while a shard is missing."""
    query = select(shard_sums, baselines.c.version).select_from(shard_sums).filter_by(**asdict(split))
    rows = connection.execute(query.join(baselines).where(in_family(root_id)).order_by(shard_sums.c.shard)).all()
    if sum(row.baseline_id == root_id for row in rows) < split.shards:
        return None
    whole = DaySums()
    for row in rows:
        performance = {row.version: PerformanceSums.from_bytes(row.performance)} if row.performance else {}
        whole += DaySums({row.version: Sums.from_bytes(bytes(row.sums))}, row.unscored or {}, performance)
    for version in whole.unscored:  # its file arrived between two shards
        whole.sums.pop(version, None)
        whole.performance.pop(version, None)
    return whole
