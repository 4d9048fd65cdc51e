"""The part of a day's watch that needs labels, and that alone can page."""

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.harm_series import Role
from monitor.detection.normal import OUTLIER
from monitor.detection.scan import Echo, scan
from monitor.incidents.blame import blame
from monitor.incidents.break_harm import CONFIRMATION_DAYS, could_harm, weigh_break
from monitor.incidents.echoes import Echoes
from monitor.incidents.incident import BREAKS, SHIFTS, Incident
from monitor.incidents.ledger import NEAR_ONSET, Ledger
from monitor.incidents.repairs import describe_rows
from monitor.incidents.scene import Scene
from monitor.incidents.shifts import measure
from monitor.incidents.swap_watch import Suspect, SwapWatch
from monitor.incidents.swaps import LOOK_BACK

_STORM_DAYS = 3  # so many days, however wild, do not reach the limit
_REFINING_DAYS = 60  # for this long a shift's onset, kind and size follow new evidence
_RETRIALS = (1, 3, 7, 14)  # an incident's ages at which its repair is tried again, with more rows


class HarmWatch:
    """Weighs the open incidents anew, then looks for a change that none of them explains."""

    def __init__(self, scene: Scene, ledger: Ledger, swaps: SwapWatch) -> None:
        self.scene, self.ledger, self._swaps, self._echoes = scene, ledger, swaps, Echoes(scene)
        self._bounds = np.minimum(OUTLIER, scene.limits / np.sqrt(_STORM_DAYS + 0.25))

    def reweigh(self) -> None:
        scene = self.scene
        for incident in self.ledger.open():
            age = scene.today - max(incident.paged or 0, incident.noticed, incident.spell_started)
            if incident.kind in BREAKS and (incident.is_page or age <= CONFIRMATION_DAYS):
                self._reweigh_break(incident)
            elif incident.kind == "swap" and not incident.is_page:
                self._swaps.confirm(incident)
            elif incident.kind in SHIFTS and age <= _REFINING_DAYS and scene.course(incident).lately(4) > 0.5:
                measure(scene, incident, self.ledger.earliest(incident))
            if (incident.is_page or incident.repair) and age in _RETRIALS:
                if incident.kind == "swap":
                    self._swaps.redate(incident)
                describe_rows(scene, incident)

    def look(self, suspects: list[Suspect]) -> Floats:
        """Returns how near each feature is to a page; 1 is there."""
        scene, ledger, harm = self.scene, self.ledger, self.scene.harm
        evidence = scan(scene.harm_window, echoes=self._echoes_but(None), bound=self._bounds)
        free, nearness = self._free_series(), np.abs(evidence.z).max(axis=0) / scene.limits
        found = None
        if (nearness[free] >= 1).any():
            found = blame(scene, evidence, evidence.clearest(scene.limits), free, ledger.earliest)
        paged = [p for p in ledger.open("shift", "drift") if p.is_page and scene.today - p.started < LOOK_BACK]
        if found and found.features and ledger.matters(found):
            paged.append(found)
        suspects = suspects + self._swaps.suspects(evidence.clearest(self._swaps.limit), harm.feature, free)
        swap = self._swaps.look(suspects, paged)
        if found and not (swap and swap.is_page):
            self._enter_shift(found)

        statistic = np.zeros(len(scene.slicing.names))
        np.maximum.at(statistic, harm.feature[harm.feature >= 0], nearness[harm.feature >= 0])
        for incident in ledger.open():
            statistic[incident.features] = np.maximum(statistic[incident.features], incident.is_page)
        return statistic

    def _reweigh_break(self, incident: Incident) -> None:
        scene = self.scene
        if incident.is_page and incident.repaired_share:  # its repair has measured it better
            return
        confirmed = weigh_break(scene, incident, self._echoes_but(incident))
        if incident.is_page:
            return
        if confirmed:
            describe_rows(scene, incident)
        if incident.kind in ("units", "exchanged") and incident.repaired_share == 0:
            # The repair does not help: the values really have moved, and the model copes.
            incident.repair = incident.repaired_share = incident.added_loss = None
            incident.kind = "input_shift"
        elif confirmed:
            self._page_break(incident)

    def _page_break(self, incident: Incident) -> None:
        scene = self.scene
        rise = scene.harm_window.mean(incident.spell_started)
        before = incident.features[0]
        incident.features.sort(key=lambda feature: -rise[scene.harm.where(Role.SHAP_LOSS, [feature])].sum())
        if incident.features[0] != before:
            incident.values = []  # they were the first feature's
        self.ledger.page_if_it_matters(incident, scene.today)

    def _echoes_but(self, excepted: Incident | None) -> list[Echo]:
        pages = self.ledger.pages(self.scene.today)
        return [echo for page in pages if page is not excepted for echo in self._echoes.of(page)]

    def _free_series(self) -> Flags:
        """The series that no open page has claimed."""
        harm = self.scene.harm
        free = np.ones(len(harm.role), dtype=bool)
        for page in (each for each in self.ledger.open() if each.is_page):
            own = np.isin(harm.feature, page.features or [-1])
            if page.slices and page.kind not in BREAKS:
                own &= np.any([(harm.start <= each) & (each < harm.stop) for each in page.slices], axis=0)
            free &= ~own
        return free

    def _enter_shift(self, found: Incident) -> None:
        scene, ledger = self.scene, self.ledger
        if ledger.matters(found):
            # A broken input is the likelier cause than a change in the world at the same time.
            for notice in (each for each in ledger.open(*BREAKS, "swap") if not each.is_page):
                began_together = abs(notice.spell_started - found.started) <= NEAR_ONSET
                named = notice.features[:1] == found.features[:1] and notice.kind != "new_category"
                if named or (began_together and could_harm(scene, notice)):
                    notice.added_loss, notice.paged = found.added_loss, scene.today
                    describe_rows(scene, notice)
                    return
        elif any(not each.is_page for each in ledger.open(*SHIFTS)):
            return  # one notice of small changes at a time is enough
        incident = ledger.enter(found)
        ledger.page_if_it_matters(incident, scene.today)
        describe_rows(scene, incident)
