"""The life cycle: how findings become incidents, and how those are paged, joined, resolved and reopened."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Ints
from monitor.detection.window import DAYS
from monitor.incidents.incident import BREAKS, SEEN_WITHOUT_LABELS, SHIFTS, Incident, Kind

RELAPSE_DAYS = 14  # a fault that is back this soon is the same incident
SAME_ONSET = 1  # days between the onsets of two breaks with one cause
NEAR_ONSET = 3
_BESIDE_OPEN_PAGES = 0.05  # of their added loss; echoes are never known exactly, so less may be their doing


class Ledger:
    """All incidents that this run has held, in the order in which they were noticed."""

    def __init__(self, incidents: list[Incident], min_added_loss: float) -> None:
        self.incidents, self._min_added_loss = incidents, min_added_loss

    def current(self, today: int) -> list[Incident]:
        """Those that can still bear on a day."""
        return [each for each in self.incidents if each.resolved is None or each.resolved > today - DAYS]

    def pages(self, today: int) -> list[Incident]:
        return [each for each in self.current(today) if each.is_page]

    def open(self, *kinds: Kind) -> list[Incident]:
        return [each for each in self.incidents if each.is_open and (not kinds or each.kind in kinds)]

    def broken_features(self) -> set[int]:
        return {feature for each in self.open(*BREAKS) for feature in each.features}

    def ends_by_feature(self, count: int) -> Ints:
        """For each feature the day after its last resolved incident; a new one cannot have begun before."""
        ends = np.zeros(count, dtype=int)
        for each in self.incidents:
            if each.recovered:
                ends[each.features] = np.maximum(ends[each.features], each.recovered)
        return ends

    def earliest(self, incident: Incident) -> int:
        """A shift cannot have begun before the last page on its feature ended; a model-wide one, before any did."""
        alike = (p for p in self.incidents if p.is_page and incident.features[:1] in (p.features[:1], []))
        return max((page.recovered or 0 for page in alike if (page.resolved or 0) <= incident.noticed), default=0)

    def matters(self, incident: Incident) -> bool:
        least = self._min_added_loss
        if incident.kind not in BREAKS:
            known = sum(each.added_loss or 0 for each in self.open() if each.is_page and each is not incident)
            least = max(least, _BESIDE_OPEN_PAGES * known)
        if incident.kind in SHIFTS:
            breaks = [each for each in self.open(*BREAKS) if each.is_page]
            if incident.kind == "model_wide" and any(_began_together(each, incident) for each in breaks):
                return False
            # The grosser a broken input, the further its rows are from anything that the reference has measured.
            broken = sum(each.added_loss or 0 for each in breaks)
            least = max(least, min(broken / 4, 0.5) * broken)
        return incident.added_loss is not None and incident.added_loss >= least

    def page_if_it_matters(self, incident: Incident, today: int) -> bool:
        """Returns whether it has just become a page."""
        if incident.is_page or not self.matters(incident):
            return False
        incident.paged = today
        return True

    def undisturbed(self, days: Ints) -> Flags:
        """The days that no resolved change of the inputs covers."""
        kept = np.ones(len(days), dtype=bool)
        for each in self.incidents:
            if each.recovered and each.kind in (*SEEN_WITHOUT_LABELS, "swap"):
                kept &= (days < each.started) | (days >= each.recovered)
        return kept

    def enter(self, found: Incident) -> Incident:
        """File a finding under the incident that it belongs to, or as a new one, and return that incident."""
        for known in reversed(self.incidents):
            if known.resolved and _is_relapse(known, found):
                return self._replace(known, found, started=known.started, relapsed=found.started)
            if (
                known.is_open
                and known.kind == "new_category"
                and found.kind in BREAKS
                and known.features == found.features
            ):
                return self._replace(known, found)
            if known.is_open and _has_same_cause(known, found):
                return _join(known, found)
        for known in sorted(self.open("input_shift", *SHIFTS), key=lambda each: not each.is_page):
            if _is_explained_by(known, found):
                return self._replace(known, found)
        self.incidents.append(found)
        return found

    def _replace(self, known: Incident, found: Incident, **kept: int) -> Incident:
        """The incident keeps its identity, its page and its first feature, and takes the newer diagnosis."""
        features = sorted(found.features, key=lambda feature: [feature] != known.features[:1])
        added = known.added_loss if found.added_loss is None else found.added_loss
        vars(known).update(
            vars(replace(found, features=features, noticed=known.noticed, paged=known.paged, added_loss=added)), **kept
        )
        return known


def _is_relapse(known: Incident, found: Incident) -> bool:
    gradual = {"shift", "drift"}
    alike = known.kind == found.kind or {known.kind, found.kind} <= gradual
    recent = known.resolved is not None and found.started - known.resolved <= RELAPSE_DAYS
    return alike and recent and found.features[:1] in (known.features[:1], *([f] for f in known.features))


def _began_together(known: Incident, found: Incident) -> bool:
    return abs(known.started - found.started) <= NEAR_ONSET


def _has_same_cause(known: Incident, found: Incident) -> bool:
    """Inputs that break on one day have lost one source."""
    return known.kind in BREAKS and found.kind in BREAKS and abs(known.spell_started - found.started) <= SAME_ONSET


def _join(known: Incident, found: Incident) -> Incident:
    known.features = list(dict.fromkeys(known.features + found.features))
    known.slices = known.slices + found.slices if known.slices and found.slices else []
    if known.repair and found.repair and known.repair == replace(found.repair, columns=known.repair.columns):
        known.repair = replace(known.repair, columns=known.repair.columns + found.repair.columns)
    return known


def _is_explained_by(known: Incident, found: Incident) -> bool:
    """Whether a vaguer incident was the first sign of what is found now."""
    if known.kind == "model_wide" and found.kind in BREAKS:
        return (found.repaired_share or 0) > 0.5 and _began_together(known, found)
    if known.kind == "model_wide" or found.kind == "model_wide":
        return known.kind == found.kind and not known.is_page
    if found.kind == "input_shift" or known.features[0] not in found.features:
        return False
    if known.kind != "input_shift" and not known.is_page:
        return True
    sharper = found.kind in (*BREAKS, "swap")
    return sharper and (_began_together(known, found) or bool({*known.slices} & {*found.slices}))
