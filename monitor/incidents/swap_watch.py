"""When to look for a swap, and what becomes of one that is found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Ints
from monitor.detection.dating import Course, onset
from monitor.detection.scan import ALL_SHAPES, Finding, threshold
from monitor.incidents.incident import BREAKS, Incident
from monitor.incidents.ledger import Ledger
from monitor.incidents.repairs import describe_rows
from monitor.incidents.scene import RECENT_DAYS, Scene
from monitor.incidents.swaps import SwapFinder

_SEARCHES_PER_YEAR = 25.0  # on healthy days; a search reads rows
_FRESH_DAYS = 21
_SUSPECTS = 3


class Suspect(NamedTuple):
    """A feature that has lately moved."""

    z: float
    feature: int
    since: int


class SwapWatch:
    """Any series of a feature may raise a suspicion; only the rows can confirm it."""

    def __init__(self, scene: Scene, ledger: Ledger) -> None:
        self.scene, self.ledger, self._finder = scene, ledger, SwapFinder(scene)
        self.limit = float(threshold(np.array(_SEARCHES_PER_YEAR / (len(scene.inputs.role) + len(scene.harm.role)))))

    def suspects(self, finding: Finding, features: Ints, free: Flags) -> list[Suspect]:
        lengths, size = ALL_SHAPES.lengths[finding.shape], np.abs(finding.z)
        moved = np.flatnonzero(free & (features >= 0) & (size >= self.limit) & (lengths <= _FRESH_DAYS))
        return [Suspect(float(size[s]), int(features[s]), self.scene.today - int(lengths[s]) + 1) for s in moved]

    def look(self, suspects: list[Suspect], paged: Sequence[Incident] = ()) -> Incident | None:
        """`paged` are shifts that page in any case, and that may turn out to be one side of a swap."""
        scene, ledger, broken = self.scene, self.ledger, self.ledger.broken_features()
        first_days: dict[int, int] = {}
        for _, feature, since in sorted(suspects + [Suspect(np.inf, p.features[0], p.started) for p in paged])[::-1]:
            if feature not in broken and scene.slicing.features[feature].named_values and len(first_days) < _SUSPECTS:
                first_days.setdefault(feature, since)
        # Days on which another fault came or went cannot show a swap cleanly.
        upsets = [each.recovered or 0 for each in ledger.pages(scene.today) if each.kind in (*BREAKS, "swap")]
        taken = {each for known in ledger.open("swap") for each in known.slices}
        theirs = {int(each) for page in paged for each in page.slices or scene.slicing.of_feature(page.features[0])}
        found = self._finder.best(first_days.items(), max(upsets, default=0), taken, theirs)
        # A broken or swapped feature also changes what the rows of its neighbours look like.
        disturbed = any(each.is_page for each in ledger.open(*BREAKS, "swap"))
        if found is None or (disturbed and not self._finder.stands_alone(found)):
            return None
        incident = ledger.enter(found)
        ledger.page_if_it_matters(incident, scene.today)
        describe_rows(scene, incident)
        return incident

    def confirm(self, notice: Incident) -> None:
        self._finder.weigh(notice)
        if self.ledger.page_if_it_matters(notice, self.scene.today):
            describe_rows(self.scene, notice)

    def course(self, incident: Incident, earliest: int) -> Course:
        return self._finder.trial_of(incident).course(max(earliest, self.scene.today - RECENT_DAYS + 1))

    def redate(self, incident: Incident) -> None:
        if incident.relapsed is None and incident.started > self.scene.today - RECENT_DAYS + 1:
            course = self.course(incident, self.ledger.earliest(incident))
            incident.started = min(onset(course, may_ramp=False)[0], incident.noticed)
