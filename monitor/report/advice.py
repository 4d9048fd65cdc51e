"""What happened and what to do about it, in words and commands."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.incidents.sentence import event
from monitor.report.incident import ReportedIncident
from monitor.report.subject import Subject
from monitor.wording import day_words, listed


@dataclass(frozen=True)
class Advice:
    """What to do about one kind of incident."""

    action: str
    acceptable: bool = False  # whether the change may simply be the new normal


_SOURCE = "Ask the owner of the data behind {features} "
_LABELS = "Ask the owner of the labels "
_KEEP_OUT = " Do not retrain on these days until their labels are loaded again."
# By origin and kind. The empty kind stands for all others of its origin.
_ADVICE = {
    "input": {
        "swap": Advice(_SOURCE + "what changed on {day} in a mapping, a join or an export."),
        "stuck": Advice(_SOURCE + "whether a feed stopped on {day}, or a default replaced real values."),
        "missing": Advice(_SOURCE + "whether a link broke or a field was renamed on {day}."),
        "units": Advice(_SOURCE + "whether the unit changed on {day}."),
        "new_category": Advice(
            _SOURCE + "whether a value was added or respelled on {day}. A truly new one needs retraining.",
            acceptable=True,
        ),
        "scrambled": Advice(_SOURCE + "whether a join, a key or a sort order changed on {day}."),
        "input_shift": Advice(
            "Nothing, unless the move is a surprise. Then ask the owner of the data behind {features}."
        ),
        "": Advice(_SOURCE + "what changed on {day}."),
    },
    "label": {
        "units": Advice(_LABELS + "whether their unit changed on {day}." + _KEEP_OUT),
        "stuck": Advice(_LABELS + "whether a default has replaced real ones since {day}." + _KEEP_OUT),
        "scrambled": Advice(_LABELS + "whether the key that joins them to the rows changed on {day}." + _KEEP_OUT),
        "swap": Advice(_LABELS + "whether their codes changed on {day}." + _KEEP_OUT),
        "": Advice(_LABELS + "what changed on {day} in how they are made." + _KEEP_OUT),
    },
    "serving": {
        "": Advice(
            "Ask the owner of the prediction service what went live on {day}{reading}. If it was another model, list "
            "that under the model's versions."
        ),
    },
    "model": {
        "worse_version": Advice("Roll back to version {old}, and ask the model's owner how version {new} was trained."),
        "": Advice("Ask whoever released the version what changed on {day}."),
    },
    "world": {
        "shift": Advice(
            _SOURCE + "about a release or a change of practice on {day}. If the data is right, retrain.",
            acceptable=True,
        ),
        "drift": Advice(
            "Tell the model's owner. The data may well be right, and the model in need of retraining on recent days.",
            acceptable=True,
        ),
        "model_wide": Advice(
            _LABELS + "whether their unit or definition changed on {day}. If not, retrain.",
            acceptable=True,
        ),
        "performance": Advice(
            "Nothing broke, so this can wait for working hours. Ask the model's owner to retrain or recalibrate it.",
            acceptable=True,
        ),
        "volume": Advice("Nothing, unless it is a surprise. Then ask the owner of the service that logs the rows."),
    },
}
_OTHER = Advice("Ask the model's owner what changed on {day}.")
_STATES = {
    "failed": "The monitor's last run failed",
    "no_traffic": "No traffic",
    "waiting_for_labels": "Waiting for labels",
    "warming_up": "Warming up",
    "unwatched": "Not being watched",
    "never_run": "Never run",
    "stale": "The monitor has stopped running",
}


def verdict(incidents: Sequence[ReportedIncident], state: str) -> tuple[str, str]:
    """The headline for a model without an open page, and a line under it. Only judged days read as healthy."""
    if state != "ok":
        return f"{_STATES.get(state, state)}: the model's health is not known", ""
    notices = [each for each in incidents if each.is_open]
    if any(each.kind == "performance" for each in notices):
        return (
            "Nothing broke, but the model has got worse",
            "It can wait for working hours; the notice says what to do.",
        )
    closed = sum(each.is_page and not each.is_withdrawn for each in incidents)
    earlier = {0: "", 1: " The one earlier page is closed."}.get(closed, f" The {closed} earlier pages are closed.")
    moved = " Something has moved, as told below, but no harm is shown." * bool(notices)
    return "Nothing needs doing", f"No page is open.{moved}{earlier}"


def _advice_on(incident: ReportedIncident) -> Advice:
    by_kind = _ADVICE.get(incident.origin, {})
    is_mixed = incident.lead.is_break and len({part.kind for part in incident.found.parts}) > 1
    kind = "" if is_mixed or (incident.origin == "model" and not incident.versions) else incident.kind
    return by_kind.get(kind) or by_kind.get("", _OTHER)


def _words(incident: ReportedIncident) -> dict[str, str]:
    features, (new, old) = listed(incident.blamed), incident.versions or ("", "")
    return {
        "features": features or "the inputs",
        "reading": f", and how it reads {features}" if features else "",
        "day": day_words(incident.started_on),
        "new": listed([new]),
        "old": listed([old]),
    }


def what_happened(incident: ReportedIncident) -> str:
    """In the detector's words."""
    if incident.is_withdrawn:
        blamed = listed(incident.blamed) if incident.origin in ("input", "world") else ""
        evidence = "rows" if incident.origin in ("label", "serving") else "labels"
        return f"The page on {blamed or 'this model'} was withdrawn: the {evidence} did not bear it out"
    return event(incident.found).removesuffix(f"; {incident.lead.outlook}")  # which has a place of its own


def what_to_do(incident: ReportedIncident) -> str:
    action = _advice_on(incident).action.format_map(_words(incident))
    if outlook := incident.lead.outlook:
        action = f"Nothing broke, so this can wait for working hours. For the model's owner: {outlook.advice_words}."
    if incident.is_withdrawn or (not incident.is_open and not incident.is_page):
        return "Nothing: it is closed."
    if not incident.is_open:
        cause = f" If its cause is still unknown, {action[0].lower()}{action[1:]}" * action.startswith("Ask")
        return f"Nothing now: it closed on {day_words(incident.resolved_on or incident.opened_on)}.{cause}"
    if incident.recovered_on:
        return f"It seems to be over since {day_words(incident.recovered_on)}, and closes by itself if that holds."
    return action if incident.is_page or action.startswith("Nothing") else f"This can wait for working hours. {action}"


def commands(subject: Subject, incident: ReportedIncident, example_id: str | None) -> list[tuple[str, str]]:
    """Each with what it is for."""
    if not subject.has_project:
        return []
    found = []
    if incident.is_open:
        found.append(("Say that you have it", f"monitor ack {incident.id}"))
        found.append(("Silence it meanwhile", f"monitor mute {incident.id} --for 3d"))
        if _advice_on(incident).acceptable:
            found.append(("Take it as the new normal", f"monitor accept {incident.id}"))
    if incident.lead.is_fault and not incident.is_withdrawn:
        found.append(("List the rows that it struck", f"monitor affected {incident.id} --out rows.csv"))
    if example_id is not None and (words := [subject.name, example_id]) and all(map(str.isprintable, words)):
        method = [] if incident.confirmed else ["--method", "shap"]
        dashes = ["--"] * any(word.startswith("-") for word in words)
        found.append(("Explain an example row", shlex.join(["monitor", "explain", *method, *dashes, *words])))
    return found
