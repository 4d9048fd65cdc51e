"""Takes one baseline's days in order and keeps its incidents. Nothing here knows of a later day."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from pydantic import TypeAdapter

from monitor.arrays import Floats
from monitor.detection.dating import recovery
from monitor.incidents import notices
from monitor.incidents.harm_watch import HarmWatch
from monitor.incidents.incident import SHIFTS, Incident
from monitor.incidents.input_watch import InputWatch
from monitor.incidents.ledger import Ledger
from monitor.incidents.scene import Policy, Scene
from monitor.incidents.swap_watch import SwapWatch
from monitor.incidents.witness import Witness
from monitor.stats.calibration import Calibration
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import Sums

_STATE = TypeAdapter(list[Incident])
_CALM_DAYS, _CALM_DAYS_AFTER_RELAPSE = 4, 14


class Watch:
    """`state` is what `state()` gave after the last day that counts; `recall` the days up to it first."""

    def __init__(
        self,
        slicing: Slicing,
        calibration: Calibration,
        reference: Mapping[date, Sums],
        policy: Policy,
        witness: Witness,
        state: Any = (),
    ) -> None:
        by_ordinal = {day.toordinal(): sums for day, sums in reference.items()}
        self.scene = scene = Scene(slicing, calibration, by_ordinal, policy, witness)
        self.ledger = ledger = Ledger(_STATE.validate_python(list(state)), policy.min_added_loss)
        self._inputs, self._swaps = InputWatch(scene, ledger), SwapWatch(scene, ledger)
        self._harm = HarmWatch(scene, ledger, self._swaps)

    def state(self) -> Any:
        return _STATE.dump_python(self.ledger.current(self.scene.today), mode="json")

    def recall(self, day: date, sums: Sums, final: bool) -> bool:
        """Take in a day without judging it. Returns whether its labels count."""
        judged = final and self.scene.has_its_labels(sums)
        self.scene.advance(day.toordinal(), sums, judged)
        return judged

    def step(self, day: date, sums: Sums, final: bool) -> Floats | None:
        """Judge the next day with rows. If its labels count, returns how near each feature is to a page (1: there)."""
        judged = self.recall(day, sums, final)
        for incident in self.ledger.open():
            if (recovered := self._recovery(incident, judged)) is not None:
                incident.recovered, incident.resolved = recovered, self.scene.today
        finding, unexplained = self._inputs.look()
        suspects = self._swaps.suspects(finding, self.scene.inputs.feature, unexplained)
        if not judged:
            self._swaps.look(suspects)
            return None
        self._harm.reweigh()
        return self._harm.look(suspects)

    def _recovery(self, incident: Incident, judged: bool) -> int | None:
        calm_days = _CALM_DAYS_AFTER_RELAPSE if incident.relapsed else _CALM_DAYS
        if incident.kind == "prediction_mismatch":
            return notices.predictions_match_since(self.scene, incident)
        if incident.kind == "swap":
            return recovery(self._swaps.course(incident, incident.spell_started), calm_days)
        if incident.kind in SHIFTS and not judged:
            return None
        return recovery(self.scene.course(incident).since(incident.spell_started), calm_days)
