"""Packs work into a scheduler's tasks, which take seconds to start and of which there may be only so many."""

from collections.abc import Iterator, Sequence

from monitor.errors import InputError
from monitor.pipeline.planning import Work

_MOST_DAYS = 100  # however small they are, so that a first run over years of history spreads over the workers


def pack(work_by_model: Sequence[Sequence[Work]], shard_rows: int, most: int) -> list[list[Work]]:
    """At most `most` batches. Each is one model's, so that a model fails alone.

    A full shard has a batch to itself and small days share one. Where that makes too many, all grow.
    """
    if len(work_by_model) > most:
        raise InputError(f"The config has more models than the limit of {most} mapped tasks; raise max_map_length.")
    size = 1.0
    while True:
        batches = [batch for work in work_by_model for batch in _fill(work, shard_rows, size)]
        if len(batches) <= most:
            return batches
        size *= 1.5


def _fill(work: Sequence[Work], shard_rows: int, size: float) -> Iterator[list[Work]]:
    batch: list[Work] = []
    rows = 0.0
    for item in work:
        own = item.rows / item.shards
        if batch and (rows + own > size * shard_rows or len(batch) >= size * _MOST_DAYS):
            yield batch
            batch, rows = [], 0.0
        batch.append(item)
        rows += own
    if batch:
        yield batch
