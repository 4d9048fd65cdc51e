"""The history as it was, through the detector."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from monitor.diagnosis.history import ReferenceModel
from monitor.incidents.incident import Incident
from monitor.incidents.public import Record
from monitor.incidents.records import record_of
from monitor.progress import Progress
from monitor.scoring.scored_days import ScoredDays
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.watching.detector_input import DaySampler, reference_model
from monitor.watching.driver import Driver
from monitor.watching.in_memory import DaysInMemory

_DAYS_APART = 7  # trials that begin closer together would only repeat each other


@dataclass
class ReplayedHistory:
    """`states` holds the detector's incidents after each day, so that a trial can branch off anywhere."""

    scored: ScoredDays
    sums: dict[date, dict[str, bytes]] = field(default_factory=dict)  # packed, or years of a wide model fill the memory
    sizes: dict[date, int] = field(default_factory=dict)
    states: dict[date, list[Incident]] = field(default_factory=dict)
    judged: list[date] = field(default_factory=list)
    incidents: list[Record] = field(default_factory=list)

    @property
    def pages(self) -> list[Record]:
        return [each for each in self.incidents if each["severity"] == "page"]

    @property
    def label_delay(self) -> timedelta:
        return timedelta(days=self.scored.settings.labels_final_after_days)

    def reference(self, read: Callable[[date], Rows] | None = None) -> ReferenceModel:
        """`read` stands in for the true rows."""
        return reference_model(self.scored.scorer, self.scored.reference_sums, read or self.true_rows)

    def true_rows(self, day: date, before: date = date.max) -> Rows:
        return DaySampler(self.scored.scorer, {each: n for each, n in self.sizes.items() if each < before}).read(day)

    def days(self, labels_before: date = date.max) -> DaysInMemory:
        """The history as it was, with the labels of the days before `labels_before` alone."""
        scorer = self.scored.scorer
        return DaysInMemory(scorer, self.reference(), list(self.sums), self.sums_of, lambda day: day < labels_before)

    def sums_of(self, day: date) -> dict[str, Sums]:
        return {version: Sums.from_bytes(packed) for version, packed in self.sums[day].items()}

    def state_before(self, day: date) -> list[Incident]:
        return next((state for earlier, state in reversed(self.states.items()) if earlier < day), [])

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


def replay_history(scored: ScoredDays, days: list[date], progress: Progress) -> ReplayedHistory:
    """Where labels come late, each day is seen twice, as it was at the time: first without them, then with them."""
    history = ReplayedHistory(scored)
    for day, found in scored.sums(days):
        if found.sums:  # a day has none if only versions with another baseline served it
            history.sums[day] = {version: sums.to_bytes() for version, sums in found.sums.items()}
            history.sizes[day] = scored.total(found).rows
    history.sizes |= {day: stamp.rows for day, stamp in _stamps(scored, days).items() if day in history.sums}
    driver = Driver([history.days()])
    for day, [(_, measured)] in driver.days(progress=progress):
        history.states[day] = driver.detector.current()
        history.judged += [day] * (measured.judged or not history.scored.settings.columns.label)
    labelled = driver.detector
    blind = Driver([history.days(labels_before=date.min)]).run(progress=progress) if history.label_delay else None
    taken: set[int] = set()
    for early in blind.tracker.incidents if blind else ():
        index = labelled.tracker.find(early, taken)
        taken |= set() if index is None else {index}
        later = None if index is None else labelled.tracker.incidents[index]
        if early.is_page:
            opened = {"severity": "page", "opened_on": record_of(early)["opened_on"]}
            history.incidents.append(record_of(later or early) | opened)
        else:
            history.incidents.append(_delayed(record_of(later), history) if later else record_of(early))
    only_labelled = [each for index, each in enumerate(labelled.tracker.incidents) if index not in taken]
    history.incidents += [_delayed(record_of(each), history) for each in only_labelled]
    return history


def _stamps(scored: ScoredDays, days: list[date]) -> dict[date, Any]:
    return scored.scorer.traffic.stamps(days[0], days[-1]) if days and scored.was_sampled else {}


def _delayed(found: Record, history: ReplayedHistory) -> Record:
    return found | {"opened_on": found["opened_on"] + history.label_delay}
