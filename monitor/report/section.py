"""One incident's section: its harm, what to do, and the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.errors import InputError, MonitorError
from monitor.incidents.origins import OWNERS
from monitor.report import advice, day_evidence
from monitor.report.charts import IncidentCharts
from monitor.report.examples import examples_of
from monitor.report.exhibit import Exhibit, attempted
from monitor.report.harm import NEARLY_ALL, HarmInWords, harm_of, place_words
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.row_evidence import RowEvidence
from monitor.report.scored import ScoredRows
from monitor.wording import percent


@dataclass
class IncidentSection:
    """What the page says of one incident. `evidence` is for anyone; `details`, folded, for those who know SHAP."""

    incident: ReportedIncident
    what: str
    action: str
    harm: HarmInWords | None = None
    reach: str = ""  # which rows it concerns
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

    @property
    def headline(self) -> str:
        return self.harm.headline if self.harm and not self.incident.is_withdrawn else self.what


def section_on(history: DailyHistory, incident: ReportedIncident, in_depth: bool) -> IncidentSection:
    """`in_depth` adds the evidence for which rows must be explained, which takes seconds."""
    section = IncidentSection(incident, advice.what_happened(incident), advice.what_to_do(incident))
    days = history.days_of(incident)
    example_id = None
    if days:
        section.overlaps = history.other_pages(incident, days)
        example_id = _add_evidence(section, history)
        # SHAP values know nothing of the service, and would spread broken labels over sound features.
        if incident.kind != "volume" and incident.origin not in ("label", "serving"):
            _add_details(section, history, in_depth)
    else:
        section.evidence.append(Exhibit("Evidence", "Not shown. Its days are excluded, or no longer stored."))
    section.commands = advice.commands(history.subject, incident, example_id)
    return section


def _add_evidence(section: IncidentSection, history: DailyHistory) -> str | None:
    """Returns the id of the first example row."""
    incident, charts = section.incident, IncidentCharts(history, section.incident)
    if incident.kind == "volume":  # the stored days say all there is to say
        section.evidence += charts.of_totals()
        return None
    try:
        scored = ScoredRows.around(history, incident)
        harm = section.harm = harm_of(scored, history.subject.settings.columns.label or "label")
        examples = examples_of(scored, harm) if harm and not incident.is_withdrawn else None
    except (InputError, MonitorError) as error:
        stored = [*charts.of_totals(), *_causes(charts, None, unlabelled=True)]
        section.evidence += [*stored, Exhibit.missing("Evidence from rows", error)]
        return None
    section.reach = _reach(scored, section.what) if incident.is_page and not incident.is_withdrawn else ""
    unlabelled = harm is None or harm.measure == "prediction"
    causes = _causes(charts, scored, unlabelled)
    if harm is None and incident.origin == "serving":
        section.evidence += causes  # rows without a prediction have the loss of the model's own, which looks healthy
    elif harm is None or incident.kind == "performance":
        section.evidence += [*causes, *charts.of_totals()]
    else:
        effects = charts.of_harm(scored, harm)
        section.evidence += [*causes, *effects] if unlabelled else [*effects, *causes]
    if harm and harm.table:
        section.evidence.append(Exhibit("The numbers", "Means over labelled rows.", table=harm.table, wide=True))
    if examples is None:
        return None
    section.evidence.append(examples)
    return examples.table[1][0]


def _causes(charts: IncidentCharts, scored: ScoredRows | None, unlabelled: bool) -> list[Exhibit]:
    """The charts of what has broken."""
    incident = charts.incident
    if incident.origin == "serving":
        return charts.of_serving(scored)
    if incident.origin == "label":
        return charts.of_labels(scored) if scored else []
    if incident.origin != "input" or (incident.kind == "swap" and not unlabelled):
        return []
    return charts.of_relation(scored) if scored and incident.kind == "scrambled" else charts.of_input(scored)


def _reach(scored: ScoredRows, said: str) -> str:
    incident, share = scored.incident, scored.share_concerned
    concerns = incident.tense("concerns", "concerned")
    if incident.origin == "label" or (incident.origin == "serving" and not (incident.has_added_loss and share)):
        return ""
    if incident.is_partial and not scored.has_fix:
        return "No logged column tells which rows have the fault, so the figures are means over broken and sound rows."
    if incident.kind == "changed" and not scored.has_fix and not incident.rows.any_of:
        return ""  # nothing here shows which rows are struck
    if share > NEARLY_ALL and incident.origin != "model":
        return f"It {concerns} {'all' if share == 1 else percent(share) + ' of'} rows. No kind of row stands out."
    sound = " Some of them may have had that value anyway." * (incident.kind == "stuck" and bool(incident.rows.any_of))
    place = "" if place_words(scored) in said else place_words(scored)
    return f"It {concerns} {'the ' * bool(place)}{percent(share)} of rows{place}.{sound}"


def _add_details(section: IncidentSection, history: DailyHistory, in_depth: bool) -> None:
    incident, days = section.incident, history.days_of(section.incident)
    before = history.days_before(incident)
    section.details += day_evidence.loss_bridge(history, before, days, incident.blamed, "Incident")
    if incident.is_page and incident.blamed and history.loss(days) is not None:
        section.details += day_evidence.seats_by_loss(history, incident)
    if in_depth and section.harm and section.harm.measure != "prediction" and not incident.is_withdrawn:
        try:
            rows = RowEvidence.gather(history, incident)
        except (InputError, MonitorError) as error:
            section.details.append(Exhibit.missing("Explanations of rows", error))
        else:
            section.evidence += attempted("Upstream", rows.flow)
            # A broken input hurts most where it matters most, which says nothing about where it broke.
            if not incident.is_break and "No kind of row" not in section.reach:
                section.details += attempted("Which rows", rows.clusters)
            section.details += [*rows.summaries(), *rows.dependences(), *rows.worst_rows(), *rows.pairs()]
    section.details += day_evidence.drift_scores(history.subject, days, incident.blamed)
