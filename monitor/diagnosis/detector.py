"""Takes one model's days in order and keeps its incidents. Nothing here knows of a later day, a clock or a database."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from monitor.detection.alarm import Alarm
from monitor.detection.input_scan import Spell
from monitor.detection.parameters import Parameters
from monitor.detection.residual_scan import DAYS, Interventions
from monitor.detection.sample import Sample
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.harm import estimate_harm
from monitor.diagnosis.history import MeasuredDay, RecentDays
from monitor.diagnosis.registry import DIAGNOSES
from monitor.diagnosis.scoring import ScoringModel, VersionUnavailableError
from monitor.diagnosis.search import search, worded
from monitor.incidents.incident import Harm, Hypothesis, Incident
from monitor.incidents.tracker import IncidentTracker

_WEEK = 7


class Detector:
    """`incidents` are those that `current()` gave after an earlier day; `recall` the days up to it first.

    `pages` are those that people have seen since. Each is followed from its own day on, found again or not.
    Nothing can have begun before `earliest`.
    """

    def __init__(
        self,
        model_of: Callable[[str], ScoringModel],
        parameters: Parameters,
        incidents: Iterable[Incident] = (),
        pages: Iterable[Incident] = (),
        earliest: date | None = None,
    ) -> None:
        self._model_of, self._parameters, self._pages = model_of, parameters, list(pages)
        self._earliest = {earliest.toordinal()} if earliest else set()
        self.tracker = IncidentTracker(
            incidents, parameters.min_added_loss, parameters.near_onset, parameters.relapse_days
        )
        self._histories: dict[tuple[str, ...], RecentDays] = {}
        self._serving: str | None = None
        self._followed: dict[RecentDays, set[int]] = {}
        self._adopted: dict[int | None, Incident] = {}
        self.today = 0

    def current(self) -> list[Incident]:
        """The incidents that can still bear on a day."""
        return [each for each in self.tracker.incidents if each.resolved is None or each.resolved > self.today - DAYS]

    def recall(self, day: date, measured: Sequence[MeasuredDay], with_rows: bool = True) -> list[RecentDays]:
        """Take in a day without testing it. Only the newest `row_days` days need their rows."""
        self.today = day.toordinal()
        grouped: dict[RecentDays, list[MeasuredDay]] = {}
        for each in sorted(measured, key=lambda each: -each.sums.rows):
            columns = (each.reference.traffic, *sorted(each.reference.features.columns))
            if columns not in self._histories:
                self._histories[columns] = RecentDays(each.reference, self._model_of, self._parameters, self._serving)
            grouped.setdefault(self._histories[columns], []).append(each)
        for recent, own in grouped.items():
            recent.take(self.today, own, with_rows)
        self._serving = next(iter(grouped.values()))[0].version
        return list(grouped)

    def step(self, day: date, measured: Sequence[MeasuredDay]) -> None:
        """Test the next day that has rows."""
        histories = self.recall(day, measured)
        self._adopt(self.today - 1, measured)
        self._followed = {recent: set() for recent in histories}
        for index in self.tracker.open():
            # By the version in whose rows it was found, for as long as that serves; then by the busiest.
            incident = self.tracker.incidents[index]
            able = [recent for recent in histories if _can_follow(incident, recent)]
            for recent in sorted(able, key=lambda each: not each.serves(incident.version, self.today))[:1]:
                self._followed[recent].add(index)
        for recent in histories:
            evidence = Evidence(self.today, recent, self._parameters, _undo, *self._spells())
            for index in self._open_in(recent):
                self._review(index, evidence)
            earlier = set(self.tracker.open())
            self._look(replace(evidence, spells=self._spells()[0]))
            self._followed[recent] |= set(self.tracker.open()) - earlier
            for index in self._open_in(recent):
                self._weigh(index, evidence)
        self._adopt(self.today, measured)

    def statistics(self, measured: MeasuredDay) -> list[float]:
        """How near each feature's residuals were to a page on the day just tested, if it was judged; 1 is there."""
        scans = (recent.scans for recent in self._histories.values() if measured.reference in recent.scans)
        statistics: list[float] = next(scans)[measured.reference].statistics.round(3).tolist()
        return statistics

    def _adopt(self, through: int, measured: Sequence[MeasuredDay]) -> None:
        for page in [each for each in self._pages if (each.paged or 0) <= through]:
            self.tracker.adopt(page)
            self._pages.remove(page)
            self._adopted[page.id] = page
        for index in self.tracker.open():
            incident = self.tracker.incidents[index]
            if incident.due and incident.due <= through and incident.id in self._adopted:
                self.tracker.incidents[index] = self._adopted[incident.id]  # nothing speaks against its record
            elif incident.accepted and all(each.reference.first_day >= incident.started for each in measured):
                self.tracker.change(index, resolved=self.today)  # the baseline has taken it in

    def _open_in(self, recent: RecentDays) -> list[int]:
        return [index for index in self.tracker.open() if index in self._followed[recent]]

    def _known(self, recent: RecentDays, but: Iterable[int] = ()) -> list[Hypothesis]:
        incidents = [self.tracker.incidents[index] for index in self._open_in(recent) if index not in but]
        return [part for each in incidents for part in each.parts if not part.ended]

    def _spells(self) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        """The days of the faults that have ended, and those of all pages."""
        faults = [each for each in self.current() if each.lead.role != "notice"]
        ended = [(each.started, each.recovered) for each in faults if each.recovered]
        paged = [each for each in faults if each.is_page and not each.withdrawn]
        return ended, [(each.started, each.recovered or each.resolved or self.today + 1) for each in paged]

    def _review(self, index: int, evidence: Evidence) -> None:
        incident, parameters = self.tracker.incidents[index], self._parameters
        evidence = evidence.given(self._known(evidence.recent, [index]))
        calm_days = parameters.relapse_days if incident.relapsed else parameters.calm_days
        with suppress(VersionUnavailableError):  # no evidence, so no change
            parts = [
                part if part.ended else DIAGNOSES[part.diagnosis].review(part, evidence, calm_days)
                for part in incident.parts
            ]
            pairs = zip(parts, incident.parts, strict=True)
            self.tracker.review(
                index, [new if new.calm or new == old else worded(new, evidence) for new, old in pairs], self.today
            )

    def _look(self, evidence: Evidence) -> None:
        recent, incidents = evidence.recent, self.tracker.incidents
        faults = [each for each in self.current() if each.lead.role != "notice" and _can_follow(each, recent)]
        spells = [
            Spell(part.columns, min(each.started, part.onset), part.calm if part.ended else None)
            for each in faults
            for part in each.parts
            if part.role == "break"
        ]
        alarms: list[Alarm] = recent.inputs.alarms(spells) if self.today in recent.samples else []
        ages = {k: self.today - incidents[k].noticed for k in self._open_in(recent)}
        young = [k for k, age in ages.items() if age <= self._parameters.settling_days and not incidents[k].accepted]
        # One that is sure, or whose days are over, would not be found again, and its effects would pass for news.
        unsettled = [k for k in young if (lead := incidents[k].lead).vague and not lead.sure and lead.calm is None]
        moves = {day for each in faults for part in each.parts for day in (part.onset, part.since, part.calm) if day}
        interventions = Interventions(frozenset(moves | self._earliest), frozenset(recent.new_versions))
        for measured in recent.measured[self.today]:
            if measured.judged:
                scan = recent.scan_of(measured.reference)
                alarms += scan.alarms(interventions)
                # A fault's onset hides whatever else began with it, so that day is looked at again.
                for index in young:
                    if incidents[index].lead.role != "notice" and (index in unsettled or ages[index] % _WEEK == 0):
                        alarms += scan.alarms_since(incidents[index].lead.onset)
        watched = set(recent.model_columns)
        alarms = [each for each in alarms if each.rows or watched.issuperset(each.columns)]
        alarms = alarms if self.today in recent.samples else []  # without rows, no cause can be told
        found = search(replace(evidence, alarms=alarms, known=self._known(recent, unsettled)))
        self.tracker.enter(found, unsettled, self.today, evidence.day.version)

    def _weigh(self, index: int, evidence: Evidence) -> None:
        incident = self.tracker.incidents[index]
        parts = [part for part in incident.parts if not part.ended and part.calm is None]
        settled = incident.harm and self.today - incident.lead.since > self._parameters.compared_days
        if not parts or incident.accepted or (settled and self.today % _WEEK and incident.lead.role != "notice"):
            return
        if incident.lead.diagnosis == "performance":
            first = self.today - self._parameters.compared_days + 1
            self.tracker.weigh(index, Harm(incident.lead.level, first, self.today, confirmed=True), self.today)
        elif incident.lead.role != "notice":
            known = [] if incident.lead.diagnosis == "worse_version" else self._known(evidence.recent, [index])
            with suppress(VersionUnavailableError):
                confirmed = bool(incident.harm and incident.harm.confirmed)
                harm = estimate_harm(parts, evidence.given(known), confirmed)
                # A measured figure stands against days without labels, and against a version trained on the fault.
                if harm and (not confirmed or (evidence.day.judged and harm.added_loss > 0)):
                    self.tracker.weigh(index, harm, self.today)


def _undo(hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample | None:
    return DIAGNOSES[hypothesis.diagnosis].undo(hypothesis, evidence, rows)


def _can_follow(incident: Incident, recent: RecentDays) -> bool:
    named = {each.column for part in incident.parts for each in part.rows.conditions}
    return named.union(incident.columns) <= recent.codebook.position.keys()
