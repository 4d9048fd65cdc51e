"""Whether a broken input harms the model."""

from collections.abc import Sequence

import numpy as np

from monitor.detection.harm_series import Role
from monitor.detection.scan import Echo, Shapes, scan
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Scene

CONFIRMATION_DAYS = 28  # later, a rise in loss is no longer likely to be this break's doing
_CONFIRMED = 3.5  # lower than an alarm's limit: the feature and the day are given
_SECONDED = 3.0


def weigh_break(scene: Scene, incident: Incident, echoes: Sequence[Echo]) -> bool:
    """Set the loss that a break adds, and say whether it is beyond doubt.

    Lost information leaves a model calibrated, so here, and only here, a rise in raw SHAP loss counts.
    """
    harm = scene.harm
    own = harm.where(Role.SHAP_LOSS, incident.features)
    if not len(own):  # the model does not use the feature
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
    added = float(effect[roles == Role.SHAP_LOSS].sum())
    if added <= 0 and z[roles == Role.MISLEADING].max() < _CONFIRMED:
        return False
    confirmed = z[np.isin(roles, (Role.SHAP_LOSS, Role.MISLEADING))].max() >= _CONFIRMED
    if incident.kind != "missing":
        # A closed ward or a new product also moves a feature's SHAP loss, with the model as right as before.
        confirmed &= z[roles != Role.SHAP_LOSS].max() >= _SECONDED
    if confirmed or incident.is_page:
        # The total is the plainer measure, once it is sure; the feature's own share is the steadier.
        total_is_sure = z[-1] >= _SECONDED
        incident.added_loss = max(float(effect[-1]) if total_is_sure else added, 0.0) / scene.reference_loss
    return bool(confirmed)
