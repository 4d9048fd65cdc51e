"""Adds up rows into the sums behind the metrics and their estimates, repairing broken inputs on the way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

from monitor.performance.meter import RepairedRows
from monitor.performance.sums import PerformanceSums
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows
from monitor.watching.repairing import Repairer


def measure_days(scorer: Scorer, batches: Iterable[Rows], repairer: Repairer | None) -> dict[date, PerformanceSums]:
    """The sums of one version's rows. A day without rows gets empty ones when it is asked for."""
    measured: dict[date, PerformanceSums] = defaultdict(PerformanceSums)
    for batch in batches:
        for rows, repaired in _pieces(scorer, batch, repairer):
            for day, sums in scorer.meter.score_and_sum(rows, repaired).items():
                measured[day] += sums
    return measured


def _pieces(scorer: Scorer, batch: Rows, repairer: Repairer | None) -> Iterator[tuple[Rows, RepairedRows | None]]:
    if repairer and (broken := repairer.on_broken_days(batch)).any():
        for rows, sample in repairer.pieces(batch.take(broken)):
            yield rows, RepairedRows(repairer.features(sample, votes=1), *repairer.margins(sample))
        batch = batch.take(~broken)
    yield from ((rows, None) for rows in scorer.parts(batch))
