"""What a page has cost, its post-mortem once it has closed, and whether to retrain."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.errors import InputError, MonitorError
from monitor.incidents.outlook import Outlook
from monitor.report.exhibit import Exhibit
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.wording import day_words, number, percent

_DAYS_AFTER = 14
_BACK = 0.1  # of the loss before, or else two standard errors of the days' means
_DEEDS = {"ack": "acknowledged", "mute": "muted", "unmute": "unmuted", "accept": "accepted"}


def cost(incident: ReportedIncident) -> str:
    """Empty while nothing is known."""
    impact = incident.impact
    sentence = impact.sentence(incident.origin)
    return sentence + " Rows without a label are priced by what the repaired prediction expects." * impact.estimated


def post_mortem(history: DailyHistory, incident: ReportedIncident) -> Exhibit:
    impact, late = incident.impact, (incident.opened_on - incident.started_on).days
    delay = "its first day" if not late else f"{late} {'day' if late == 1 else 'days'} after its first"
    table = [
        ["", "What is on record"],
        ["First bad row", _moment(impact.first_at) or f"On {day_words(incident.started_on)}"],
        ["Last bad row", _moment(impact.last_at) or "Not known"],
        ["Paged", f"On the rows of {day_words(incident.opened_on)}, {delay}"],
        *(["Acted", deed] for deed in list(_deeds(incident)) or ["Nobody, as far as the monitor was told"]),
        ["Closed", f"On {day_words(incident.resolved_on or incident.opened_on)}"],
        ["Cost", impact.sentence(incident.origin) or "Not known"],
        ["Is the loss back to normal?", _loss_since(history, incident)],
    ]
    return Exhibit("Post-mortem", "", table=table, wide=True)


def _moment(at: str | None) -> str:
    if at is None:
        return ""
    moment = datetime.fromisoformat(at)
    return f"{day_words(moment)}, {moment:%H:%M}{' UTC' * bool(moment.tzinfo)}"


def _deeds(incident: ReportedIncident) -> Iterator[str]:
    for each in incident.row.get("actions", ()):
        at = each["acted_at"].replace(tzinfo=each["acted_at"].tzinfo or UTC).astimezone(UTC)
        note = f": {each['note']}" if each["note"] else ""
        yield f"{each['actor']} {_DEEDS[each['action']]} it on {_moment(at.isoformat())}{note}"


def _loss_since(history: DailyHistory, incident: ReportedIncident) -> str:
    """Against the days before it. Only days with the same other pages as the last of those count."""
    later = [day for day in history.judged_days() if not incident.spans(day) and day > incident.started_on]
    earlier = history.days_before(incident)
    beside = history.other_pages(incident, earlier[-1:])
    earlier, later = (
        [day for day in days if history.other_pages(incident, [day]) == beside] for days in (earlier, later)
    )
    sides = earlier, history.tame(later[:_DAYS_AFTER])
    before, after = (history.days["loss"].loc[days].dropna() for days in sides)
    was, now = (history.loss(days) for days in sides)
    if not was or now is None:
        return "Not known: the days after it lack labels, or another page sets them apart from those before."
    error = float(np.nan_to_num(before.std())) * np.sqrt(1 / len(before) + 1 / len(after))
    verdict = "Yes" if now - was <= max(_BACK * was, 2 * error) else "No"
    change = percent(now / was - 1, signed=True)
    days = f"{len(after)} {'day' if len(after) == 1 else 'days'}"
    return f"{verdict}: {number(now)} on {days} after it, against {number(was)} before ({change})."


def retraining(history: DailyHistory) -> str:
    """A refit is tried only where the world has changed or the model has aged. Empty if none is due to be told."""
    pages = [each for each in history.incidents if each.is_open and each.is_page]
    if faults := sorted((each for each in pages if each.origin != "world"), key=lambda each: each.origin == "model"):
        advice = (
            Outlook("roll back", earlier_version=faults[0].values[1])
            if faults[0].versions
            else Outlook("mend the data")
        )
        return f"No training would mend incident {faults[0].id}, so no refit was tried; advice: {advice.advice_words}."
    # An open notice's advice stands, so that the two agree.
    told = [each.lead.outlook for each in history.incidents if each.is_open and each.lead.outlook]
    if not told and not pages:
        has_aged = any(each.is_open and each.kind == "performance" for each in history.incidents)
        if has_aged or not history.subject.status.get("judged_through"):
            return ""
        return "The tested days show no lasting harm, so no refit was tried; advice: do nothing."
    try:
        found = told[0] if told else history.subject.outlook()
    except (InputError, MonitorError) as error:
        return f"That could not be tried. {error}"
    except VersionUnavailableError as error:
        return f"That could not be tried. {error.__cause__}"
    return f"{str(found)[0].upper()}{str(found)[1:]}." if found else ""
