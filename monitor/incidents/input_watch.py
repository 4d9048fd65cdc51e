"""The part of a day's watch that needs no labels."""

import numpy as np

from monitor.arrays import Flags
from monitor.detection.input_series import InputRole
from monitor.detection.normal import OUTLIER
from monitor.detection.scan import Finding, scan, threshold
from monitor.incidents import notices
from monitor.incidents.breaks import BreakFinder, struck_share
from monitor.incidents.incident import BREAKS
from monitor.incidents.ledger import Ledger
from monitor.incidents.repairs import describe_rows
from monitor.incidents.scene import Scene

_FALSE_NOTICES_PER_YEAR = 1.0
_UNSETTLED_DAYS = 14


class InputWatch:
    """Files notices of broken and moved inputs."""

    def __init__(self, scene: Scene, ledger: Ledger) -> None:
        self.scene, self.ledger, self._breaks = scene, ledger, BreakFinder(scene)
        count = len(scene.inputs.role)
        self._limit = float(threshold(np.array(_FALSE_NOTICES_PER_YEAR / count)))
        # One day of odd values or odd volume is worth a notice by itself.
        self._bounds = np.where(scene.inputs.role == InputRole.VOLUME, np.inf, OUTLIER)
        self._bounds[[*scene.slicing.missing, *scene.slicing.unseen]] = np.inf

    def look(self) -> tuple[Finding, Flags]:
        """Returns what the scan found, and the series that no open break or swap accounts for."""
        scene, ledger = self.scene, self.ledger
        window = scene.input_window.only_on(ledger.undisturbed(scene.input_window.days))
        finding = scan(window, bound=self._bounds).clearest(self._limit)
        alarming = np.abs(finding.z) >= self._limit
        ends = ledger.ends_by_feature(len(scene.slicing.names))
        # Strange numbers may yet turn out to be a change of units.
        unsettled = {
            each.features[0] for each in ledger.open("new_category") if scene.today - each.noticed <= _UNSETTLED_DAYS
        }
        for found in self._breaks.find(finding, alarming, ledger.broken_features() - unsettled, ends):
            if found.kind == "new_category" and found.features[0] in unsettled:
                continue
            describe_rows(scene, found)
            if found.kind == "new_category" or found.repaired_share != 0:  # else the labels refute it
                ledger.enter(found)

        for incident in ledger.open("missing", "new_category"):
            if scene.today - incident.spell_started <= _UNSETTLED_DAYS and scene.course(incident).lately(1) > 0.5:
                incident.size = struck_share(scene, incident)

        known = ledger.open(*BREAKS, "swap")
        unexplained = ~np.isin(scene.inputs.feature, [feature for each in known for feature in each.features])
        if known:  # a broken input moves every feature's SHAP values
            unexplained &= np.isin(scene.inputs.role, (InputRole.SHARE, InputRole.VOLUME))
        alarming &= unexplained
        for notice in (
            notices.input_shift(scene, finding, alarming, int(ends.max())),
            notices.volume(scene, finding, alarming, int(ends.max())),
            notices.prediction_mismatch(scene),
        ):
            if notice and (earlier := ledger.open(notice.kind)):
                earlier[0].features = list(dict.fromkeys(earlier[0].features + notice.features))[: notices.MAX_FEATURES]
            elif notice:
                ledger.enter(notice)
        return finding, unexplained
