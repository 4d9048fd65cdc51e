"""Proposes pairs of values that may have traded places, and keeps the trials of them."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection import budget
from monitor.detection.dating import onset
from monitor.detection.harm_series import Role
from monitor.detection.scan import threshold
from monitor.incidents.incident import Incident
from monitor.incidents.likeness import Likeness
from monitor.incidents.scene import Scene
from monitor.incidents.swap_trial import SwapTrial, Verdict
from monitor.stats.sums import BySlice

LOOK_BACK = 28
LABELS_AGREE = 2.0  # once the inputs show a swap, this z from the labels confirms that it harms
_NAMING = 4.0  # evidence enough to call a page that is raised anyway a swap
_PROMISING_RESIDUALS = 5.0  # the two values' z together
_PROMISING_LIKENESS = 3.0  # a log-likelihood ratio
_MIN_REFERENCE_ROWS = 20


class SwapFinder:
    """Within a feature any two named values may be swapped, and so may any two flags."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.slicing = scene, scene.slicing
        self.trial = lru_cache(64)(lambda pair: SwapTrial(scene, self._likeness, pair))
        self._common = scene.whole.by_slice[BySlice.ROWS] >= _MIN_REFERENCE_ROWS
        on = scene.slicing.starts[[feature.is_flag for feature in scene.slicing.features]] + 1
        self._flags_on = on[self._common[on]]

    def best(
        self, suspects: Iterable[tuple[int, int]], earliest: int, taken: set[int], paged: set[int]
    ) -> Incident | None:
        """The best supported swap, if any is, for suspects given as (feature, first day on which it moved).

        Slices that are `taken` belong to a known swap. Those that are `paged` for anyway need less evidence.
        """
        scene = self.scene
        first = max(earliest, scene.today - LOOK_BACK + 1)
        pairs = {pair: None for feature, since in suspects for pair in self._pairs(feature, max(since, first))}
        passing = []
        for trial in (self.trial(pair) for pair in pairs if taken.isdisjoint(pair)):
            verdict = trial.judge(first)
            only_naming = verdict.harm >= LABELS_AGREE and not paged.isdisjoint(trial.pair)
            if verdict.evidence >= (_NAMING if only_naming else self._limit(trial)):
                passing.append((verdict, trial))
        if not passing:
            return None
        verdict, trial = max(passing, key=lambda each: each[0].evidence)
        started, _ = onset(trial.course(first), may_ramp=False)
        values = [] if len(trial.features) == 2 else [self.slicing.labels[each] for each in trial.pair]
        found = Incident(
            "swap", trial.features, started, scene.today, [], list(trial.pair), values, repair=trial.repair
        )
        self.weigh(found, verdict)
        return found

    def trial_of(self, incident: Incident) -> SwapTrial:
        trial: SwapTrial = self.trial((incident.slices[0], incident.slices[1]))
        return trial

    def stands_alone(self, incident: Incident) -> bool:
        """Whether the labels prove the swap without help from the rows' looks."""
        trial = self.trial_of(incident)
        verdict = trial.judge(incident.started)
        return verdict.two_sided and verdict.harm >= self._limit(trial)

    def weigh(self, incident: Incident, verdict: Verdict | None = None) -> None:
        """Set the loss that a swap adds, if the labels confirm it."""
        trial = self.trial_of(incident)
        first = max(incident.spell_started, self.scene.today - LOOK_BACK + 1)
        if (verdict or trial.judge(first)).harm >= LABELS_AGREE:
            incident.added_loss, incident.size = trial.implied_harm(first)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.scene)

    def _values(self, feature: int) -> Ints:
        values: Ints = self.slicing.starts[feature] + np.arange(self.slicing.features[feature].named_values)
        common: Ints = values[self._common[values]]
        return common

    def _limit(self, trial: SwapTrial) -> float:
        count = len(self._flags_on) if len(trial.features) == 2 else len(self._values(trial.features[0]))
        pairs = count if len(trial.features) == 2 else count * (count - 1) / 2
        share = budget.SWAPS / len(self.slicing.names) / max(pairs, 2)
        return float(threshold(np.array(2 * share * self.scene.policy.false_pages_per_year)))  # 2: one-sided

    def _pairs(self, feature: int, first: int) -> Iterator[tuple[int, int]]:
        values = self._values(feature)
        if len(values) >= 2:
            yield from self._likely(values, np.arange(len(values)), self.scene.slice_shap[values], first)
        own = np.flatnonzero(self.slicing.feature_of[self._flags_on] == feature)
        if len(own) and len(self._flags_on) >= 2:
            effects = self.scene.slice_shap[self._flags_on] - self.scene.slice_shap[self._flags_on - 1]
            yield from self._likely(self._flags_on, own, effects, first)

    def _likely(self, values: Ints, suspects: Ints, effects: Floats, first: int) -> Iterator[tuple[int, int]]:
        """The pair that best fits the rows' looks, and the pair that best fits the residuals, if any fits."""
        rows = self.scene.witness.rows(self.scene.days_since(first, judged=False, at_most=7))
        scores = self._residual_scores(values, first)
        # Rows marked with one value that truly have the other err by the gap between the two effects.
        direction = np.sign(effects[None, :] - effects[suspects, None])
        mine, theirs = direction * scores[suspects, None], -direction * scores[None, :]
        if len(self.scene.whole.residual) > 1:  # with many classes the direction is not one number
            mine, theirs = np.broadcast_arrays(np.abs(scores[suspects, None]), np.abs(scores[None, :]))
        by_residuals = np.where(np.minimum(mine, theirs) >= 1, mine + theirs - _PROMISING_RESIDUALS, 0)
        for fits in (self._likeness.swap_gains(rows, values, suspects) - _PROMISING_LIKENESS, by_residuals):
            fits[np.arange(len(suspects)), suspects] = 0
            one, other = np.unravel_index(fits.argmax(), fits.shape)
            if fits[one, other] > 0:
                low, high = sorted((int(values[suspects[one]]), int(values[other])))
                yield low, high

    def _residual_scores(self, values: Ints, first: int) -> Floats:
        """Each value's z since `first`, on the output where it is largest."""
        harm, window = self.scene.harm, self.scene.harm_window
        series = np.flatnonzero((harm.role == Role.SLICE) & (harm.stop == harm.start + 1))
        mass = window.precision[window.days >= first][:, series].sum(axis=0)
        z = window.mean(first)[series] * np.sqrt(mass)
        scores = np.zeros(len(self.slicing))
        order = np.argsort(np.abs(z))
        scores[harm.start[series][order]] = z[order]
        # Of a feature with two values only one has a series; the other is its mirror image.
        own = np.isin(np.arange(len(scores)), harm.start[series])
        mirrored = -np.add.reduceat(scores, self.slicing.starts)[self.slicing.feature_of]
        return np.where(own, scores, mirrored)[values]
