"""Adds up the rows of many days and versions in one pass."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Self, TypedDict

import numpy as np

from monitor.errors import InputError
from monitor.models.files import ModelNotFoundError
from monitor.performance.sums import PerformanceSums
from monitor.scoring.deployment import grouped
from monitor.scoring.scorer import Scorer
from monitor.stats.sums import BySlice, Sums
from monitor.traffic.rows import Rows

# Small days are read and explained together, as each batch has a fixed cost of milliseconds.
_ROWS_TOGETHER = 50_000
_BYTES_TOGETHER = 64 * 2**20  # of their sums
_LONGEST_GAP = 4  # days; the rows of a day that is skipped are read for nothing


class Unscored(TypedDict):
    """Rows of a version whose model cannot be used."""

    rows: int
    reason: str


@dataclass
class DaySums:
    """One day under one baseline, by version."""

    sums: dict[str, Sums] = field(default_factory=dict)
    unscored: dict[str, Unscored] = field(default_factory=dict)
    performance: dict[str, PerformanceSums] = field(default_factory=dict)

    @property
    def rows(self) -> float:
        """All that were read and not set aside."""
        return sum(sums.rows for sums in self.sums.values()) + sum(each["rows"] for each in self.unscored.values())

    def __iadd__(self, other: Self) -> Self:
        for version, sums in other.sums.items():
            self.sums[version] = self.sums[version] + sums if version in self.sums else sums
        for version, own in other.performance.items():
            self.performance[version] = self.performance.get(version, PerformanceSums()) + own
        for version, unscored in other.unscored.items():
            self.unscored.setdefault(version, {"rows": 0, "reason": unscored["reason"]})["rows"] += unscored["rows"]
        return self


def runs_of_days(scorer: Scorer, sizes: Mapping[date, int]) -> Iterator[dict[date, int]]:
    """The days, with their numbers of rows, in runs that are worth doing together."""
    most_days = _BYTES_TOGETHER // (8 * len(scorer.baseline.slicing) * (len(BySlice) + 2 * scorer.baseline.outputs))
    run: dict[date, int] = {}
    rows = 0
    for day in sorted(sizes):
        far = run and (day - next(reversed(run))).days > _LONGEST_GAP
        if run and (far or rows + sizes[day] > _ROWS_TOGETHER or len(run) >= most_days):
            yield run
            run, rows = {}, 0
        run[day] = sizes[day]
        rows += sizes[day]
    if run:
        yield run


def sum_days(
    root: Scorer, sizes: Mapping[date, int], batches: Iterable[Rows], with_performance: bool = False
) -> dict[date, DaySums]:
    """Measure rows with every version that shares the baseline of `root`.

    `sizes` names the days, with their numbers of rows; rows of other days are passed over.
    """
    found = {day: DaySums() for day in sizes}
    wanted, deployment = np.array(list(sizes), dtype="datetime64[D]"), root.deployment
    for batch in batches:
        days = batch.log["day"].to_numpy(dtype="datetime64[D]")
        is_wanted = np.isin(days, wanted)
        for version, own in grouped(deployment.scoring_versions(root.version, batch)):
            own = own[is_wanted[own]]
            own = own[np.argsort(days[own], kind="stable")]
            if len(own):
                rows = batch if np.array_equal(own, np.arange(len(batch))) else batch.take(own)
                _add(root.for_version(version), rows, sizes, found, with_performance)
    return found


def problem_of(scorer: Scorer) -> str | None:
    """Why the version's model cannot be used, if it cannot."""
    try:
        scorer.explainer  # noqa: B018
    except ModelNotFoundError as error:
        return f"{str(error).rpartition('; ')[0] or error}; once it is there, the next run scores its rows."
    except InputError as error:
        return str(error)
    return None


def _add(
    scorer: Scorer, rows: Rows, sizes: Mapping[date, int], found: Mapping[date, DaySums], with_performance: bool
) -> None:
    version = scorer.version
    # A file that a pattern names may simply not have arrived yet. One that the config lists must be there.
    if version not in scorer.settings.versions.listed and (reason := problem_of(scorer)):
        for day, own in _day_ranges(rows):
            found[day].unscored.setdefault(version, {"rows": 0, "reason": reason})["rows"] += own.stop - own.start
        return
    for part in scorer.parts(rows):
        ranges = _day_ranges(part)
        for day, _ in ranges:
            if version not in found[day].sums:
                found[day].sums[version] = scorer.zeros()
        targets = [(found[day].sums[version], own) for day, own in ranges]
        codes, scores, served = scorer.add(part, targets, [sizes[day] for day, _ in ranges])
        for day, sums in scorer.meter.sums(part, codes, scores, served).items() if with_performance else ():
            found[day].performance[version] = found[day].performance.get(version, PerformanceSums()) + sums


def _day_ranges(rows: Rows) -> Sequence[tuple[date, slice]]:
    days, starts = np.unique(rows.log["day"].to_numpy(dtype="datetime64[D]"), return_index=True)
    return list(zip(days.tolist(), map(slice, starts.tolist(), [*starts[1:].tolist(), len(rows)]), strict=True))
