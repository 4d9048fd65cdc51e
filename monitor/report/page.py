"""Gathers a report's parts, and writes them as one HTML file that makes no requests."""

import base64
import hashlib
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor.errors import InputError
from monitor.files import write_whole
from monitor.progress import Progress, silently
from monitor.report import advice, remedies
from monitor.report.charts import span_of
from monitor.report.explorer import explorer_data
from monitor.report.history import DailyHistory
from monitor.report.incident import numbered
from monitor.report.overview import overview_of
from monitor.report.section import section_on
from monitor.report.subject import Entry, Subject
from monitor.wording import day_words, percent, printable

SECTIONS = 12
IN_DEPTH = 4
STALE_AFTER = timedelta(days=2)


def write_page(
    subject: Subject, out: Path, incident_id: int | None = None, progress: Progress = silently, is_served: bool = False
) -> None:
    """The report on a model, or on one of its incidents. It shows rows, so it is private unless it `is_served`."""
    page = _render(_parts(subject, incident_id, progress))
    try:
        write_whole(out, page.encode(), is_served)
    except OSError as error:
        raise InputError(f"Cannot write {out} ({error.strerror}); name another file.") from None


def _parts(subject: Subject, incident_id: int | None, progress: Progress) -> dict[str, Any]:
    history, status = DailyHistory(subject), {**subject.status, **_if_stale(subject.status)}
    incidents, single = history.incidents, incident_id is not None
    if incident_id is None:
        # Every open page has a section. A notice that is over is only listed.
        worthy = [each for each in incidents if each.is_page or each.is_open]
        shown = [each for place, each in enumerate(worthy) if place < SECTIONS or (each.is_page and each.is_open)]
    else:
        shown = [numbered(incidents, subject.name, incident_id)]
    sections = [
        section_on(history, each, in_depth=each in shown[:IN_DEPTH]) for each in progress(shown, "Explaining incidents")
    ]
    leads = single or any(each.is_page and each.is_open for each in shown)
    has_days = bool(len(history.days))
    overview = overview_of(history, in_depth=not single) if has_days else None
    pages = [each for each in incidents if each.is_page and not each.is_withdrawn and has_days]
    headline, subline = (sections[0].headline, "") if leads else advice.verdict(incidents, status["state"])
    labelled = history.days.index[history.days["labelled"] > 0]
    return {
        "subject": subject,
        "status": status,
        "written": datetime.now(UTC),
        "days": list(history.days.index),
        "versions": list(dict.fromkeys(version.name for version, _ in history.served)),
        "newest_version": history.newest_version if has_days else None,
        "lead": sections[0] if leads else None,
        "headline": headline,
        "subline": subline,
        "labels_through": labelled[-1] if len(labelled) else None,
        # In the page's order: what is going on comes before the model's performance, and what is over after it.
        "upper": [each for each in sections if each.incident.is_open or single],
        "lower": [each for each in sections if not each.incident.is_open and not single],
        "others": [(each, advice.what_happened(each)) for each in incidents if each not in shown],
        "overview": overview,
        "retraining": remedies.retraining(history) if len(labelled) and not single else "",
        "wild_days": sorted(history.wild_days),
        "mismatched": history.days["mismatched"].sum() / history.days["rows"].sum() if has_days else 0,
        "data": {
            "spans": [span_of(history, each) | {"name": f"#{each.id}", "quiet": not each.is_open} for each in pages],
            "performance": overview.series if overview else None,
            "explorer": explorer_data(history) if has_days else None,
        },
    }


def _render(parts: dict[str, Any]) -> str:
    templates = Environment(
        loader=PackageLoader("monitor.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    templates.filters |= {"day": day_words, "percent": percent}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    sources = (files("monitor.report") / "templates" / name for name in ("charts.js", "report.js"))
    script = Markup("\n".join(source.read_text(encoding="utf-8") for source in sources))
    # The page's policy allows this script by its hash, so that no text of a user's could ever run.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("report.html").render(parts, script=script, digest=digest).lstrip()


def _if_stale(status: Entry) -> dict[str, str]:
    """A good state that nothing has renewed is no longer one."""
    ran = status.get("last_success_at")
    if status["state"] != "ok" or not ran or datetime.now(UTC) - ran.replace(tzinfo=ran.tzinfo or UTC) < STALE_AFTER:
        return {}
    return {"state": "stale", "detail": f"It last ran on {day_words(ran)}; call `monitor run`."}
