"""The history as it was, through the detector."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from monitor.checks.rehearsal import Rehearsal
from monitor.detection.window import DAYS
from monitor.incidents.watch import Watch
from monitor.pipeline.reconcile import columns_of
from monitor.progress import Progress
from monitor.stats.sums import Sums

Found = dict[str, Any]  # an incident, as `columns_of` gives it

_DAYS_APART = 7  # trials that begin closer together would only repeat each other


@dataclass
class History:
    """`states` holds the detector's state after each day, so that a trial can branch off anywhere."""

    sums: dict[date, bytes] = field(default_factory=dict)  # packed, as years of a wide model would fill the memory
    states: dict[date, Any] = field(default_factory=dict)
    judged: list[date] = field(default_factory=list)
    incidents: list[Found] = field(default_factory=list)

    @property
    def pages(self) -> list[Found]:
        return [each for each in self.incidents if each["severity"] == "page"]

    def state_before(self, day: date) -> Any:
        return next((state for earlier, state in reversed(self.states.items()) if earlier < day), ())

    def recall_before(self, day: date, watch: Watch) -> None:
        for earlier, packed in self.sums.items():
            if day - timedelta(days=DAYS) < earlier < day:
                watch.recall(earlier, Sums.from_bytes(packed), final=True)

    def disturbance(self, onset: date, days: int) -> int:
        """For how many days of a stretch each of the history's own pages was at work, added up."""
        end = onset + timedelta(days=days - 1)
        spells = [(page["started_on"], page["resolved_on"] or date.max) for page in self.pages]
        return sum(max(0, (min(end, last) - max(onset, first)).days + 1) for first, last in spells)

    def choose_onsets(self, count: int, days: int) -> list[date]:
        """Spread over the stretches of `days` days that the history's own pages disturb least."""
        possible = {day: self.disturbance(day, days) for day in self.judged if (self.judged[-1] - day).days >= days - 1}
        least = min(possible.values(), default=0)
        calmest = [day for day, disturbed in possible.items() if disturbed == least]
        onsets: list[date] = []
        for k in range(count if calmest else 0):
            day = calmest[len(calmest) * (2 * k + 1) // (2 * count)]
            if not onsets or (day - onsets[-1]).days >= _DAYS_APART:
                onsets.append(day)
        return onsets


def replay_history(rehearsal: Rehearsal, days: list[date], progress: Progress) -> History:
    watch, history = rehearsal.watch(), History()
    for day in progress(days, "Replaying the history"):
        if not len(rows := rehearsal.rows(day)):
            continue  # another version scored them all
        sums = rehearsal.sums(rows)
        if watch.step(day, sums, final=True) is not None:
            history.judged.append(day)
        history.sums[day], history.states[day] = sums.to_bytes(), watch.state()
    history.incidents = incidents_of(watch)
    return history


def incidents_of(watch: Watch) -> list[Found]:
    return [columns_of(each, watch.scene.slicing) for each in watch.ledger.incidents]
