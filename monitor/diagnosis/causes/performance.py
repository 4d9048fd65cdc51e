"""The model has got worse and nothing broke: it is ageing, or out of season."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.alarm import Alarm
from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_errors import mean_error
from monitor.diagnosis.retraining import outlook, pressing_fault
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Selection
from monitor.incidents.sentence import WHEN
from monitor.stats.sums import BySlice
from monitor.wording import apart, percent

_FOUR_WEEKS = "four weeks"
_OF_DAY = "error of day "
_SIGNIFICANT = 2.5
_REFRESH_DAYS = 14  # of the place and the outlook, which need the rows and the model
_STANDS_OUT = 0.15  # of the rise, beyond the slice's share of the rows


class Performance(Diagnosis):
    """The loss of four weeks against the frozen reference's. Days of a page are left out, as it tells of those."""

    name, origin = "performance", "world"

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if any(each.diagnosis == self.name for each in evidence.known):
            return None
        parameters, (days, ratios, weights) = evidence.parameters, _daily_ratios(evidence)
        age, month = evidence.today - days, parameters.compared_days
        newest = (age < month) & (age >= parameters.near_onset)  # a page for the last days may be yet to come
        # After a page has ended, a week must do: the days that it covered are not held against the model.
        after_a_page = any(end > evidence.today - month for _, end in evidence.paged)
        if not evidence.day.judged or newest.sum() < (
            parameters.lasting_days if after_a_page else month // parameters.pace // 2
        ):
            return None
        ratio, weight = ratios[newest], weights[newest] / weights[newest].sum()
        if (worse := float(ratio @ weight)) < parameters.worse:
            return None
        halves = [np.average(ratio[half], weights=weight[half]) for half in np.array_split(np.arange(len(ratio)), 2)]
        error = np.sqrt(weight**2 @ (np.minimum(ratio, 3 * worse) - worse) ** 2)
        steadily = min(halves) >= parameters.good_again and worse - 1 >= _SIGNIFICANT * error
        earlier = (age >= month) & (age < 2 * month)
        if not steadily and not (
            earlier.any() and np.average(ratios[earlier], weights=weights[earlier]) >= parameters.worse
        ):
            return None
        excess = np.cumsum(((ratios - (1 + worse) / 2) * weights)[::-1])[::-1]
        found = self.review(self.new((), int(days[excess.argmax()]), figures={"explained_on": 0}), evidence, 0)
        return None if found.ended else found

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        found = self._measured(hypothesis, evidence)
        return found if found.ended else _with_outlook(found, evidence)

    def _measured(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        parameters, (days, ratios, weights) = evidence.parameters, _daily_ratios(evidence)
        newest = days > evidence.today - parameters.compared_days
        if not evidence.day.judged or newest.sum() < parameters.lasting_days:
            return hypothesis
        worse = float(np.average(ratios[newest], weights=weights[newest]))
        if worse <= parameters.good_again:
            excess = np.cumsum(((ratios - parameters.worse) * weights)[newest][::-1])[::-1]
            calm = max(int(days[newest][excess.argmin()]), hypothesis.since + 1)
            # Days that a page has taken over were no better for that.
            calm = max([calm, *(min(end, evidence.today) for start, end in evidence.paged if start <= calm < end)])
            return replace(hypothesis, calm=calm, ended=True)
        figures = _with_errors(hypothesis, worse - 1 >= hypothesis.peak, days[newest], weights[newest], evidence)
        hypothesis = replace(hypothesis, level=worse - 1, peak=max(hypothesis.peak, worse - 1), figures=figures)
        hypothesis = replace(hypothesis, note=_FOUR_WEEKS if parameters.pace == 1 else "28 batches")
        due = evidence.today - hypothesis.figures["explained_on"] >= _REFRESH_DAYS
        return self._explained(hypothesis, evidence) if due else hypothesis

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        span, verb = hypothesis.note or _FOUR_WEEKS, "were" if past else "have been"
        opening = f"Predictions {verb} worse than on the reference days {WHEN}"
        opening += ", although another version went live" * ("retrained" in hypothesis.figures)
        if past:
            return f"{opening}: in the worst {span}, {_size(hypothesis, 'worst', hypothesis.peak)}"
        where = f", most of all where {hypothesis.rows}" if hypothesis.rows.conditions else ""
        sentence = f"{opening}: in the last {span}, {_size(hypothesis, 'error', hypothesis.level)}{where}"
        return f"{sentence}; {hypothesis.outlook}" if hypothesis.outlook else sentence

    def _explained(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        figures = hypothesis.figures | {"explained_on": float(evidence.today)}
        return replace(hypothesis, rows=_worst_rows(evidence), figures=figures)


def _with_outlook(hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
    """It is costly, so one that the same run will replace is left out. Its days do not depend on that."""
    figures, pressed = hypothesis.figures, float(bool(pressing_fault(evidence)))
    if evidence.today - figures.get("advised_on", 0) < _REFRESH_DAYS and figures.get("pressed") == pressed:
        return hypothesis
    found = outlook(evidence) if evidence.last_day < evidence.today + _REFRESH_DAYS else None
    return replace(hypothesis, outlook=found, figures=figures | {"advised_on": evidence.today, "pressed": pressed})


def _size(hypothesis: Hypothesis, key: str, rise: float) -> str:
    """In the label's units, unless those hide the rise."""
    figures, loss = hypothesis.figures, percent(rise, signed=True)
    if not figures.get(key, 0.0) > 1.01 * figures.get("usual", np.inf):
        return f"{loss} loss"
    error, usual = apart(figures[key], figures["usual"], shares="classifies" in figures)
    size = f"{error} were wrong" if "classifies" in figures else f"they were off by {error}"
    return f"{size}, against {usual} on the reference ({loss} loss)"


def _with_errors(
    hypothesis: Hypothesis, is_worst: bool, days: Ints, weights: Floats, evidence: Evidence
) -> dict[str, float]:
    """Its figures with the mean `error` of those days, the `worst` such error, and the reference's `usual` one.

    They keep each day's own error too, so that a night scores one day, and loads no version that has retired.
    """
    recent, known = evidence.recent, hypothesis.figures
    outdated = ("error", "worst") if is_worst else ("error",)
    figures = {name: value for name, value in known.items() if name not in outdated and not name.startswith(_OF_DAY)}
    if any(day > hypothesis.onset for day in recent.new_versions):
        figures["retrained"] = 1.0
    daily = {f"{_OF_DAY}{day}": day for day in days.tolist()}
    for name, day in daily.items():
        error = mean_error(recent.samples[day], evidence) if name not in known and day in recent.samples else None
        if (error := known.get(name, error)) is not None:
            figures[name] = error
    if "usual" not in figures and (usual := mean_error(recent.frozen, evidence)) is not None:
        figures |= {"usual": usual} | ({"classifies": 1.0} if evidence.reference.calibration.classifies else {})
    if daily.keys() <= figures.keys():
        figures |= dict.fromkeys(outdated, float(np.average([figures[name] for name in daily], weights=weights)))
    return figures


def _daily_ratios(evidence: Evidence) -> tuple[Ints, Floats, Floats]:
    """The judged days that no page covers, each one's mean loss over the reference's, and its weight."""
    found = np.array([
        (day, *each.loss, each.reference.mean_loss)
        for day, measured in evidence.recent.measured.items()
        for each in measured[:1]
        if each.judged and not any(start <= day < end for start, end in evidence.paged)
    ]).reshape(-1, 4)  # fmt: skip
    return found[:, 0].astype(int), found[:, 1] / found[:, 2] / found[:, 3], found[:, 2]


def _worst_rows(evidence: Evidence) -> Selection:
    """The slice that holds most of the rise beyond its share of the rows, if any holds much."""
    reference, days = evidence.reference, _daily_ratios(evidence)[0][-evidence.parameters.compared_days :]
    measured = [each for day in days.tolist() for each in evidence.recent.measured[day] if each.reference is reference]
    series, channels = evidence.recent.scan_of(reference).series, [BySlice.CAPPED_LOSS, BySlice.WEIGHT]
    loss, weight = series.over_runs(np.sum([each.sums.by_slice[channels] for each in measured], axis=0))
    old_loss, old_weight = series.over_runs(reference.whole.by_slice[channels])
    rise = loss - weight * old_loss / np.maximum(old_weight, 1e-300)
    beyond = (rise / max(rise[-1], 1e-300) - weight / weight[-1])[:-1] * (rise[-1] > 0)
    named = (series.rows_of(int(run)) for run in np.argsort(-beyond, kind="stable") if beyond[run] >= _STANDS_OUT)
    return next((Selection((rows,)) for rows in named if rows), Selection())
