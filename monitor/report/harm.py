"""The detector's figures of an incident's harm, in words and bars. Nothing is measured here."""

from dataclasses import replace
from datetime import date

from monitor.incidents.label_errors import NEARLY_ALL, LabelErrors, how_bad
from monitor.report.bars import from_zero
from monitor.report.exhibit import Exhibit
from monitor.report.incident import ReportedIncident
from monitor.wording import apart, days_words, listed, percent

_TITLES = {
    "distance": "Mean error",
    "wrong": "Wrong predictions",
    "chance": "The chance given to what happened",
}


def headline(incident: ReportedIncident) -> str:
    """The harm in the label's own units, as the page gives it; empty where the detector has no such figure."""
    if not (errors := _standing(incident)):
        return ""
    if incident.versions:
        errors = replace(errors, where=f"in version {listed(incident.versions[:1])}")
    words = how_bad(errors, past=bool(incident.ended_on))
    return words[:1].upper() + words[1:]


def basis(incident: ReportedIncident) -> str:
    """On which rows the harm was measured, and what it comes to over all rows."""
    harm, errors = incident.harm, _standing(incident)
    if not harm or harm.added_loss is None:
        return ""
    if not errors:  # as of a page from an earlier release
        is_told = incident.is_page and incident.confirmed and not incident.is_withdrawn and incident.origin != "label"
        return f"It {incident.tense('adds', 'added')} {percent(harm.added_loss)} to the loss." * is_told
    days = days_words(date.fromordinal(harm.first), date.fromordinal(harm.last))
    share = "nearly all" if errors.share >= NEARLY_ALL else f"{percent(errors.share)} of"
    reach = f"It {incident.tense('strikes', 'struck')} {'all' if errors.share == 1 else share} rows"
    if errors.label:  # without one there is no loss for the harm to be a share of
        added = "an estimated " * errors.is_estimate + percent(harm.added_loss)
        reach += f", and {incident.tense('adds', 'added')} {added} to the loss"
    if errors.is_estimate:
        rows = f"{errors.rows:,} predictions of {days} with what they would be {fix_words(incident)}"
        return f"{reach}. No labels have confirmed this: it compares {rows}."
    return f"{reach}. Measured on {errors.rows:,} labelled rows of {days}."


def comparison(incident: ReportedIncident) -> list[Exhibit]:
    """The struck rows as served, as put right, and before the fault."""
    if not (errors := _standing(incident)) or errors.is_estimate:
        return []
    sizes = {"As served": errors.served, heading_of_fix(incident): errors.repaired, "Usually": errors.usual}
    known = {name: size for name, size in sizes.items() if size is not None}
    if len(known) < 2:
        return []
    shares, best = errors.measure != "distance", list(known.values())[-1]
    words = [apart(size, best if size == errors.served else errors.served, shares)[0] for size in known.values()]
    lines = [(name, size, own, name == "As served") for (name, size), own in zip(known.items(), words, strict=True)]
    caption = "Means over the struck rows. “Usually” is the weeks before the fault."
    if incident.lead.is_break and not incident.lead.is_exact:
        caption += " The true values are lost, so the repair is a best guess."
    return [Exhibit(_TITLES[errors.measure], caption, bars=[from_zero(lines)], wide=True)]


def fix_words(incident: ReportedIncident) -> str:
    if incident.versions:
        return f"with version {listed(incident.versions[1:])}"
    return "with the model's own" if incident.origin == "serving" else "once repaired"


def heading_of_fix(incident: ReportedIncident) -> str:
    words = fix_words(incident)
    return words[0].upper() + words[1:]


def _standing(incident: ReportedIncident) -> LabelErrors | None:
    """A notice's harm has not been proved, and a withdrawn page's has been refuted."""
    is_shown = (incident.is_page or incident.confirmed) and not incident.is_withdrawn
    return incident.errors if is_shown and not (incident.harm and incident.harm.refuted) else None
