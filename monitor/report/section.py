"""One incident's section: its harm, what to do, and the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.errors import InputError, MonitorError
from monitor.incidents.label_errors import NEARLY_ALL
from monitor.incidents.origins import OWNERS
from monitor.report import advice, day_evidence, harm, remedies
from monitor.report.charts import IncidentCharts
from monitor.report.examples import examples_of
from monitor.report.exhibit import Exhibit, attempted
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.row_evidence import RowEvidence
from monitor.report.scored import ScoredRows


@dataclass
class IncidentSection:
    """What the page says of one incident. `evidence` is for anyone; `details`, folded, for those who know SHAP."""

    incident: ReportedIncident
    headline: str
    basis: str  # of the headline's figure
    answers: dict[str, str]  # the boxes under the headline, by their titles
    commands: Sequence[tuple[str, str]] = ()
    overlaps: Sequence[ReportedIncident] = ()
    evidence: list[Exhibit] = field(default_factory=list)
    details: list[Exhibit] = field(default_factory=list)

    @property
    def owner(self) -> str:
        """Who should act; empty if nobody needs to."""
        incident = self.incident
        is_due = not incident.ended_on and (incident.is_page or incident.kind == "performance")
        return OWNERS.get(incident.origin, "") if is_due else ""


def section_on(history: DailyHistory, incident: ReportedIncident, in_depth: bool) -> IncidentSection:
    """`in_depth` adds the evidence for which rows must be explained."""
    what, how_bad = advice.what_happened(incident), harm.headline(incident)
    answers = {incident.tense("So far", "In all"): cost} if (cost := remedies.cost(incident)) else {}
    answers |= {"What happened": f"{what}."} if how_bad else {}
    answers["What to do"] = advice.what_to_do(incident)
    section = IncidentSection(incident, how_bad or what, harm.basis(incident), answers)
    section.evidence += harm.comparison(incident)
    examples: Sequence[Exhibit] = ()
    if days := history.days_of(incident):
        section.overlaps = history.other_pages(incident, days)
        if not incident.is_withdrawn:
            examples = attempted("Example rows", lambda: examples_of(history, incident))
        section.evidence += [*_charts(history, incident), *examples]
        # SHAP values know nothing of the service, and would spread broken labels over sound features.
        if incident.kind != "volume" and incident.origin not in ("label", "serving"):
            _add_details(section, history, in_depth)
    else:
        section.evidence.append(Exhibit("Evidence", "Not shown. Its days are excluded, or no longer stored."))
    if incident.is_page and not incident.is_open and not incident.is_withdrawn:
        section.evidence.append(remedies.post_mortem(history, incident))
    example_id = examples[0].table[1][0] if examples and examples[0].table else None
    section.commands = advice.commands(history.subject, incident, example_id)
    return section


def _charts(history: DailyHistory, incident: ReportedIncident) -> list[Exhibit]:
    charts = IncidentCharts(history, incident)
    if incident.kind in ("volume", "performance"):  # the stored days say all there is to say
        return charts.of_totals()
    try:
        scored = ScoredRows.around(history, incident)
    except (InputError, MonitorError) as error:
        return [*charts.of_totals(), *_causes(charts, None), Exhibit.missing("Evidence from rows", error)]
    causes = _causes(charts, scored)
    if incident.origin == "serving" and not incident.has_added_loss:
        return causes  # rows without a prediction have the loss of the model's own, which looks healthy
    if incident.origin == "label" or incident.is_withdrawn or not (incident.is_page or incident.confirmed):
        return [*causes, *charts.of_totals()]
    return [*charts.of_errors(scored), *causes] if incident.confirmed else [*causes, *charts.of_errors(scored)]


def _causes(charts: IncidentCharts, scored: ScoredRows | None) -> list[Exhibit]:
    """The charts of what has broken."""
    incident = charts.incident
    if incident.origin == "serving":
        return charts.of_serving(scored)
    if incident.origin == "label":
        return charts.of_labels(scored) if scored else []
    if incident.origin != "input" or (len(incident.groups) == 2 and incident.confirmed):
        return []  # the mirrored errors show a swap better than the shares of its values do
    return charts.of_relation(scored) if scored and incident.kind == "scrambled" else charts.of_input(scored)


def _add_details(section: IncidentSection, history: DailyHistory, in_depth: bool) -> None:
    incident, days = section.incident, history.days_of(section.incident)
    before = history.days_before(incident)
    section.details += day_evidence.loss_bridge(history, before, days, incident.blamed, ("Before", "Incident"))
    if incident.is_page and incident.blamed and history.loss(days) is not None:
        section.details += day_evidence.seats_by_loss(history, incident)
    if in_depth and incident.confirmed and not incident.is_withdrawn:
        try:
            rows = RowEvidence.gather(history, incident)
        except (InputError, MonitorError) as error:
            section.details.append(Exhibit.missing("Explanations of rows", error))
        else:
            section.evidence += attempted("Upstream", rows.flow)
            # A broken input hurts most where it matters most, which says nothing about where it broke.
            is_everywhere = incident.errors and incident.errors.share >= NEARLY_ALL and incident.origin != "model"
            if not incident.is_break and not is_everywhere:
                section.details += attempted("Which rows", rows.clusters)
            section.details += [*rows.summaries(), *rows.dependences(), *rows.worst_rows(), *rows.pairs()]
    section.details += day_evidence.drift_scores(history.subject, days, incident.blamed)
