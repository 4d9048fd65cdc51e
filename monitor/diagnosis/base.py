"""What every diagnosis offers, and the dating and following that they share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection import dating
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.detection.support import share_z
from monitor.diagnosis.daily_means import DailyMeans, dispersion_of
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.segments import confining_segment
from monitor.incidents.incident import Hypothesis
from monitor.incidents.origins import Origin
from monitor.incidents.selection import Selection

_RESIZED = 1.3  # a fault whose size has moved by this factor is told from that day on
_PLAIN = 4.0  # the evidence by which one day plainly shows a fault, or its absence


class Diagnosis(ABC):
    """One place where a cause may lie."""

    name: ClassVar[str]
    origin: ClassVar[Origin]
    signals: ClassVar[tuple[Signal, ...]] = (Signal.DAILY,)  # the alarms that it looks into

    @abstractmethod
    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        """The hypothesis that the rows bear out, if there is one."""

    @abstractmethod
    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        """The hypothesis fitted to the days up to today; `ended` once `calm_days` or more prove that it is over."""

    @abstractmethod
    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        """What has happened, with WHEN in the place of its days."""

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        """The rows as the other diagnoses should see them."""
        return rows

    def new(self, columns: tuple[str, ...], onset: int, **fields: Any) -> Hypothesis:
        return Hypothesis(self.name, fields.pop("kind", self.name), self.origin, columns, onset, onset, **fields)


class RowDiagnosis(Diagnosis):
    """A fault that each row shows more or less. Its onset, days, segment, size and end all follow from that signal."""

    comes_and_goes: ClassVar[bool] = True  # one day can plainly show it, or not

    @abstractmethod
    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """For each row a number that the fault raises; NaN if the row says nothing. The segment is ignored."""

    def is_share(self, hypothesis: Hypothesis) -> bool:
        """Whether the signal is 1 for a row that looks struck, and else 0."""
        return False

    def is_confinable(self, hypothesis: Hypothesis) -> bool:
        """Whether it may lie in one segment alone."""
        return True

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        """With its own figures measured on the fault's rows, after `level` has been."""
        return hypothesis

    def fit(self, hypothesis: Hypothesis, evidence: Evidence, redate: bool = True) -> Hypothesis | None:
        """A new hypothesis with its onset, segment and size; None unless it still shows."""
        hypothesis = self.calibrated(replace(hypothesis, version=evidence.version_before(hypothesis.onset)), evidence)
        if redate:
            earliest = hypothesis.onset - 7 * evidence.parameters.pace
            daily = self.daily(hypothesis, evidence, evidence.rows(earliest))
            if (onset := self._onset(hypothesis, daily)) != hypothesis.onset:
                hypothesis = self.calibrated(replace(hypothesis, onset=onset, since=onset), evidence)
        hypothesis = self.measured(hypothesis, evidence)
        series = self._series(hypothesis, self.daily(hypothesis, evidence, evidence.rows(hypothesis.onset)))
        lasts = dating.calm_since(series, 1, evidence.parameters)[0] is None
        days = 1 if self.comes_and_goes else 2
        return hypothesis if lasts and hypothesis.peak > 0 and np.sum(series.strength > 0.25) >= days else None

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        if hypothesis.usual is None:
            hypothesis = self.measured(self.calibrated(hypothesis, evidence), evidence)
        recent = self.daily(hypothesis, evidence, evidence.rows(hypothesis.onset))
        if not len(recent.days):
            return hypothesis
        present, absent = self._plain_days(hypothesis, recent)
        newest = recent.days >= recent.days[present].max(initial=0)
        if hypothesis.gaps:  # one that has paused before must stay away for longer
            calm_days = max(calm_days, evidence.parameters.relapse_days // evidence.parameters.pace)
        series = self._series(hypothesis, recent.part(newest))
        calm, proven = dating.calm_since(series, calm_days, evidence.parameters, hypothesis.calm is not None)
        if calm is not None and not present[-1]:
            whole = calm == recent.days[0]  # it shows on none of the days that are held
            if whole and not proven and hypothesis.calm is None and evidence.age(hypothesis.onset) < len(recent.days):
                return hypothesis  # its rows stay its own until that is sure
            first = hypothesis.onset if whole and evidence.age(hypothesis.onset) < len(recent.days) + 7 else calm
            return replace(hypothesis, calm=min(first, hypothesis.calm or first) if whole else calm, ended=proven)
        gaps = sorted({*hypothesis.gaps, *recent.days[absent & ~newest].tolist()} - set(recent.days[present].tolist()))
        since = self._resized_on(hypothesis, recent.part((recent.days >= hypothesis.since) & ~absent), evidence)
        return self.measured(replace(hypothesis, calm=None, since=since, gaps=tuple(gaps)), evidence)

    def struck(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Flags:
        """The rows that it concerns, on its days."""
        return evidence.on_days_of(hypothesis, rows) & rows.meet(hypothesis.rows)

    def daily(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> DailyMeans:
        if hypothesis.rows.within:
            rows = rows.take(rows.meet(hypothesis.rows.within))
        return DailyMeans.of(self.signal(hypothesis, evidence, rows), rows)

    def calibrated(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        """With the signal's mean and variances on healthy days."""
        before = self.daily(hypothesis, evidence, evidence.before(hypothesis.onset))
        if not before.rows:
            before = self.daily(replace(hypothesis, rows=Selection(hypothesis.rows.any_of)), evidence, evidence.frozen)
        usual = before.mean if before.rows else 0.0
        return replace(hypothesis, usual=usual, row_variance=before.row_variance, day_variance=before.day_variance)

    def _onset(self, hypothesis: Hypothesis, daily: DailyMeans) -> int:
        """The change point; or earlier, if it grew from a few rows that never occur otherwise."""
        if not len(daily.days) or daily.means.max() <= (hypothesis.usual or 0.0):
            return hypothesis.onset
        onset = dating.onset(self._series(hypothesis, daily))[0]
        if self.is_share(hypothesis):
            shown = daily.days[self._above_usual(hypothesis, daily) >= np.sqrt(2 * _PLAIN)]
            while (earlier := daily.days[daily.days < onset][-1:]).size and earlier[0] in shown:
                onset = int(earlier[0])
        return onset

    def _above_usual(self, hypothesis: Hypothesis, daily: DailyMeans) -> Floats:
        """Each day's z for a share."""
        usual = max(hypothesis.usual or 0.0, 0.05 / daily.rows)
        dispersion = 1 + hypothesis.day_variance / (usual * max(1 - usual, 1e-9)) * (daily.counts - 1)
        return share_z(daily.means * daily.counts / dispersion, daily.counts / dispersion, usual)

    def _plain_days(self, hypothesis: Hypothesis, daily: DailyMeans) -> tuple[Flags, Flags]:
        """The days on which it is plainly there, and those on which it is plainly not."""
        series = self._series(hypothesis, daily)
        for_it = series.precision * (series.strength - 0.5) * self.comes_and_goes
        present, absent = for_it >= _PLAIN, (for_it <= -_PLAIN) & (series.strength < 0.25)
        if self.is_share(hypothesis):
            return present, absent & (self._above_usual(hypothesis, daily) < 2)
        return present, absent & (for_it <= -2 * _PLAIN)  # a fault that lasts for months has a few lucky days

    def _series(self, hypothesis: Hypothesis, daily: DailyMeans) -> dating.EffectSeries:
        excess = daily.means - (hypothesis.usual or 0.0)
        size = hypothesis.peak or max(float(excess[-2:].max(initial=0)), 1e-9)
        variance = hypothesis.day_variance + max(daily.row_variance, hypothesis.row_variance) / daily.counts
        if self.is_share(hypothesis) and hypothesis.level > 0.995:  # then any day with other rows is beyond doubt
            variance = np.where(excess < size / 2, np.minimum(variance, size**2 / 10), variance)
        return dating.EffectSeries(daily.days, excess / size, size**2 / (variance + 1e-3 * size**2))

    def measured(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        """With its segment and size, as its days show them."""
        rows = evidence.rows(hypothesis.since)
        rows = rows.take(evidence.on_days_of(hypothesis, rows)) if hypothesis.gaps else rows
        signal, usual = self.signal(hypothesis, evidence, rows), hypothesis.usual or 0.0
        within, young = hypothesis.rows.within, evidence.today - hypothesis.since <= evidence.parameters.settling_days
        if self.is_confinable(hypothesis) and (
            hypothesis.columns or not within
        ):  # else the segment is all that it names
            if young or within:
                within = confining_segment(signal - usual, rows, hypothesis.columns, evidence, hypothesis.day_variance)
            if within != hypothesis.rows.within:
                confined = self.calibrated(replace(hypothesis, rows=replace(hypothesis.rows, within=within)), evidence)
                # Rows that always gave a high signal hold no fault.
                if not within or np.nanmean(signal[rows.meet(within)]) - usual > 2 * ((confined.usual or 0.0) - usual):
                    hypothesis = confined
                within = hypothesis.rows.within
        inside = rows.meet(within) if within else np.ones(len(rows), bool)
        if not (known := inside & np.isfinite(signal)).any():
            return hypothesis
        level = float(signal[known].mean())
        peak = max(level - (hypothesis.usual or 0.0), 0.0 if young else hypothesis.peak)
        return self.sized(
            replace(hypothesis, level=level, peak=peak, seen=int(rows.day[known].max())), evidence, rows.take(inside)
        )

    def _resized_on(self, hypothesis: Hypothesis, daily: DailyMeans, evidence: Evidence) -> int:
        """The day on which the share of struck rows last stepped up or down, after a week or more at one size."""
        week = evidence.parameters.lasting_days
        everywhere = hypothesis.is_exact and hypothesis.repair and not hypothesis.repair.partial
        if not self.is_share(hypothesis) or (everywhere and not hypothesis.rows.within) or len(daily.days) < week + 2:
            return hypothesis.since
        hits, rows = np.cumsum(daily.means * daily.counts), np.cumsum(daily.counts)
        gap = (hits[-1] - hits[:-1]) / (rows[-1] - rows[:-1]) - hits[:-1] / rows[:-1]
        split = int(np.argmax(gap**2 * rows[:-1] * (rows[-1] - rows[:-1]))) + 1
        before, after = daily.part(slice(split)), daily.part(slice(split, None))
        observations = 1 / (1 / before.rows + 1 / after.rows) / max(dispersion_of(before), dispersion_of(after))
        z = abs(after.mean - before.mean) * np.sqrt(observations / max(daily.mean * (1 - daily.mean), 1e-9))
        low, high = sorted(each.mean - (hypothesis.usual or 0.0) for each in (before, after))
        stepped = len(after.days) >= 2 and z >= evidence.parameters.step_z and high >= _RESIZED * low
        remains = after.mean - (hypothesis.usual or 0.0) > evidence.parameters.left_over * high
        return int(after.days[0]) if stepped and remains else hypothesis.since


def place_words(hypothesis: Hypothesis) -> str:
    """The end of a clause that names the segment."""
    return f", only where {hypothesis.rows.within}," if hypothesis.rows.within else ""
