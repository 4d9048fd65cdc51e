"""Dates and weighs a shift of the residuals."""

import numpy as np

from monitor.detection.dating import onset
from monitor.detection.harm_series import Role
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Scene
from monitor.stats.means import ratio
from monitor.stats.sums import BySlice


def measure(scene: Scene, incident: Incident, earliest: int) -> None:
    """Date a shift, tell a sudden one from a gradual one, and weigh it as it stands today."""
    course = scene.course(incident).since(earliest)
    if incident.relapsed is None:
        incident.started, gradual = onset(course, may_ramp=True)
        if incident.kind != "model_wide":
            incident.kind = "drift" if gradual else "shift"
    else:
        gradual = incident.kind == "drift"
    days = scene.harm_window.days
    profile = np.maximum(days - incident.spell_started + 1, 0.0)
    profile = profile / profile[-1] if gradual else np.minimum(profile, 1)
    strength = (profile * course.precision) @ course.strength / max(profile**2 @ course.precision, 1e-300)
    series, deviation = incident.signature[0]
    incident.size = float(strength * deviation)
    incident.added_loss = _added_loss(scene, incident, series)


def _added_loss(scene: Scene, incident: Incident, series: int) -> float:
    harm, whole = scene.harm, scene.whole
    if harm.role[series] not in (Role.SLICE, Role.LEVEL):
        return float(scene.added_by_shift(np.array(incident.size**2), harm.row_variance))
    own = incident.slices or scene.slicing.of_feature(0).tolist()
    channels = [BySlice.WEIGHT, BySlice.WEIGHT_SQUARED, BySlice.CAPPED_LOSS, BySlice.RESIDUAL_SQUARED]
    weight, squared, loss, squares = whole.by_slice[channels][:, own].sum(axis=1)
    variance = whole.residual_variance[harm.output[series], own].sum() / squared
    # A slice that the model had wrong, and now has right, has not been harmed.
    bias = whole.residual[harm.output[series], own].sum() / weight
    squared_shift = max((bias + incident.size) ** 2 - bias**2, 0.0)
    added = float(scene.added_by_shift(np.array(squared_shift), variance))
    observed = 0.0
    if days := scene.days_since(incident.spell_started, judged=True, at_most=14):
        now = ratio(*scene.sums_of(days).by_slice[[BySlice.CAPPED_LOSS, BySlice.WEIGHT]][:, own].sum(axis=1))
        observed = float(np.nan_to_num(now - loss / weight)) / scene.reference_loss
    if scene.calibration.classifies:
        # More of a rare class costs log loss even where the model is only a little off.
        added = max(added, observed) if squared_shift else 0.0
    else:
        # The residuals' shift costs most if it grows with the errors' spread, and least if it is the same for all.
        spreads = np.array(scene.calibration.label_spreads)
        most = added * float(ratio(loss, squares)) / scene.reference_loss
        added = float(np.clip(observed, most / (np.mean(1 / spreads) ** 2 * np.mean(spreads**2)), most))
    share = scene.share_of(incident.slices)
    # A contrast cannot tell which side moved; take the smaller.
    return added * (min(share, 1 - share) if incident.slices else 1.0)
