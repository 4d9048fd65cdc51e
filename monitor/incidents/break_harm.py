"""Whether a broken input harms the model."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Ints
from monitor.detection.harm_series import Role
from monitor.detection.scan import Echo, Shapes, scan
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Scene
from monitor.stats.sums import ByFeature

CONFIRMATION_DAYS = 28  # later, a rise in loss is no longer likely to be this break's doing
_CONFIRMED = 3.5  # lower than an alarm's limit: the feature and the day are given
_SECONDED = 3.0
_NEGLIGIBLE = 0.002  # of all features' squared SHAP values


def weigh_break(scene: Scene, incident: Incident, echoes: Sequence[Echo]) -> bool:
    """Set the loss that a break adds, and say whether it is beyond doubt.

    Lost information leaves a model calibrated, so here, and only here, a rise in raw SHAP loss counts.
    """
    harm = scene.harm
    own = harm.where(Role.SHAP_LOSS, incident.features)
    days = scene.days_since(incident.spell_started, judged=True)
    if not len(own) or not days:  # the model does not use the feature, or there are no labels yet
        return False
    if scene.course(incident).lately(1) < 0.25:  # nobody is woken for what has stopped
        return False
    series = np.concatenate(
        [own, harm.where(Role.MISLEADING, incident.features), harm.where(Role.LEVEL), harm.where(Role.LOSS)]
    )
    found = scan(
        scene.harm_window.of(series),
        Shapes.of([scene.today - incident.spell_started + 1]),
        [Echo(echo.profile, echo.size[series]) for echo in echoes],
    )
    roles, z, effect = harm.role[series], found.z[0], found.effect[0]
    z = np.where(roles == Role.LEVEL, np.abs(z), z)
    added, error = float(effect[: len(own)].sum()), float(np.linalg.norm(found.error[0, : len(own)]))
    confirmed = bool(z[np.isin(roles, (Role.SHAP_LOSS, Role.MISLEADING))].max() >= _CONFIRMED)
    if not _is_lost(scene, incident):
        # A closed ward or a new product also moves a feature's SHAP loss, with the model as right as before.
        confirmed &= bool(incident.repaired_share or z[roles != Role.SHAP_LOSS].max() >= _SECONDED)
    elif not confirmed and len(days) > 1:
        # The reference has measured what the lost values were worth; the days since need only not deny it.
        worth = _worth(scene, own) * incident.size
        if worth > 0 and added + 2 * error >= worth:
            added, confirmed = worth, True
    if confirmed or incident.is_page:
        if z[-1] >= _SECONDED:  # the total is the plainer measure, once it is sure
            added = float(effect[-1]) + _beyond_cap(scene, days)
        elif confirmed:
            misled = scene.added_by_shift(np.maximum(effect[roles == Role.MISLEADING], 0) ** 2, harm.row_variance)
            added = max(added, float(misled.max()) * scene.reference_loss)
        incident.added_loss = max(added, 0.0) / scene.reference_loss
    return confirmed


def could_harm(scene: Scene, incident: Incident) -> bool:
    """Whether the model leans on the broken features at all."""
    power = scene.whole.by_feature[ByFeature.SHAP_SQUARED]
    return bool(power[incident.features].sum() > _NEGLIGIBLE * power.sum())


def _is_lost(scene: Scene, incident: Incident) -> bool:
    """Whether no change of customers could explain the break."""
    if incident.kind != "stuck":
        return incident.kind == "missing"
    if scene.slicing.features[incident.features[0]].kind == "bins":
        return True
    # Had only the customers with a minority's value stayed, the traffic would have shrunk to match.
    usual = scene.inputs.shares[incident.signature[0][0]]
    return bool(usual < 0.5 and scene.input_window.mean(incident.spell_started)[-1] > np.log(max(usual, 0.05)) / 2)


def _worth(scene: Scene, own: Ints) -> float:
    """The loss that features save on the reference, or 0 if that is in doubt."""
    normal = scene.harm_window.normal.of(own)
    saved = -float(normal.by_weekday.mean(axis=0).sum())
    return saved if saved >= _CONFIRMED * np.sqrt(normal.mean_variance.sum()) else 0.0


def _beyond_cap(scene: Scene, days: list[int]) -> float:
    """The added loss that the cap hides, leaving out days with an absurd label."""
    hidden = np.array([scene.mean_loss(scene.recent[day]) - scene.mean_loss(scene.recent[day], True) for day in days])
    plausible = hidden <= 100 * max(scene.reference_loss, float(np.quantile(hidden, 0.5, method="lower")))
    usual = scene.reference_loss - scene.mean_loss(scene.whole, capped=True)
    return max(float(hidden[plausible].mean()) - usual, 0.0)
