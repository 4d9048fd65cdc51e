"""The daily series of the inputs, which need no labels and know no kind of fault, and the one scan over them.

Each series is scored against its own past surprises, as in Shankar et al. (2023), "Moving Fast With Broken Data".
Seasons and long tails surprise a little every day, and so set their own limits. Time runs in batches.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.columns import ColumnTraits
from monitor.detection.parameters import Parameters
from monitor.detection.relations import Relations
from monitor.detection.sample import Sample
from monitor.detection.support import Support, Tally, share_z

_SHARES = Signal.RECURRING + 1  # the series before this one count rows
_TESTED, _PAST, _LEAST_PAST = 7, 28, 5  # batches
_EVE = 4  # batches before an onset; what they had already is no news
_FAR_SCALE = 1.5
_FIRST_SIGN = 3.0  # z
_MOST_GUESSED = 0.7  # of a batch's rows, for the others to be read alone
_SUPPORT_ROWS, _SUPPORT_CELLS = 12_000, 400_000
_REFERENCE_WEEKS = 8
# A column whose rows count as fewer observations has spells, and its surprises a heavier tail than five weeks show.
_WANDERS, _HEAVY_TAIL = 1.5, 1.3
_LEAST_SCALE = {Signal.SPIKE: 1.0, Signal.RELATION: 0.06, Signal.MOVED: 0.02}


@dataclass(frozen=True)
class Reading:
    """One batch: (signals, columns) counts of rows, and then plain numbers."""

    day: int
    rows: int
    values: Floats
    sources: tuple[object, ...] = ()  # the samples that it was read from


class Panel:
    """It is given the rows with every known fault repaired, so a fault neither alarms again nor becomes normal."""

    def __init__(self, reference: Sample, traits: ColumnTraits, relations: Relations, parameters: Parameters) -> None:
        self._codebook, self._relations, self._parameters = reference.codebook, relations, parameters
        self._traits = traits
        self._related = [self._codebook.position[name] for name in relations.columns]
        self._most = min(_SUPPORT_ROWS, max(_SUPPORT_CELLS // len(self._codebook.columns), 500))
        self._frozen, self._week = reference.thinned(self._most // 2), 7 * parameters.pace
        self._worth = np.ones((_SHARES, len(self._codebook.columns)))
        self._worth[Signal.OUTSIDE] = 1 / traits.level_effect
        self._worth[[Signal.UNSEEN, Signal.RECURRING]] = 1 / traits.tie_effect
        self._one_group = np.where(traits.is_code & (traits.sameness > 0.5), 0, np.minimum(traits.sameness, 0.1))
        self._supports: dict[int, tuple[tuple[Sample, ...], Support]] = {}
        self._readings: dict[int, Reading] = {}
        self._reference_end = int(reference.day.max())
        # More values recur from a larger batch, and the reference's are thinned.
        self._eve_rows = int(np.quantile(np.unique(reference.day, return_counts=True)[1], 0.25))
        self._reference = self._read_reference(reference)
        self._reference_rows = len(reference)
        self._reference_scale = self._null(self._reference, self._reference[:0])[1]
        if self._reference:  # its far values are no longer far, and two holidays must not blind the series for good
            self._reference_scale[Signal.FAR] = np.minimum(self._reference_scale[Signal.FAR], _FAR_SCALE)

    def alarms(self, days: Mapping[int, Sample]) -> list[Alarm]:
        """What is worth a look on the newest of the days. One batch can be enough, at a higher limit."""
        parameters, today = self._parameters, max(days)
        horizon = today - (_TESTED + _PAST) * parameters.pace
        wanted = {day: eve for eve, day in pairwise([None, *days]) if day and day > max(horizon, self._reference_end)}
        self._supports = {week: self._support(week, days) for week in {day // self._week for day in wanted}}
        self._readings = {day: self._reading(day, days[day], days[eve] if eve else None) for day, eve in wanted.items()}
        readings = list(self._readings.values())
        tested, past = readings[-_TESTED:], [*self._reference, *readings[:-_TESTED]][-_PAST:]
        if not tested or not past:
            return []
        surprises, scale, usual = self._null(past, tested)
        z = np.nan_to_num(surprises / np.fmax(scale, self._reference_scale))
        falling = np.where(z[-len(tested) :, Signal.MOVED].sum(axis=0) < 0, -1, 1)
        z[:, Signal.MOVED] *= falling
        strengths, fits = [], []
        for length in range(1, len(tested) + 1):
            own = z[-length:] - np.maximum(_median(z[-length - _EVE : -length]), 0)
            bounded = np.clip(own, -parameters.input_day_bound, parameters.input_day_bound)
            together = bounded.sum(axis=0) / np.sqrt(length) / parameters.input_z
            strengths.append(own[0] / parameters.one_day_z if length == 1 else together)
            fits.append(own.sum(axis=0) / np.sqrt(length))
        strength, lengths = np.max(strengths, axis=0), np.argmax(fits, axis=0) + 1
        found = []
        for signal, column in np.argwhere((strength >= parameters.suspicion) & (z[-1] > 1)).tolist():
            length = lengths[signal, column]
            while length < len(tested) and signal < _SHARES and z[-length - 1, signal, column] >= _FIRST_SIGN:
                length += 1  # a small first batch belongs to the fault, and must not pass for its healthy past
            own_days = tested[-length:]
            level = np.mean([each.values[signal, column] / (each.rows if signal < _SHARES else 1) for each in own_days])
            names, before = (self._codebook.columns[column],), float(usual[signal, column])
            size = float(strength[signal, column])
            found.append(Alarm(Signal(signal), names, own_days[0].day, size, float(level - before), usual=before))
        return found

    def _null(self, past: Sequence[Reading], tested: Sequence[Reading]) -> tuple[Floats, Floats, Floats]:
        """The surprises of all the batches, the size of the past's, and the past's level."""
        readings, count = [*past, *tested], len(past)
        if not count:
            return np.zeros(0), np.zeros(()), np.zeros(())
        rows, values = np.array([each.rows for each in readings])[:, None, None], np.array([r.values for r in readings])
        values[:, :_SHARES] /= rows
        usual = _median(values[:count])
        # The worst day is left out, as one glitch says little of the next.
        hits = values[:count, :_SHARES] * rows[:count]
        pooled = (hits.sum(axis=0) - hits.max(axis=0) * (count >= _LEAST_PAST)) / rows[:count].sum()
        observations = (rows[:count].sum() + self._reference_rows) * self._worth
        usual[:_SHARES] = np.maximum(np.maximum(pooled, usual[:_SHARES]), 1 / (observations + 2))
        # Where a group's rows share a value, one group may leave the past's values on any day.
        usual[[Signal.OUTSIDE, Signal.UNSEEN]] = np.maximum(usual[[Signal.OUTSIDE, Signal.UNSEEN]], self._one_group)
        expected = _on_weekdays(values[:count], np.array([each.day % 7 for each in readings]), usual)
        expected[:, Signal.MOVED] = usual[Signal.MOVED]
        typical_rows = float(_median(rows.ravel()))
        surprises = (values - expected) * np.sqrt(np.minimum(rows / typical_rows, 1))
        worth = rows * self._worth
        surprises[:, :_SHARES] = share_z(values[:, :_SHARES] * worth, worth, expected[:, :_SHARES])
        rises = np.sort(np.maximum(surprises[:count], 0), axis=0)
        everyday = np.sqrt(2 * np.mean(np.minimum(rises, rises[-min(count, 3)]) ** 2, axis=0))
        scale = np.maximum(everyday, rises[-min(count, 2)] / self._parameters.record_z)
        scale[:_SHARES] = np.maximum(scale[:_SHARES], 1)
        for signal, least in _LEAST_SCALE.items():
            luck = 0 if signal == Signal.SPIKE else 0.7 / np.sqrt(typical_rows)
            scale[signal] = np.maximum(scale[signal], max(least, luck))
        # Few days say little of how much days differ.
        scale[Signal.OUTSIDE :] *= 1 + 2 / count
        scale[Signal.OUTSIDE : Signal.MOVED] *= np.where(self._traits.level_effect > _WANDERS, _HEAVY_TAIL, 1)
        return surprises, scale, usual

    def _support(self, week: int, days: Mapping[int, Sample]) -> tuple[tuple[Sample, ...], Support]:
        """That of the reference and of the two weeks before last week, which a new fault has not reached."""
        first, stop = max((week - 3) * self._week, self._reference_end + 1), (week - 1) * self._week
        older = tuple(rows for day, rows in days.items() if first <= day < stop)
        if week in self._supports and _same(older, self._supports[week][0]):
            return self._supports[week]
        values = [self._frozen.values, *([Sample.concat(older).thinned(self._most // 2).values] if older else [])]
        return older, Support(np.concatenate(values), self._codebook.is_category, self._traits.is_code)

    def _reading(self, day: int, rows: Sample, eve: Sample | None) -> Reading:
        sources = rows, eve, self._supports[day // self._week][1]
        if day in self._readings and _same(sources, self._readings[day].sources):
            return self._readings[day]
        return Reading(day, len(rows), self._read(*sources), sources)

    def _read_reference(self, reference: Sample) -> list[Reading]:
        """Each of its newest weeks against its other weeks; in a short reference, each day against the others."""
        days, found = reference.by_day(), []
        block = self._week if len(days) >= 3 * _TESTED else 1
        blocks: Ints = np.unique(np.array(list(days)) // block)[-_REFERENCE_WEEKS * self._week // block :]
        for own in blocks.tolist() if len(days) > 1 else []:
            others = self._frozen.values[self._frozen.day // block != own]
            support, eve = Support(others, self._codebook.is_category, self._traits.is_code), None
            for day, rows in days.items():
                if day // block == own:
                    found.append(
                        Reading(day, len(rows), self._read(rows, eve or rows, support, self._relations.optimism))
                    )
                eve = rows
        return found[len(found) > _LEAST_PAST :]

    def _read(self, rows: Sample, eve: Sample | None, support: Support, optimism: float = 1.0) -> Floats:
        width, tally = len(self._codebook.columns), Tally.of(rows.values)
        earlier = Tally.of(eve.values[: self._eve_rows] if eve else rows.values[:0])
        values = np.full((Signal.MOVED + 1, width), np.nan)
        marked = {
            Signal.FAR: support.far(tally.values, tally.columns),
            Signal.OUTSIDE: support.outside(tally.values, tally.columns),
            Signal.UNSEEN: support.unseen(tally.values, tally.columns),
            Signal.RECURRING: earlier.count(tally.keys) > 0,
        }
        for signal, chosen in marked.items():
            values[signal] = np.bincount(tally.columns, tally.counts * chosen, width)
        values[Signal.MISSING], values[Signal.SPIKE] = np.isnan(rows.values).sum(axis=0), 0
        np.maximum.at(values[Signal.SPIKE], tally.columns, support.spikes(tally, len(rows), self._worth[Signal.UNSEEN]))
        values[Signal.RELATION :, self._related] = self._relations.read(rows, optimism)
        if 0 < rows.guessed.mean() < _MOST_GUESSED:  # a guess in one column makes the others look wrong
            values[Signal.RELATION, self._related] = self._relations.read(rows.take(~rows.guessed))[0]
        return values


def _on_weekdays(past: Floats, weekdays: Ints, usual: Floats) -> Floats:
    """What is expected of each batch: the usual, or more if two earlier ones of its weekday had more."""
    expected = np.empty((len(weekdays), *usual.shape))
    for weekday in set(weekdays.tolist()):
        own = np.sort(past[weekdays[: len(past)] == weekday], axis=0)
        expected[weekdays == weekday] = np.fmax(usual, own[len(own) // 2]) if len(own) > 2 else usual
    return expected


def _median(values: Floats) -> Floats:
    """Along the first axis; `np.median` takes several times as long on so few values."""
    ordered = np.sort(values, axis=0)
    middle: Floats = (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
    return middle


def _same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
