"""What is wrong with a reference, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from monitor.arrays import Floats
from monitor.detection.readings import Readings
from monitor.detection.residual_series import ResidualSeries
from monitor.stats.calibration import Calibration
from monitor.stats.means import whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import BySlice, Sums, Total
from monitor.wording import number

MIN_DAYS = 28
MIN_LABELLED_ROWS = 1000
FIRST_WEEK = 7
_CHANGE = 10.0  # standard errors between the two parts of a reference; a season's ordinary turns reach 6 to 9
_MATTERS = 1.1  # the typical day's loss in one part over that in the other
_SHORTEST_PART = 5  # readings of a series, so that a holiday is no change
_TRAINED_ON = 1.2  # the first days' loss over that of the reference's worst week


def reference_warnings(
    slicing: Slicing, calibration: Calibration, reference: Mapping[date, Sums], later: Mapping[date, Sums]
) -> list[str]:
    """`later` are labelled days after the reference, in order."""
    if calibration.assumed_loss:
        return list(_too_short([day.rows for day in reference.values()], ""))
    series = ResidualSeries(slicing, list(reference.values()), np.array(calibration.skews))
    adjoins = later and (min(later) - max(reference)).days <= FIRST_WEEK
    first_week = list(later.values())[:FIRST_WEEK] if adjoins else []
    return [
        *_too_short([day.labelled for day in reference.values()], " with labels"),
        *_holds_a_change(series, reference),
        *_looks_trained_on(*(_mean_losses(days, slicing) for days in (list(reference.values()), first_week))),
    ]


def _too_short(counts: Sequence[int], kind: str) -> Iterator[str]:
    days, rows = np.count_nonzero(counts), sum(counts)
    if days < MIN_DAYS or rows < MIN_LABELLED_ROWS:
        yield (
            f"The reference is too short ({days} days{kind}, {rows:,} rows), so pages will be late and less "
            f"sure; give it at least {MIN_DAYS} days and {MIN_LABELLED_ROWS:,} rows."
        )


def _holds_a_change(series: ResidualSeries, reference: Mapping[date, Sums]) -> Iterator[str]:
    """Only a lasting step that moves the loss. Most real references hold lesser ones, which the tests bear."""
    reference = {
        day: sums for day, sums in reference.items() if whole_day(sums.by_slice[BySlice.WEIGHT], series.slicing)
    }
    if len(reference) < 3 * _SHORTEST_PART:
        return
    slicing = series.slicing
    sizes = np.array([[day.rows] for day in reference.values()])
    nulls = np.array([day.by_slice[BySlice.ROWS, slicing.missing] for day in reference.values()]) / sizes
    usual = (np.sum(nulls * sizes, axis=0) + 1) / (sizes.sum() + 2)
    panels = [
        Readings.stack([series.read(day) for day in reference.values()]),
        Readings(nulls, usual * (1 - usual) / sizes, np.broadcast_to(1 / sizes, nulls.shape), np.ones(1)),
    ]
    z = np.hstack([_split_scores(readings) for readings in panels])
    losses = _mean_losses(list(reference.values()), slicing)
    cuts = range(_SHORTEST_PART, _SHORTEST_PART + len(z))
    before, after = np.array([(np.median(losses[:cut]), np.median(losses[cut:])) for cut in cuts]).T
    z[np.maximum(before, after) <= _MATTERS * np.minimum(before, after)] = 0
    split, at = np.unravel_index(z.argmax(), z.shape)
    if z[split, at] >= _CHANGE:
        feature = np.concatenate([series.feature, np.arange(len(slicing.names))])[at]
        what = f"in {slicing.names[feature]}" if feature >= 0 else "of the whole model's errors"
        rows = series.rows_of(int(at)) if at < len(series.feature) else None
        where = f" (in the errors where {rows})" if rows else " (in its nulls)" * int(at >= len(series.feature))
        yield (
            f"The reference holds a change {what} around {list(reference)[cuts[split]]}{where}: a day's loss was "
            f"{number(before[split])} before and {number(after[split])} after. If that was a fault, list its days "
            "under `exclude` or move the reference, and the tests will be sharper."
        )


def _split_scores(readings: Readings) -> Floats:
    """|z| between the days before and after each split: (splits, series)."""
    known, values = readings.known, np.nan_to_num(readings.value)
    # Day-to-day differences measure the noise without being fooled by the change itself.
    pairs = known[1:] & known[:-1]
    wobble = (pairs * np.diff(values, axis=0) ** 2).sum(axis=0) / np.maximum(2 * pairs.sum(axis=0), 1)
    sampling = np.where(known, readings.variance + readings.jump**2, 0.0)
    beyond_sampling = np.maximum(wobble - sampling.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    precision = 1 / np.where(known, sampling + beyond_sampling, np.inf)
    mass, score = np.cumsum(precision, axis=0), np.cumsum(precision * values, axis=0)
    inner = slice(_SHORTEST_PART - 1, -_SHORTEST_PART)
    before, after = np.maximum(mass[inner], 1e-100), np.maximum(mass[-1] - mass[inner], 1e-100)
    gap = (score[-1] - score[inner]) / after - score[inner] / before
    readings_before = np.cumsum(known, axis=0)[inner]
    lasts = np.minimum(readings_before, known.sum(axis=0) - readings_before) >= _SHORTEST_PART
    lasts &= np.minimum(before, after) > 1e-9 * mass[-1]
    z: Floats = np.where(lasts, np.abs(gap) / np.sqrt(1 / before + 1 / after), 0)
    return z


def _mean_losses(days: Sequence[Sums], slicing: Slicing) -> Floats:
    weights = [whole_day(day.by_slice[BySlice.WEIGHT], slicing) for day in days]
    return np.array([day.total[Total.LOSS] / weight for day, weight in zip(days, weights, strict=True) if weight])


def _looks_trained_on(usual: Floats, after: Floats) -> Iterator[str]:
    """A model does better on rows that it has seen, so its loss jumps on the very day that the reference ends.

    A season raises it too, but has begun to before, and its days differ as much among themselves.
    """
    if len(after) < FIRST_WEEK or len(usual) < FIRST_WEEK:
        return
    weeks = np.median(np.lib.stride_tricks.sliding_window_view(usual, FIRST_WEEK), axis=1)
    typical, level = float(np.median(usual)), float(np.median(after))
    if level >= _TRAINED_ON * weeks.max() and after.min() > max(typical, weeks[-1]) and after[0] > usual[-3:].max():
        yield (
            f"The reference looks like training data: the loss is {level:.3g} from the day after it, "
            f"against {typical:.3g} within it; choose days that the model was not trained on."
        )
