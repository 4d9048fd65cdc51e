"""Tests a batch before its predictions are used. It is the detector's own night, on a copy and without labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from monitor.diagnosis.detector import Detector
from monitor.errors import InputError
from monitor.incidents.incident import Hypothesis, Incident
from monitor.incidents.public import public
from monitor.incidents.records import record_of
from monitor.incidents.sentence import event, summary
from monitor.remedies.trying import faults_shown, without_labels
from monitor.scoring.daily_sums import problem_of
from monitor.traffic.rows import BadRows, Rows, Traffic
from monitor.watching.repairing import Watched

_LEAST_ROWS, _ENOUGH_ROWS = 10, 20  # between these, a tenth of a usual day will do
_STALE = 7  # batches


class TestedDays(Protocol):
    """What the gate needs of the days that a model has behind it."""

    def watching(self, day: date) -> Sequence[Watched]:
        """The baselines that would test the day."""

    def detector_before(self, day: date) -> Detector:
        """One that stands where the last night before the day left it. The gate does not change it."""


@dataclass(frozen=True)
class Verdict:
    """A batch is sound only if it has no `faults`, and nothing kept it from being judged."""

    rows: int
    first_day: date
    faults: Sequence[Incident] = ()
    unjudged: tuple[Literal["too_few_rows", "warming_up", "needs_labels"], str] | None = None  # and why, in a sentence
    warnings: list[str] = field(default_factory=list)

    def listed(self, model: str) -> list[dict[str, Any]]:
        """With the fields of `incidents --json`. Empty only for a sound batch: one that was not judged has a notice."""
        faults = list(self.faults)
        if self.unjudged and not faults:
            (kind, why), day = self.unjudged, self.first_day.toordinal()
            faults.append(Incident((Hypothesis(kind, kind, "input", (), day, day, present_tense=why),), day, day, ""))
        return [public(record_of(each, model)) for each in faults]

    def lines(self, model: str) -> list[str]:
        batch = f"{self.rows:,} {'row' if self.rows == 1 else 'rows'} for {model}"
        if self.faults:
            return [f"Stopped: the batch of {batch} is broken.", *(f"  {summary(each)}" for each in self.faults)]
        if self.unjudged:
            return [f"Not judged: {batch}. {self.unjudged[1]}"]
        return [f"Passed: the batch of {batch} shows no fault of inputs or serving."]


def gate(batch: Traffic, tested: TestedDays) -> Verdict:
    """Each of the batch's days is tested in turn, against the days before the first."""
    sizes = {day: stamp.rows for day, stamp in batch.stamps(date.min, date.max).items()}
    verdict = Verdict(sum(sizes.values()), min(sizes))
    watched = {day: own for day in sorted(sizes) if (own := tested.watching(day))}
    if early := sorted(sizes.keys() - watched.keys()):
        why = f"The model is still warming up on {early[-1]}: its reference is not over, or has not been run."
        verdict = replace(verdict, unjudged=("warming_up", why))
    if not watched:
        return verdict
    days = {day: list(_rows_of(batch, day, sizes[day], own, verdict.warnings)) for day, own in watched.items()}
    detector = tested.detector_before(min(days))
    faults = faults_shown(detector, days)
    reference = watched[max(watched)][0].reference()
    newest = date.fromordinal(detector.today) if detector.today else max(reference.days)
    if (min(days) - newest).days > _STALE * reference.pace:
        verdict.warnings.append(f"The newest day that the batch was compared with is {newest}; test the days since.")
    usual = float(np.median([each.rows for each in reference.days.values()]))
    least, most = int(np.clip(usual / 10, _LEAST_ROWS, _ENOUGH_ROWS)), max(sizes.values())
    if most < least and not verdict.unjudged:
        size = f"{most} {'row' if most == 1 else 'rows'}{' on its busiest day' * (len(sizes) > 1)}"
        why = f"The batch is too small to judge: it has {size}, and this model needs {least}."
        verdict = replace(verdict, unjudged=("too_few_rows", why))
    hidden = [each for each in faults if all(part.witness == "labels" for part in each.parts if not part.calm)]
    if hidden and not verdict.unjudged:
        why = f"Only labels can tell whether the batch still has the fault of an open page: {event(hidden[0])}."
        verdict = replace(verdict, unjudged=("needs_labels", why))
    return replace(verdict, faults=[each for each in faults if each not in hidden])


def _rows_of(
    batch: Traffic, day: date, size: int, watched: Sequence[Watched], warnings: list[str]
) -> Iterator[tuple[Watched, Rows]]:
    """Each baseline's rows. Rows that no model can score must not pass unseen."""
    read = 0
    for own in watched:
        root = own.scorer
        held = replace(root.deployment, open_traffic=lambda: batch)
        if not (parts := [each for each in held.read(root.version, root.baseline.inputs, day, day) if len(each)]):
            continue
        rows = without_labels(Rows.concat(parts))
        read += len(rows)
        for version in pd.unique(root.deployment.scoring_versions(root.version, rows)):
            if reason := problem_of(root.for_version(version)):
                raise InputError(f"The batch has rows of version {version!r}, which cannot be scored. {reason}")
        screened = root.screened(rows)
        if faults := screened.faults:
            told = f"{len(faults):,} of the {len(rows):,} rows of {day} cannot be scored. {faults[0][1]}"
            if BadRows(len(faults), len(rows), "").fail_the_day:
                raise InputError(told)
            warnings.append(told)
        yield own, screened.rows
    if read < size:
        raise InputError(
            f"{size - read:,} rows of {day} are of a version that has no baseline; add it under `versions`, or wait "
            "until its reference is over."
        )
