"""Chooses the evidence on the incidents and the newest days of one baseline."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from monitor.errors import InputError, MonitorError
from monitor.explain.seats import apportion
from monitor.project.monitored import Monitored
from monitor.report import day_evidence, verdict, votes
from monitor.report.exhibit import Exhibit, attempted
from monitor.report.history import History
from monitor.report.incident import Reported
from monitor.report.row_evidence import RowEvidence
from monitor.report.samples import monitored_of

SEATS = 100


@dataclass
class Chapter:
    """The evidence under one baseline. Versions, and `accept`, give a model several."""

    history: History
    incidents: Sequence[Reported]
    is_current: bool

    @cached_property
    def monitored(self) -> Monitored:
        return monitored_of(self.history)

    @property
    def _drift_command(self) -> str:
        return f"monitor drift {shlex.quote(self.history.record.model)}"

    def overview(self, detailed: Sequence[Reported]) -> dict[str, Any]:
        history = self.history
        calendar = day_evidence.shown_days(history, detailed, to_the_end=self.is_current)
        now: list[Exhibit] = []
        if self.is_current and (days := history.recent_days()):
            blamed = [name for incident in detailed if incident.is_open for name in incident.blamed]
            now += day_evidence.loss_bridge(history, days, blamed, "Now")
            now += attempted("Seats by importance", lambda: self._seats(days))
            now += day_evidence.drift_scores(history, [days[0], history.days.index[-1]], blamed, self._drift_command)
        return {
            "record": history.record,
            "mismatched": history.days["mismatched"].sum() / history.days["rows"].sum(),
            "wild_days": sorted(history.wild_days),
            "timeline": day_evidence.monitoring_figure(history, detailed, calendar),
            "heat_map": day_evidence.heat_map(history, detailed, calendar),
            "now": now,
        }

    def section(self, incident: Reported) -> dict[str, Any]:
        history = self.history
        days = history.days_of(incident, self.incidents)
        first = [e for name in incident.blamed[:2] for e in day_evidence.by_value(history, incident, name, days)]
        first += day_evidence.loss_bridge(history, days, incident.blamed, "Incident")
        deeper: list[Exhibit] = []
        if incident.is_page and incident.blamed:
            fills_a_row = len(first) % 2
            (first if fills_a_row else deeper).extend(attempted("Seats", lambda: self._seats_by_loss(incident, days)))
        try:
            rows = RowEvidence.gather(self.monitored, history, incident, days, self.incidents)
        except (InputError, MonitorError) as error:
            first.append(Exhibit.missing("Explanations of rows", error))
        else:
            first += [*attempted("Which rows", rows.clusters), *attempted("Upstream", rows.flow)]
            deeper = [*rows.summaries(), *rows.dependences(), *rows.worst_rows(), *rows.pairs(), *deeper]
        if not self.is_current and days:
            deeper += attempted("Seats by importance", lambda: self._seats(days))
        deeper += day_evidence.drift_scores(history, days, incident.blamed, self._drift_command)
        return {
            "incident": incident,
            "answers": verdict.answers(incident, history, days),
            "days": days,
            "overlaps": incident.overlaps(self.incidents, days),
            "first": first,
            "deeper": deeper,
        }

    def _seats(self, days: Sequence[date]) -> list[Exhibit]:
        before, now = (apportion(side, SEATS) for side in votes.by_shap(self.monitored, self.history, days))
        caption = (
            f"{SEATS} seats shared by D'Hondt's method, with mean |SHAP| as the votes. “Now” is "
            f"{verdict.span_words(days)}. Seats show what the model leans on, not whether it is right."
        )
        return [Exhibit.of("Seats by importance", caption, now.plot(before))]

    def _seats_by_loss(self, incident: Reported, days: Sequence[date]) -> list[Exhibit]:
        parliament = apportion(votes.by_added_loss(self.history, incident, days), SEATS)
        caption = f"{SEATS} seats shared by D'Hondt's method, with each feature's clear rise in SHAP loss as its votes."
        return [Exhibit.of("Seats by added loss", caption, parliament.plot())]
