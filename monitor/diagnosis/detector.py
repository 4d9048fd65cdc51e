"""Takes one model's days in order and keeps its incidents. Nothing here knows of a later day, a clock or a database."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import date
from typing import Self

from monitor.detection.alarm import Alarm
from monitor.detection.parameters import Parameters
from monitor.detection.residual_scan import DAYS, Interventions
from monitor.detection.sample import Sample
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.harm import estimate_harm
from monitor.diagnosis.history import MeasuredDay, RecentDays
from monitor.diagnosis.registry import DIAGNOSES
from monitor.diagnosis.retraining import outlook
from monitor.diagnosis.scoring import ScoringModel, VersionUnavailableError
from monitor.diagnosis.search import search, worded
from monitor.incidents.incident import Harm, Hypothesis, Incident, State
from monitor.incidents.outlook import Outlook
from monitor.incidents.tracker import IncidentTracker

_WEEK = 7
_TURNS, _MUCH_LARGER = 2, 2.0


class Detector:
    """The detector of one model: `step` tests a day, and `tracker` holds the incidents.

    `incidents` are those that `current()` gave after an earlier day; `recall` the days up to it first.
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
        self.tracker = IncidentTracker(incidents, parameters.near_onset, parameters.relapse_days)
        self._pace = 1
        self._histories: dict[tuple[str, ...], RecentDays] = {}
        self._serving: str | None = None
        self._followed: dict[RecentDays, set[int]] = {}
        self._adopted: dict[int | None, Incident] = {}
        self.today = 0
        self.last_day = 0  # of this run; work whose result a later day would overwrite may be skipped before it

    def current(self) -> list[Incident]:
        """The incidents that can still bear on a day."""
        first = self.today - DAYS * self._pace
        return [each for each in self.tracker.incidents if each.resolved is None or each.resolved > first]

    def fork(self) -> Self:
        """A copy to try further days on, whose labels must not be final. This one stays as it is."""
        twin, tracker = copy(self), self.tracker
        twin.tracker = IncidentTracker(tracker.incidents, tracker.near, tracker.relapse_days)
        twin._histories = {columns: recent.fork() for columns, recent in self._histories.items()}
        twin._pages, twin._adopted, twin._followed = list(self._pages), dict(self._adopted), {}
        return twin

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
        paced = next(iter(grouped)).parameters
        self._pace, self.tracker.near, self.tracker.relapse_days = paced.pace, paced.near_onset, paced.relapse_days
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
            for index in self._open_in(recent):
                self._review(index, recent)
            earlier = set(self.tracker.open())
            self._look(recent)
            new = set(self.tracker.open()) - earlier
            self._followed[recent] |= new
            # Today's fit of a shift was made on rows that held the new fault, and says nothing of its harm.
            spoiled = any(self.tracker.incidents[index].lead.is_fault for index in new)
            for index in self._open_in(recent):
                incident = self.tracker.incidents[index]
                if not (spoiled and incident.harm and incident.lead.origin == "world"):
                    self._weigh(index, recent)
        self._adopt(self.today, measured)

    def outlook(self) -> Outlook | None:
        """Whether to retrain, as of the newest day; None before the first."""
        twin = self.fork()
        for recent in twin._histories.values():
            if self.today in recent.measured and recent.scorer.serving == self._serving:
                incidents = self.tracker.incidents
                twin._followed = {recent: {k for k in self.tracker.open() if _can_follow(incidents[k], recent)}}
                return outlook(twin.evidence(recent))
        return None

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
                self.tracker.close(index, self.today)  # the baseline has taken it in

    def _open_in(self, recent: RecentDays) -> list[int]:
        return [index for index in self.tracker.open() if index in self._followed[recent]]

    def evidence(self, recent: RecentDays, but: Sequence[Hypothesis] = ()) -> Evidence:
        """Today's evidence, with every open or ended fault taken out of the rows, except those in `but`."""
        followed = (
            [self.tracker.incidents[index] for index in self._open_in(recent)] if recent in self._followed else []
        )
        ended = [each for each in self.current() if each.recovered and each.state == State.RESOLVED]
        parts = [part for each in followed for part in each.parts if part.is_fault or not part.ended]
        parts += [part for each in ended if _can_follow(each, recent) for part in each.parts if part.is_fault]
        held = [part for part in parts if (part.calm or self.today) > self.today - recent.parameters.row_days]
        pages = [each for each in self.current() if each.is_page and each.state != State.WITHDRAWN]
        paged = [(each.started, each.recovered or each.resolved or self.today + 1) for each in pages]
        known = sorted((part for part in held if not any(part is own for own in but)), key=lambda part: part.onset)
        return Evidence(self.today, recent, undo, paged, known=known, aside=but, last_day=self.last_day)

    def _review(self, index: int, recent: RecentDays) -> None:
        incident, parameters = self.tracker.incidents[index], recent.parameters
        calm_days = parameters.relapse_days // parameters.pace if incident.relapsed else parameters.calm_days
        parts = list(incident.parts)
        for k, part in enumerate(incident.parts):
            evidence = self.evidence(recent, [part])
            with suppress(VersionUnavailableError):  # no evidence, so no change
                new = part if part.ended else DIAGNOSES[part.diagnosis].review(part, evidence, calm_days)
                parts[k] = new if new.calm or new == part else worded(new, evidence)
        self.tracker.review(index, parts, self.today)

    def _look(self, recent: RecentDays) -> None:
        incidents, parameters = self.tracker.incidents, recent.parameters
        faults = [each for each in self.current() if each.lead.is_fault and _can_follow(each, recent)]
        ages = {k: self.today - incidents[k].noticed for k in self._open_in(recent)}
        young = [k for k, age in ages.items() if age <= parameters.settling_days and not incidents[k].accepted]
        # One whose days are over would not be found again, and its effects would pass for news.
        unsettled = [k for k in young if incidents[k].lead.vague and incidents[k].lead.calm is None]
        # A fault's onset hides whatever else began with it, so that day is looked at again: weekly, and when it ends.
        again = {
            incidents[k].lead.onset
            for k in young
            if incidents[k].lead.is_fault and (k in unsettled or ages[k] // parameters.pace % _WEEK == 0)
        }
        again |= {
            each.lead.onset
            for each in faults
            if each.resolved and (self.today - each.resolved) // parameters.pace in (0, _WEEK)
        }
        moving = [
            part
            for each in faults
            if each.is_page or each.lead.origin == "world"
            for part in each.parts
            if part.origin != "serving"
        ]
        # A shift may only seem calm, because a new fault drowns it.
        ends = {part.calm for part in moving if part.calm and (part.ended or part.origin != "world")}
        moves = ends | {day for part in moving for day in (part.onset, part.since)}
        interventions = Interventions(frozenset(moves | self._earliest), frozenset(recent.new_versions))
        alarms: list[Alarm] = []
        for measured in recent.measured[self.today]:
            if measured.judged:
                scan = recent.scan_of(measured.reference)
                alarms += scan.alarms(interventions)
                alarms += [alarm for onset in sorted(again) for alarm in scan.alarms_since(onset)]
        if self.today in recent.samples:  # without rows, no cause can be told
            watched = set(recent.model_columns)
            alarms = [each for each in alarms if each.rows or watched.issuperset(each.columns)]
            evidence = self.evidence(recent, [part for k in unsettled for part in incidents[k].parts])
            self.tracker.enter(search(evidence, alarms), unsettled, self.today, evidence.day.version)

    def _weigh(self, index: int, recent: RecentDays) -> None:
        incident, parameters = self.tracker.incidents[index], recent.parameters
        lead, old = incident.lead, incident.harm
        parts = [part for part in incident.parts if not part.ended and part.calm is None]
        if not parts or incident.accepted:
            return
        if lead.diagnosis == "performance":
            first = self.today - parameters.compared_days + 1
            self.tracker.weigh(index, Harm(lead.level, first, self.today, confirmed=True), self.today)
        settled = self.today - lead.since > parameters.compared_days
        if not lead.is_fault or (old and settled and self.today - old.measured_on < _WEEK * parameters.pace):
            return
        evidence, confirmed = self.evidence(recent, parts), bool(old and old.confirmed)
        with suppress(VersionUnavailableError):
            harm = estimate_harm(parts, evidence, confirmed)
            # A measured figure stands against days without labels, and against a version trained on the fault.
            retrained = lead.origin != "model" and lead.version not in (None, evidence.day.version)
            if harm and confirmed and (not harm.confirmed and not harm.refuted):
                return
            if harm and harm.earned and self._is_another_turn(incident, harm):
                harm = replace(harm, earned=False)
            if harm and not (incident.is_page and retrained and (harm.refuted or (harm.added_loss or 0) < 0)):
                self.tracker.weigh(index, replace(harm, fidelity=evidence.reference.fidelity), self.today)

    def _is_another_turn(self, incident: Incident, harm: Harm) -> bool:
        """Whether a feature's slices keep shifting by turns, as wards' backlogs do, and one of them is paged now.

        A further one is then news only if it is much larger.
        """
        pages = [each for each in self.current() if each.is_page and each.lead.origin == "world"]
        turns = [each for each in pages if incident.lead.origin == "world" and each.columns == incident.columns]
        told = [each.harm.added_loss or 0.0 for each in turns if each.harm]
        is_paged = len(turns) >= _TURNS and any(each.is_open for each in turns)
        return is_paged and (harm.added_loss or 0.0) < _MUCH_LARGER * max(told, default=0.0)


def undo(hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
    return DIAGNOSES[hypothesis.diagnosis].undo(hypothesis, evidence, rows)


def _can_follow(incident: Incident, recent: RecentDays) -> bool:
    named = {each.column for part in incident.parts for each in part.rows.conditions}
    return named.union(incident.columns) <= recent.codebook.position.keys()
