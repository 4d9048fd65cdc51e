"""What is wrong with a reference, in sentences."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from monitor.arrays import Floats
from monitor.detection.harm_series import Role
from monitor.detection.readings import Readings
from monitor.incidents.scene import Scene
from monitor.stats.sums import Sums

MIN_DAYS = 28
MIN_LABELLED_ROWS = 1000
FIRST_WEEK = 7
_CHANGE = 6.0  # standard errors between the two parts of a reference
_SHORTEST_PART = 5
_TRAINED_ON = 1.2  # the first days' loss over the reference's


def reference_warnings(scene: Scene, first_days: Sequence[Sums] = ()) -> list[str]:
    """`first_days` are the labelled days just after the reference."""
    return [*_too_short(scene), *_holds_a_change(scene), *_looks_trained_on(scene, first_days)]


def _too_short(scene: Scene) -> Iterator[str]:
    days, rows = sum(day.labelled > 0 for day in scene.reference), scene.whole.labelled
    if days < MIN_DAYS or rows < MIN_LABELLED_ROWS:
        yield (
            f"The reference is too short ({days} days with labels, {rows:,} rows), so pages will be late and less "
            f"sure; give it at least {MIN_DAYS} days and {MIN_LABELLED_ROWS:,} rows."
        )


def _holds_a_change(scene: Scene) -> Iterator[str]:
    if len(scene.reference) < 3 * _SHORTEST_PART:
        return
    harm, slicing = scene.harm, scene.slicing
    tested = np.flatnonzero(harm.role != Role.SHAP_LOSS)
    odd = np.concatenate([slicing.missing, slicing.unseen])
    panels = [
        Readings.stack([harm.read(day) for day in scene.reference]).of(tested),
        Readings.stack([scene.inputs.read(day) for day in scene.reference]).of(odd),
    ]
    z = np.hstack([_split_scores(readings) for readings in panels])
    split, series = np.unravel_index(z.argmax(), z.shape)
    if z[split, series] >= _CHANGE:
        feature = np.concatenate([harm.feature[tested], slicing.feature_of[odd]])[series]
        what = f"in {slicing.names[feature]}" if feature >= 0 else "of the whole model's errors"
        day = date.fromordinal(int(scene.reference_days[split + _SHORTEST_PART]))
        yield (
            f"The reference itself holds a change {what} around {day}, which dulls the tests; "
            "move the reference, or list the bad days under `exclude`."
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
    z: Floats = np.where(np.minimum(before, after) > 1e-9 * mass[-1], np.abs(gap) / np.sqrt(1 / before + 1 / after), 0)
    return z


def _looks_trained_on(scene: Scene, first_days: Sequence[Sums]) -> Iterator[str]:
    """A model does better on rows that it has seen, so its loss jumps on the very day that the reference ends."""
    if len(first_days) < FIRST_WEEK:
        return
    usual = np.array([scene.mean_loss(day) for day in scene.reference if day.labelled])
    after = np.array([scene.mean_loss(day) for day in first_days[:FIRST_WEEK]])
    typical, noise = np.median(usual), 1.5 * np.median(np.abs(usual - np.median(usual)))
    rise = np.median(after) - typical
    if np.median(after) >= _TRAINED_ON * typical and rise > 1.5 * noise and after.min() > typical:
        yield (
            f"The reference looks like training data: the loss is {np.median(after):.3g} from the day after it, "
            f"against {typical:.3g} within it; choose days that the model was not trained on."
        )
