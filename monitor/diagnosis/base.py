"""What every diagnosis offers, and the fitting and following that they share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection import dating
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.daily_means import DailyMeans, dispersion_of, share_z
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.segments import confining_segment
from monitor.incidents.incident import Hypothesis, Role
from monitor.incidents.selection import Selection

_RESIZED = 1.3  # a fault whose size has moved by this factor is told from that day on


class Diagnosis(ABC):
    """One kind of fault. A new kind is a subclass in a file of its own, and a line in the registry."""

    name: ClassVar[str]
    role: ClassVar[Role]
    signals: ClassVar[tuple[Signal, ...]] = ()  # the alarms that it looks into; with none, it looks every day

    @abstractmethod
    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        """The hypothesis of this kind that the rows bear out, if there is one."""

    @abstractmethod
    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        """The hypothesis fitted to the days up to today; `ended` once `calm_days` or more prove that it is over."""

    @abstractmethod
    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        """What has happened, with WHEN in the place of its days."""

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample | None:
        """The rows as they would be without the fault; None if that cannot be known."""
        return None

    def inject(self, hypothesis: Hypothesis, rows: Sample) -> Sample | None:
        """Healthy rows with the fault in every one; None if it cannot be imitated."""
        return None

    def new(self, columns: tuple[str, ...], onset: int, **fields: Any) -> Hypothesis:
        return Hypothesis(self.name, fields.pop("kind", self.name), self.role, columns, onset, onset, **fields)


class RowDiagnosis(Diagnosis):
    """A fault that each row shows more or less. Its onset, segment, size and end all follow from that signal."""

    is_share: ClassVar[bool] = False  # the signal is 1 for a row that looks struck, else 0
    repeats: ClassVar[bool] = False  # that signal is a value, which a column such as the weather keeps by nature
    confinable: ClassVar[bool] = True  # it may lie in one segment alone

    @abstractmethod
    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """For each row a number that the fault raises; NaN if the row says nothing. The segment is ignored."""

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        """With its own figures measured on the fault's rows, after `level` has been."""
        usual = hypothesis.usual or 0.0
        return replace(hypothesis, share=(hypothesis.level - usual) / (1 - usual + 1e-9) if self.is_share else 1.0)

    def fit(self, hypothesis: Hypothesis, evidence: Evidence, redate: bool = True) -> Hypothesis | None:
        """A new hypothesis with its onset, segment and size; None unless it has shown on two days, and still does."""
        hypothesis = self._calibrated(replace(hypothesis, version=evidence.version_before(hypothesis.onset)), evidence)
        if redate:
            series = self._series(hypothesis, self._daily(hypothesis, evidence, evidence.rows(hypothesis.onset - 7)))
            onset = dating.onset(series)[0] if len(series.days) else hypothesis.onset
            if onset != hypothesis.onset and onset >= hypothesis.onset - 7:
                hypothesis = self._calibrated(replace(hypothesis, onset=onset, since=onset), evidence)
        hypothesis = self._measured(hypothesis, evidence)
        series = self._series(hypothesis, self._daily(hypothesis, evidence, evidence.rows(hypothesis.onset)))
        lasts = dating.calm_since(series, 1, evidence.parameters)[0] is None
        return hypothesis if lasts and hypothesis.peak > 0 and np.sum(series.strength > 0.25) >= 2 else None

    def stands_out(self, hypothesis: Hypothesis, evidence: Evidence) -> bool:
        """Whether a share has risen beyond luck, and beyond any two days of the recent past and the reference."""
        rows = evidence.rows(hypothesis.onset), evidence.before(hypothesis.onset), evidence.frozen
        after, *healthy = (self._daily(hypothesis, evidence, each) for each in rows)
        dispersion = max(map(dispersion_of, healthy))
        if self.repeats and evidence.is_sticky(hypothesis.columns[0]):  # then a day is one observation
            dispersion = max(dispersion, after.rows / max(len(after.days), 1))
        record = max(np.minimum(each.means[1:], each.means[:-1]).max(initial=0) for each in healthy)
        unprecedented = dispersion < 2 or after.mean > min(1.3 * record, (1 + record) / 2)
        # The reference adds rows to the days before, where it agrees with them.
        before = healthy[1] if healthy[0].mean <= healthy[1].mean < healthy[0].mean + 0.01 else healthy[0]
        z = share_z(before, after, dispersion)
        return unprecedented and z >= evidence.parameters.step_z and hypothesis.peak >= evidence.parameters.least_share

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        if hypothesis.usual is None:
            hypothesis = self._calibrated(hypothesis, evidence)
        recent = self._daily(hypothesis, evidence, evidence.rows(hypothesis.onset))
        if not len(recent.days):
            return hypothesis
        calm, proven = dating.calm_since(
            self._series(hypothesis, recent), calm_days, evidence.parameters, hypothesis.calm is not None
        )
        if calm is not None:
            whole = calm == recent.days[0]  # it shows on none of the days that are held
            first = hypothesis.onset if whole and evidence.today - hypothesis.onset < len(recent.days) + 7 else calm
            return replace(hypothesis, calm=min(first, hypothesis.calm or first) if whole else calm, ended=proven)
        since = self._resized_on(hypothesis, recent.part(recent.days >= hypothesis.since), evidence)
        return self._measured(replace(hypothesis, calm=None, since=since), evidence)

    def struck(self, hypothesis: Hypothesis, rows: Sample) -> Flags:
        """The rows that it concerns, on its days."""
        on_its_days = (rows.day >= hypothesis.onset) & (rows.day < (hypothesis.calm or np.inf))
        return on_its_days & rows.meet(hypothesis.rows)

    def _daily(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> DailyMeans:
        if hypothesis.rows.within:
            rows = rows.take(rows.meet(hypothesis.rows.within))
        return DailyMeans.of(self.signal(hypothesis, evidence, rows), rows)

    def _calibrated(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        before = self._daily(hypothesis, evidence, evidence.before(hypothesis.onset))
        if not before.rows:
            before = self._daily(replace(hypothesis, rows=Selection(hypothesis.rows.any_of)), evidence, evidence.frozen)
        usual = before.mean if before.rows else 0.0
        return replace(hypothesis, usual=usual, row_variance=before.row_variance, day_variance=before.day_variance)

    def _series(self, hypothesis: Hypothesis, daily: DailyMeans) -> dating.EffectSeries:
        excess = daily.means - (hypothesis.usual or 0.0)
        size = hypothesis.peak or max(float(excess[-2:].max(initial=0)), 1e-9)
        variance = hypothesis.day_variance + max(daily.row_variance, hypothesis.row_variance) / daily.counts
        if self.is_share and hypothesis.level > 0.995:  # then any day with other rows is beyond doubt
            variance = np.where(excess < size / 2, np.minimum(variance, size**2 / 10), variance)
        return dating.EffectSeries(daily.days, excess / size, size**2 / (variance + 1e-3 * size**2))

    def _measured(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        rows = evidence.rows(hypothesis.since)
        signal, usual = self.signal(hypothesis, evidence, rows), hypothesis.usual or 0.0
        within, young = hypothesis.rows.within, evidence.today - hypothesis.since <= evidence.parameters.settling_days
        if self.confinable and (hypothesis.columns or not within):  # else the segment is all that it names
            if young or within:
                within = confining_segment(signal - usual, rows, hypothesis.columns, evidence, hypothesis.day_variance)
            if within != hypothesis.rows.within:
                confined = self._calibrated(replace(hypothesis, rows=replace(hypothesis.rows, within=within)), evidence)
                # Rows that always gave a high signal hold no fault.
                if not within or np.nanmean(signal[rows.meet(within)]) - usual > 2 * ((confined.usual or 0.0) - usual):
                    hypothesis = confined
                within = hypothesis.rows.within
        inside = rows.meet(within) if within else np.ones(len(rows), bool)
        if not (known := inside & (signal == signal)).any():
            return hypothesis
        level = float(signal[known].mean())
        peak = max(level - (hypothesis.usual or 0.0), 0.0 if young else hypothesis.peak)
        return self.sized(
            replace(hypothesis, level=level, peak=peak, seen=int(rows.day[known].max())), evidence, rows.take(inside)
        )

    def _resized_on(self, hypothesis: Hypothesis, daily: DailyMeans, evidence: Evidence) -> int:
        """The day on which the share of struck rows last stepped up or down."""
        everywhere = hypothesis.repair and not hypothesis.repair.partial and not hypothesis.rows.within
        if not self.is_share or everywhere or len(daily.days) < 4:
            return hypothesis.since
        hits, rows = np.cumsum(daily.means * daily.counts), np.cumsum(daily.counts)
        gap = (hits[-1] - hits[:-1]) / (rows[-1] - rows[:-1]) - hits[:-1] / rows[:-1]
        split = int(np.argmax(gap**2 * rows[:-1] * (rows[-1] - rows[:-1]))) + 1
        before, after = daily.part(slice(split)), daily.part(slice(split, None))
        z = abs(share_z(before, after, max(dispersion_of(before), dispersion_of(after))))
        low, high = sorted(each.mean - (hypothesis.usual or 0.0) for each in (before, after))
        stepped = len(after.days) >= 2 and z >= evidence.parameters.step_z and high >= _RESIZED * low
        remains = after.mean - (hypothesis.usual or 0.0) > evidence.parameters.left_over * high
        return int(after.days[0]) if stepped and remains else hypothesis.since


def place_words(hypothesis: Hypothesis) -> str:
    """The end of a clause that names the segment."""
    return f", only where {hypothesis.rows.within}," if hypothesis.rows.within else ""
