"""Of all the series that one fault moves, picks the one that is its cause."""

from collections.abc import Callable

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.harm_series import Role
from monitor.detection.scan import Evidence, Finding
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Scene
from monitor.incidents.shifts import measure

_CONTENDER = 0.75  # of its limit: a series this near to an alarm may take the blame for another's
_LEVEL_SUSPECTED, _LEVEL_SHOWN = 1.0, 3.0
_MAX_ECHOES = 5
_MAX_VALUES = 5


def blame(
    scene: Scene, evidence: Evidence, finding: Finding, free: Flags, earliest: Callable[[Incident], int]
) -> Incident | None:
    """The incident behind today's alarm among the `free` series; None while it is too early to tell."""
    harm = scene.harm
    nearness = np.where(free, np.abs(finding.z) / scene.limits, 0.0)
    loudest = int(nearness.argmax())
    shape = finding.shape[loudest]
    explained = _explained(scene, evidence.effect[shape], evidence.error[shape])
    contenders = (nearness >= _CONTENDER) & (harm.role != Role.LEVEL)
    # A sum over all features takes the blame only from a clearly weaker single one.
    explained[harm.role == Role.SLOPE] /= 1.5
    culprit = int(np.where(contenders, explained, -1).argmax()) if contenders.any() else loudest

    levels = harm.where(Role.LEVEL)
    level = int(levels[np.abs(evidence.z[shape, levels]).argmax()])
    if harm.role[culprit] == Role.SLICE:
        level = int(levels[harm.output[culprit]])
    if culprit != level and free[level]:
        level_z, effect = max(abs(evidence.z[shape, level]), abs(finding.z[level]) - 1), evidence.effect[shape]
        accounted_for = _follows_from_level(scene, effect, culprit, level)
        if level_z >= _LEVEL_SHOWN and (
            accounted_for or _spared_shift(scene, effect, culprit, level) ** 2 > explained[culprit]
        ):
            culprit = level
        elif level_z >= _LEVEL_SUSPECTED and accounted_for:
            return None
    return _incident(scene, finding, culprit, nearness, earliest)


def _shares(scene: Scene) -> Floats:
    """Of the reference's rows, in each series' slices."""
    reached = np.append(0, np.cumsum(scene.inputs.shares))
    shares: Floats = np.clip(reached[scene.harm.stop] - reached[scene.harm.start], 0, 1)
    return shares


def _explained(scene: Scene, effect: Floats, error: Floats) -> Floats:
    """The variance of the rows' residuals that each series' change accounts for, less what noise would."""
    shares = _shares(scene)
    spread = np.where(scene.harm.role == Role.SLICE, shares * (1 - shares), 1.0)
    explained: Floats = spread * np.maximum(np.abs(effect) - error, 0) ** 2
    return explained


def _spared_shift(scene: Scene, effect: Floats, culprit: int, level: int) -> float:
    """How far even the rows that the culprit spares have moved, if that is no small part of its own shift."""
    if scene.harm.role[culprit] != Role.SLICE:
        return float(effect[level])
    share, contrast = _shares(scene)[culprit], effect[culprit]
    inside, outside = effect[level] + (1 - share) * contrast, effect[level] - share * contrast
    spared = float(min(abs(inside), abs(outside)))
    return spared if inside * outside > 0 and spared > abs(contrast) / 3 else 0.0


def _follows_from_level(scene: Scene, effect: Floats, culprit: int, level: int) -> bool:
    """Whether the same shift of every label would give this contrast: it counts for more where errors are small."""
    harm, calibration, leeway = scene.harm, scene.calibration, 0.5
    if harm.role[culprit] == Role.SLICE and not calibration.classifies:
        witness = scene.witness
        inside = witness.within(witness.reference, range(harm.start[culprit], harm.stop[culprit]))
        felt = 1 / np.interp(witness.reference_scores.margin[:, 0], calibration.knots, calibration.label_spreads)
        if inside.any() and not inside.all():
            pattern = (felt[inside].mean() - felt[~inside].mean()) / felt.mean()
            leeway += 2 * max(float(pattern * np.sign(effect[culprit] * effect[level])), 0.0)
    return bool(abs(effect[culprit]) <= leeway * abs(effect[level]))


def _incident(
    scene: Scene, finding: Finding, culprit: int, nearness: Floats, earliest: Callable[[Incident], int]
) -> Incident:
    harm, slicing = scene.harm, scene.slicing
    feature = int(harm.feature[culprit])
    found = Incident("model_wide", [], scene.today, scene.today, [(culprit, float(finding.effect[culprit]))])
    if feature >= 0:
        found.kind, found.features = "shift", [feature]
        loud = [int(harm.feature[each]) for each in np.argsort(-nearness) if nearness[each] >= 1]
        found.echoes = [other for other in dict.fromkeys(loud) if other not in (feature, -1)][:_MAX_ECHOES]
    if harm.role[culprit] == Role.SLICE:
        alike = (harm.role == Role.SLICE) & (harm.feature == feature) & (harm.stop == harm.start + 1)
        alike &= (nearness >= _CONTENDER) & (finding.effect / finding.effect[culprit] >= 0.5)
        found.slices = list(
            dict.fromkeys([*range(harm.start[culprit], harm.stop[culprit]), *harm.start[alike].tolist()])
        )
        if slicing.features[feature].kind != "bins":
            found.values = [slicing.labels[each] for each in found.slices[:_MAX_VALUES]]
    measure(scene, found, earliest(found))
    return found
