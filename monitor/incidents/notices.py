"""Changes that are worth knowing of and wake nobody. Needs no labels."""

import numpy as np
from scipy.special import bdtrc

from monitor.arrays import Flags
from monitor.detection.dating import onset
from monitor.detection.input_series import InputRole
from monitor.detection.scan import Finding
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Scene
from monitor.stats.sums import Total

_MOVED_ROWS = 0.1  # share of rows that must have changed slice
_MOVED_SPREAD = 0.25  # or how far a mean SHAP value must move, in standard deviations of the rows' values
_IMPORTANT = 0.1  # of the largest such spread; the SHAP values of lesser features are not worth a notice
_VOLUME_FACTOR = 1.5
_MISMATCHED = 0.01
_BY_CHANCE = 1e-4
MAX_FEATURES = 8
_CALM_DAYS = 3


def input_shift(scene: Scene, finding: Finding, alarming: Flags, earliest: int) -> Incident | None:
    """One notice for all the features whose values or SHAP values have clearly moved."""
    inputs, count = scene.inputs, len(scene.slicing)
    size = np.where(alarming, np.abs(finding.effect), 0.0)
    score = np.zeros(len(size))
    rises, falls = (
        np.add.reduceat((size * (sign * finding.effect > 0))[:count], scene.slicing.starts) for sign in (1, -1)
    )
    score[:count] = np.maximum(rises, falls)[scene.slicing.feature_of] / _MOVED_ROWS * alarming[:count]
    for role in (InputRole.SHAP, InputRole.EXPECTED):
        own = inputs.role == role
        spread = np.sqrt(inputs.units[own])
        score[own] = size[own] / np.maximum(spread, _IMPORTANT * spread.max(initial=0)) / _MOVED_SPREAD
    moved = [int(series) for series in np.argsort(-score, kind="stable") if score[series] >= 1]
    if not moved:
        return None
    features = list(dict.fromkeys(inputs.feature[moved].tolist()))[:MAX_FEATURES]
    lead = [(series, float(finding.effect[series])) for series in moved if inputs.feature[series] == features[0]]
    found = Incident("input_shift", features, scene.today, scene.today, lead)
    found.started, _ = onset(scene.course(found).since(earliest), may_ramp=True)
    return found


def volume(scene: Scene, finding: Finding, alarming: Flags, earliest: int) -> Incident | None:
    series = len(scene.inputs.role) - 1
    change = float(finding.effect[series])
    if not alarming[series] or abs(change) < np.log(_VOLUME_FACTOR):
        return None
    found = Incident("volume", [], scene.today, scene.today, [(series, change)], size=float(np.exp(change)))
    found.started, _ = onset(scene.course(found).since(earliest), may_ramp=True)
    return found


def prediction_mismatch(scene: Scene) -> Incident | None:
    share = _mismatched_share(scene, scene.today)
    # A steady trickle below the limit crosses it on some days by chance; `check` and the report tell of that.
    usual = min(scene.whole.total[Total.MISMATCHED] / scene.whole.rows, _MISMATCHED)
    today = scene.recent[scene.today]
    if share <= _MISMATCHED or bdtrc(today.total[Total.MISMATCHED] - 1, int(today.rows), usual) > _BY_CHANCE:
        return None
    return Incident("prediction_mismatch", [], scene.today, scene.today, [], size=share)


def predictions_match_since(scene: Scene, incident: Incident) -> int | None:
    days = scene.days_since(incident.spell_started, judged=False, at_most=_CALM_DAYS)
    return days[0] if all(_mismatched_share(scene, day) <= _MISMATCHED for day in days) else None


def _mismatched_share(scene: Scene, day: int) -> float:
    return float(scene.recent[day].total[Total.MISMATCHED] / scene.recent[day].rows)
