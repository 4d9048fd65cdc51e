"""A number has changed its unit."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.conversions import Density, best_conversion, best_share
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, percent

_FITTED_ROWS = 300
_LEAST_VALUES = 5  # a flag or a month's number has no unit
_LEAST_FACTOR = 1.1  # a smaller one is growth, not a unit
_ALL = 0.85  # of rows; above it the rest are those that merely look unconverted
_FIRST_DAYS = 7  # in which the factor is fitted again


class UnitChange(RowDiagnosis):
    """Overnight, values have become the old ones times a factor. A season takes weeks, and stretches them unevenly."""

    name, role, is_share = "units", "break", True
    signals = (Signal.HIGH, Signal.LOW, Signal.RISE, Signal.FALL, Signal.NOVEL)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        codebook, column = evidence.recent.codebook, alarm.columns[0]
        # A column that follows the weather takes new values whenever the weather is new.
        signals = self.signals[:-1] if evidence.is_clumped(column) else self.signals
        own = [each.strength for each in evidence.alarms if each.columns == alarm.columns and each.signal in signals]
        if max(own, default=0) < 1 or codebook.is_category[codebook.position[column]]:
            return None
        found = self._converted(self.new(alarm.columns, alarm.onset), evidence)
        fitted = found and self.fit(found, evidence)
        if not fitted or not fitted.repair or (fitted.repair.partial and self._strikes_whole_days(fitted, evidence)):
            return None
        plain = abs(np.log(fitted.repair.factor)) >= np.log(evidence.parameters.plain_factor) or fitted.repair.offset
        if not (plain or (fitted.share == 1 and not fitted.rows.within)) or not self.stands_out(fitted, evidence):
            return None
        return fitted if fitted.sure or self._repair_helps(fitted, evidence) else None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        ratio = self._log_ratio(hypothesis, evidence, rows)
        return np.where(ratio == ratio, ratio > hypothesis.figures.get("odds", 0), np.nan)

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        hypothesis = super().review(hypothesis, evidence, calm_days)
        if hypothesis.calm is None and evidence.today - hypothesis.onset <= _FIRST_DAYS:
            again = self._converted(hypothesis, evidence)
            if again and again.repair != replace(hypothesis.repair, partial=False):  # type: ignore[type-var]
                return self.fit(again, evidence, redate=False) or hypothesis
        return hypothesis

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        assert hypothesis.repair
        ratios = self._log_ratio(hypothesis, evidence, rows.thinned(evidence.parameters.scored_rows))
        share = float(best_share(ratios)[0])
        if share < _ALL:  # a step of expectation–maximisation, from the grid's share to the rows' own
            share = float(np.nanmean(1 / (1 + (1 - share) / share * np.exp(-np.clip(ratios, -30, 30)))))
        repair = replace(hypothesis.repair, partial=share < _ALL)
        return replace(hypothesis, share=share if repair.partial else 1.0, repair=repair)

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        assert hypothesis.repair
        column, repair, struck = hypothesis.columns[0], hypothesis.repair, self.struck(hypothesis, rows)
        if len(rows) and (repair.partial or hypothesis.since > hypothesis.onset):
            share = np.where(rows.day >= hypothesis.since, min(hypothesis.share, 0.999), 0.5)
            struck &= self._log_ratio(hypothesis, evidence, rows) > np.log((1 - share) / share)
        back = (rows[column] - repair.offset) / repair.factor
        # A whole number must come back as one, or a tree takes the wrong branch.
        whole = np.round(back)
        return rows.with_values({column: np.where(np.abs(back - whole) <= 1e-9 * np.abs(back), whole, back)}, struck)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        assert hypothesis.repair
        factor, offset = hypothesis.repair.factor, hypothesis.repair.offset
        change = " ".join([f"× {factor:.4g}"] * (factor != 1) + [f"{offset:+.5g}"] * (offset != 0))
        share = f" in about {percent(hypothesis.share)} of rows" if hypothesis.repair.partial else ""
        verb = "was in other units" if past else "has changed units"
        return f"{listed(hypothesis.columns)} {verb} ({change}){share}{place_words(hypothesis)} {WHEN}"

    def _converted(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis | None:
        column, rows = hypothesis.columns[0], evidence.rows(hypothesis.onset)
        if hypothesis.rows.within:
            rows = rows.take(rows.meet(hypothesis.rows.within))
        old, new = (each[column] for each in (evidence.before(hypothesis.onset), rows.thinned(_FITTED_ROWS)))
        old, new = old[np.isfinite(old)], new[np.isfinite(new)]
        if len(np.unique(old)) < _LEAST_VALUES or len(np.unique(new[new != 0])) < 2:
            return None
        found = best_conversion(old, new, Density(old), evidence.is_daily(column))
        size = abs(np.log(found.factor))
        plain = size >= np.log(evidence.parameters.plain_factor) or found.offset != 0
        sure = (found.is_known and plain) or (size >= np.log(10) and found.share >= _ALL)
        repair = Repair("rescale", hypothesis.columns, (), found.factor, found.offset)
        # Where few rows are struck, a row must look converted more clearly to count as such.
        figures = {"odds": float(np.clip(np.log((1 - found.share) / found.share), 0, 3))}
        fitted = replace(hypothesis, repair=repair, sure=bool(sure), fit=found.evidence, figures=figures)
        return fitted if found.evidence > 0 and (size >= np.log(_LEAST_FACTOR) or found.offset) else None

    def _log_ratio(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        assert hypothesis.repair
        column, before = hypothesis.columns[0], evidence.before(hypothesis.onset)
        return Density(before[column]).log_ratio(rows[column], hypothesis.repair.factor, hypothesis.repair.offset)

    def _strikes_whole_days(self, hypothesis: Hypothesis, evidence: Evidence) -> bool:
        """In a column that is the same all day, a share of the rows may be just a few odd days."""
        daily = self._daily(hypothesis, evidence, evidence.rows(hypothesis.onset))
        mixed_days = np.sum((daily.means > 0) & (daily.means < 1))
        return evidence.is_daily(hypothesis.columns[0]) and bool(mixed_days < 2)

    def _repair_helps(self, hypothesis: Hypothesis, evidence: Evidence) -> bool:
        """Other customers would explain these values too, so only labels can call them a change of units.

        The residuals must follow the repair: a lower loss alone may be that of a model which was always biased.
        """
        rows = evidence.labelled(evidence.rows(hypothesis.onset)).thinned(evidence.parameters.scored_rows)
        logged, mended = evidence.score(rows), evidence.score(self.undo(hypothesis, evidence, rows))
        expected = evidence.reference.calibration.shift(logged.prediction, logged.margin, mended.prediction)
        return bool(np.sum((logged.residual - expected / 2) * expected) > 0 and np.sum(logged.loss - mended.loss) > 0)
