"""Bounded samples of traffic that do not depend on the order in which rows come."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitor.config.settings import ModelSettings
from monitor.stats.hash_sampling import uniform_hash
from monitor.traffic.rows import TIMES, Rows


def fair_part(read: Callable[[int, int], Iterator[Rows]], parts: int, settings: ModelSettings) -> Iterator[Rows]:
    """About one row in `parts`, of all hours. `read` takes a shard and the number of shards.

    A source cuts its shards by a hash of the id. Other traffic cuts runs of rows, so all of it has to be read.
    """
    if settings.source or parts <= 1:
        return read(0, max(parts, 1))
    return (batch.take(uniform_hash(batch.log["id"]) < 1 / parts) for batch in read(0, 1))


def draw(batches: Iterable[Rows], size: int) -> Rows | None:
    """The `size` rows with the lowest uniform_hash, lowest first, so that any first part is a fair sample too."""
    held: list[Rows] = []
    cutoff = 1.0
    for batch in batches:
        lucky = uniform_hash(batch.log["id"]) <= cutoff
        if lucky.any():
            held.append(batch if lucky.all() else batch.take(lucky))
        if sum(map(len, held)) > 2 * size:
            held = [_lowest(held, size)]
            cutoff = float(uniform_hash(held[0].log["id"])[-1])
    if not held:
        return None
    rows = _lowest(held, size)
    return replace(rows, log=rows.log.drop(columns=list(TIMES), errors="ignore"))


def _lowest(batches: list[Rows], size: int) -> Rows:
    rows = Rows.concat(batches)
    return rows.take(np.argsort(uniform_hash(rows.log["id"]), kind="stable")[:size])
