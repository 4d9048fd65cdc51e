"""How much a known fault may move series that are not its own."""

from functools import lru_cache

import numpy as np
from scipy.optimize import isotonic_regression

from monitor.arrays import Floats
from monitor.detection.harm_series import Role
from monitor.detection.scan import Echo
from monitor.incidents.incident import BREAKS, Incident
from monitor.incidents.scene import Scene

_SAFETY = 2.0  # the prior's width, in multiples of the expected echo
_UNBOUNDED = 1e4
_UNEVEN = 0.25  # the share of a shift that may differ between its rows


class Echoes:
    """A fault shows in another slice as far as the two share rows."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._overlap = lru_cache(32)(self._overlap_with)

    def of(self, incident: Incident) -> list[Echo]:
        scene, harm = self.scene, self.scene.harm
        even = incident.kind in ("shift", "drift", "model_wide")
        days = scene.harm_window.days
        profile = ((days >= incident.started) & (days < (incident.recovered or scene.today + 1))).astype(float)
        size = 2 * np.sqrt(harm.row_variance) if incident.kind in BREAKS else abs(incident.size)
        profiles = [profile]
        if incident.kind in ("drift", "model_wide"):
            rising, size = self._as_observed(incident, profile)
            profiles.append(rising)
        inside, outside, share = self._overlap(tuple(incident.slices))
        reach = np.abs(inside - outside) + _UNEVEN * inside if even else inside + outside
        reach[harm.role == Role.LEVEL] = share
        reach[np.isin(harm.role, (Role.MISLEADING, Role.SLOPE))] = np.sqrt(share)
        # Part of a fault is mistaken for weather, and so taken out of series that it never touched.
        sizes = _SAFETY * size * reach + np.minimum(scene.weather.spread, _UNEVEN * size)
        losses = np.isin(harm.role, (Role.SHAP_LOSS, Role.LOSS))
        sizes[losses] = (_SAFETY * size * np.sqrt(share * harm.units / harm.row_variance))[losses]
        if incident.kind in BREAKS:  # residuals are clipped, but a broken input's SHAP values have no bound
            sizes[harm.role != Role.SLICE] *= _UNBOUNDED
        return [Echo(each, sizes) for each in profiles]

    def _as_observed(self, incident: Incident, span: Floats) -> tuple[Floats, float]:
        """The fault's own rise over time, scaled to end at 1, and its size at that end."""
        course = self.scene.course(incident)
        known = (course.precision > 0) & (span > 0)
        if not known.any():
            return span, abs(incident.size)
        rising = isotonic_regression(course.strength[known], weights=course.precision[known]).x
        # The last few days alone would make a spike.
        top = max(float(np.mean(rising[-7:])), 0.1)
        profile = np.zeros_like(span)
        profile[known] = np.clip(rising / top, 0, 1)
        return profile, top * abs(incident.signature[0][1])

    def _overlap_with(self, slices: tuple[int, ...]) -> tuple[Floats, Floats, float]:
        """The share of the fault's rows inside and outside each series' slices, and among all rows."""
        harm, reference = self.scene.harm, self.scene.witness.reference
        struck = self.scene.witness.within(reference, slices)
        if struck.sum() < 10 or self._strikes_at_random(slices):
            return np.ones(len(harm.role)), np.ones(len(harm.role)), 1.0
        counts = [
            np.bincount(codes.ravel(), minlength=len(self.scene.slicing))
            for codes in (reference.codes[struck], reference.codes)
        ]
        hit, held = (
            np.append(0, np.cumsum(each))[harm.stop] - np.append(0, np.cumsum(each))[harm.start] for each in counts
        )
        inside, outside = hit / np.maximum(held, 1), (struck.sum() - hit) / np.maximum(len(struck) - held, 1)
        return inside, outside, float(struck.mean())

    def _strikes_at_random(self, slices: tuple[int, ...]) -> bool:
        """The reference cannot say which rows will lose their value."""
        slicing = self.scene.slicing
        return bool(np.isin(slices, [slicing.missing, slicing.unseen]).any())
