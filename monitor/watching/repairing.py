"""Makes the detector's repairs in any rows of the traffic, not only in its samples."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Codebook, Sample
from monitor.diagnosis.detector import undo
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.harm import counterfactual
from monitor.diagnosis.history import MeasuredDay, RecentDays, ReferenceModel
from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.errors import InputError
from monitor.incidents.incident import Hypothesis
from monitor.scoring.scorer import Scorer
from monitor.stats.hash_sampling import uniform_hash
from monitor.traffic.rows import Rows
from monitor.watching.detector_input import models_of, parameters_of
from monitor.watching.known_faults import breaks_on

# A lost value is guessed many times over, and each guess weighs every value that the column has had.
_MOST_ROWS, _LEAST_ROWS, _CELLS = 4000, 500, 250_000
_OF_CODES = ("swap_values", "swap_columns", "rename", "recode")
_VOTES = 9  # guesses of a lost value, to choose the best from


@dataclass(frozen=True)
class Watched:
    """A baseline, with the days that the detector has tested on it."""

    scorer: Scorer
    reference: Callable[[], ReferenceModel]
    days: Sequence[date]
    judged: Sequence[date] = ()  # those of them that have labels, and final ones

    def has_columns_of(self, fault: Hypothesis) -> bool:
        named = {*columns_at_fault([fault]), *(each.column for each in fault.rows.conditions)}
        return named <= {each.name for each in self.scorer.baseline.inputs}


def columns_at_fault(parts: Sequence[Hypothesis]) -> list[str]:
    named = (name for part in parts for name in (*part.columns, *(part.repair.columns if part.repair else ())))
    return list(dict.fromkeys(named))


class Repairer:
    """Takes `faults` out of the rows of one baseline. Each is repaired by the weeks before its own onset."""

    def __init__(self, watched: Watched, faults: Sequence[Hypothesis]) -> None:
        self._watched, self._scorer = watched, watched.scorer
        self.faults = sorted(filter(watched.has_columns_of, faults), key=lambda each: each.onset)
        self._recalled: set[int] = set()

    def on_broken_days(self, rows: Rows) -> Flags:
        place, days = pd.factorize(rows.log["day"])
        breaks = [each for each in self.faults if each.is_break and each.repair]
        broken: Flags = np.array([bool(breaks_on(day.date(), breaks)) for day in days], bool)[place]
        return broken

    def pieces(self, batch: Rows) -> Iterator[tuple[Rows, Sample]]:
        """The batch in parts that can be repaired at once, each also in the detector's form, row for row."""
        versions = self._scorer.deployment.scoring_versions(self._scorer.version, batch)
        sample, order = _as_sample(self._recent.codebook, batch, versions)
        if anchors := self._watched.reference().anchors:
            sample = replace(sample, anchor=anchors(batch.features, batch.log, versions)[order])
        size = int(np.clip(_CELLS // len(sample.codebook.columns), _LEAST_ROWS, _MOST_ROWS))
        for own in np.array_split(np.arange(len(batch)), -(-len(batch) // size)) if len(batch) else ():
            yield batch.take(order[own]), sample.take(own)

    def struck(self, parts: Sequence[Hypothesis], rows: Sample) -> Flags:
        """The rows that some parts of one incident struck. Without a repair, all that they concern."""
        evidence, struck = self._evidence(rows), np.zeros(len(rows), bool)
        if not parts[0].is_break:
            with _refusals_told():
                return counterfactual(parts, evidence, rows, most=1).struck
        for each in self._breaks(rows):
            rows, own = evidence.repaired(each, rows)
            struck |= own & (each in parts)
        for each in (part for part in parts if not part.repair):
            struck |= evidence.on_days_of(each, rows) & rows.meet(each.rows)
        return struck

    def margins(self, rows: Sample) -> tuple[Flags, Floats]:
        """Which rows have broken inputs, and those rows' right margins: (guesses, rows, outputs)."""
        if not (breaks := self._breaks(rows)):
            return np.zeros(len(rows), bool), np.zeros((1, 0, rows.codebook.outputs))
        with _refusals_told():
            found = counterfactual(breaks, self._evidence(rows), rows)
        return found.struck, found.guesses

    def predictions(self, rows: Sample, wanted: Flags) -> Floats:
        """What the `wanted` rows should have got: (rows, outputs). For a lost value, the mean over its guesses."""
        evidence = self._evidence(rows)
        for each in (each for each in self.faults if each.origin in ("model", "world")):
            rows = undo(each, evidence, rows)
        broken, guesses = self.margins(rows)
        loss = self._scorer.for_version(rows.version[0]).explainer.loss
        found = np.empty(rows.offset.shape)
        found[broken] = np.mean([loss.prediction(guess) for guess in guesses], axis=0)
        if (sound := wanted & ~broken).any():
            found[sound] = self.own_predictions(rows.take(sound))
        return found[wanted]

    def own_predictions(self, rows: Sample) -> Floats:
        """What each row's version gives it as it stands."""
        loss = self._scorer.for_version(rows.version[0]).explainer.loss
        with _refusals_told():
            return loss.prediction(self._recent.scorer.margins(rows))

    def features(self, rows: Sample, votes: int = _VOTES) -> pd.DataFrame:
        """The repaired inputs, with the best of so many guesses for each lost value."""
        evidence = self._evidence(rows)
        for each in self._breaks(rows):
            assert each.repair
            if each.repair.guesses:
                copies, struck = evidence.repaired(each, Sample.concat([rows] * votes), votes)
                best = {
                    name: _best_guess(copies[name].reshape(votes, -1), evidence.is_code(name))
                    for name in each.repair.columns
                }
                rows = rows.with_values(best, struck[: len(rows)])
            else:
                rows = evidence.repaired(each, rows)[0]
        return rows.codebook.decode(rows.values)

    def _breaks(self, rows: Sample) -> list[Hypothesis]:
        days = np.unique(rows.day).tolist()
        return [each for each in self.faults if each.is_break and each.repair and any(map(each.covers, days))]

    @cached_property
    def _recent(self) -> RecentDays:
        """It stands on the day of the first onset, so that the weeks before every onset count as recent."""
        reference, scorer = self._watched.reference(), self._scorer
        recent = RecentDays(reference, models_of(lambda _: scorer), parameters_of(scorer.settings), None)
        recent.take(self.faults[0].onset, [MeasuredDay(reference, {scorer.version: reference.whole}, False)], False)
        return recent

    def _evidence(self, rows: Sample) -> Evidence:
        for each in self._breaks(rows):
            # Codes are put back whatever the weeks before were like, and reading those is costly.
            if each.repair and (each.repair.partial or each.repair.action not in _OF_CODES):
                self._recall(each.onset)
        self._recent.scorer.serving = rows.version[0]
        known = [each for each in self.faults if each.onset <= rows.day.max()]
        return Evidence(self.faults[0].onset, self._recent, undo, known=known)

    def _recall(self, onset: int) -> None:
        """Read the samples of the weeks before an onset, where their rows are still there."""
        recent, reference = self._recent, self._watched.reference()
        weeks = range(onset - recent.parameters.compared_days, onset)
        wanted = {day for day in map(date.toordinal, self._watched.days) if day in weeks} - self._recalled
        found = dict(recent.samples)
        for day in sorted(wanted):
            if day not in found:  # small days come several at once
                found |= reference.sample(recent.codebook, *reference.read(date.fromordinal(day))).by_day()
        kept = sorted(found.keys() & {*wanted, *recent.samples})
        recent.samples.clear()
        recent.samples.update((day, found[day]) for day in kept)
        self._recalled |= wanted


def _as_sample(codebook: Codebook, rows: Rows, versions: Any) -> tuple[Sample, Ints]:
    """The rows in the detector's form and order, and where each stood before."""
    sample = Sample.of(codebook, rows.features, rows.log.assign(id=np.arange(len(rows)).astype(str)), versions)
    order, ids = sample.id.astype(int), rows.log["id"]
    draw = uniform_hash(ids)[order]  # guesses go by it, and so depend on no batch
    return replace(sample, id=ids.to_numpy(object)[order], draw=draw, place=np.full(len(rows), -1)), order


@contextmanager
def _refusals_told() -> Iterator[None]:
    try:
        yield
    except VersionUnavailableError as error:
        raise InputError(f"Version {error} cannot score the repaired rows. {error.__cause__}") from None


def _best_guess(guesses: Floats, is_code: bool) -> Floats:
    """Of (guesses, rows): the median, or a code that a third of the guesses agree on."""
    best = guesses.argsort(axis=0)[len(guesses) // 2]
    if is_code:
        votes = (guesses[:, None] == guesses).sum(axis=0)
        best = np.where(3 * votes.max(axis=0) >= len(guesses), votes.argmax(axis=0), best)
    chosen: Floats = guesses[best, np.arange(guesses.shape[1])]
    return chosen
