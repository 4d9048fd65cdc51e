"""The wording of messages."""

import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor.incidents.impact import Impact
from monitor.incidents.origins import OWNERS
from monitor.wording import listed, percent, printable

_LONGEST_TITLE, _LONGEST_LINE = 150, 700
_LONGEST_NAME = 40  # so that a title of 60 characters still has the incident's number
_STATES = {
    "failed": "the monitor's run failed",
    "unwatched": "a fault could not page",
    "no_traffic": "no traffic is reaching the monitor",
    "waiting_for_labels": "labels are missing, so only inputs and serving can page",
    "warming_up": "a new baseline is not tested yet",
    "backlog": "the runs are days behind the traffic, so pages are held back",
}
_ADDED_LOSS = "The percentage is what it adds to the mean loss of all rows, as a share of the reference's."
_BACKLOG = "If no backfill is under way, call `monitor run` without `--until`."


@dataclass(frozen=True)
class Message:
    """What goes into the outbox."""

    event: str
    title: str
    body: str

    @classmethod
    def of(cls, event: str, title: str, *lines: str) -> "Message":
        return cls(event, one_line(title, _LONGEST_TITLE), "\n".join(one_line(line) for line in lines if line))


@dataclass(frozen=True)
class OutgoingMessage:
    """A message as it is sent, in plain text."""

    event: str
    thread: str  # the same for a page and its resolution
    title: str
    body: str  # its first line is the summary
    link: str | None = None  # to the report
    attachment: Path | None = None


def one_line(text: str, longest: int = _LONGEST_LINE) -> str:
    """Users' text must not begin a new line or header."""
    shown = "".join(" " if unicodedata.category(each) in ("Cc", "Zl", "Zp") else each for each in text)
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def on_incident(incident: Mapping[str, Any]) -> Message:
    """`incident` is in its public form."""
    number, model = incident["id"], incident["model"]
    if incident["severity"] != "page":
        title, command = f"Warning: {_short(model)} has got worse (incident {number})", _command("performance", model)
        return Message.of("notice", title, incident["summary"], _origin(incident), f"By week: {command} --every week")
    return Message.of(
        "page",
        _page_title(incident),
        _with_impact(incident),
        _origin(incident),
        _ADDED_LOSS * (incident["added_loss"] is not None),
        f"To take it: monitor ack {number}",
        f"To silence it: monitor mute {number} --for 3d",
    )


def on_cause(pages: Sequence[Mapping[str, Any]]) -> Message:
    """For the pages of several models that one column broke."""
    worst, *_ = pages = _worst_first(pages)
    number, columns = worst["id"], [name for name in worst["features"] if all(name in p["features"] for p in pages)]
    models = len({page["model"] for page in pages})
    return Message.of(
        "page",
        f"Page: {listed(columns or worst['features'])} broke for {models} models (cause {worst['cause']})",
        f"{_total_impact(pages)} Worst in {_short(worst['model'])}: {worst['summary']}".strip(),
        _origin(worst),
        f"To take all: monitor ack {number} --cause",
        f"To silence all: monitor mute {number} --cause --for 3d",
        *map(_brief, pages),
    )


def on_end_of_cause(pages: Sequence[Mapping[str, Any]]) -> Message:
    word = "Withdrawn" if all(page["withdrawn"] for page in pages) else "Resolved"
    title = f"{word}: cause {pages[0]['cause']}, for {len({page['model'] for page in pages})} models"
    closed = f"Closed on {max(page['resolved_on'] for page in pages)}. {_total_impact(pages)}".strip()
    return Message.of("resolved", title, closed, *map(_brief, _worst_first(pages)))


def _worst_first(pages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """By their costs, if those can be compared; else by the loss that each adds."""
    by_cost = _have_one_unit(pages)
    return sorted(pages, key=lambda page: -((page["impact"]["cost"] if by_cost else page["added_loss"]) or 0))


def _have_one_unit(pages: Sequence[Mapping[str, Any]]) -> bool:
    impacts = [page["impact"] for page in pages]
    return all(each["cost"] is not None and each["unit"] == impacts[0]["unit"] for each in impacts)


def _total_impact(pages: Sequence[Mapping[str, Any]]) -> str:
    total = Impact.total(Impact(**page["impact"]) for page in pages)
    return (total if _have_one_unit(pages) else replace(total, cost=None)).sentence("input")


def _brief(page: Mapping[str, Any]) -> str:
    loss = "" if page["added_loss"] is None else f"{percent(page['added_loss'], signed=True)} loss"
    loss += ", estimated" * bool(loss and not page["confirmed"])
    told = "withdrawn" if page["withdrawn"] else f"{loss}. {Impact(**page['impact']).sentence('input')}".strip(". ")
    return f"{_short(page['model'])}, incident {page['id']}{': ' * bool(told)}{told}"


def _with_impact(page: Mapping[str, Any]) -> str:
    return f"{Impact(**page['impact']).sentence(page['origin'])} {page['summary']}".strip()


def on_missed(page: Mapping[str, Any]) -> Message:
    over = f"It was over when a run found it: the first good day was {page['recovered_on']}."
    return Message.of(
        "page",
        _page_title(page),
        _with_impact(page),
        over,
        _origin(page),
        _ADDED_LOSS * (page["added_loss"] is not None),
    )


def _origin(incident: Mapping[str, Any]) -> str:
    owner = OWNERS.get(incident["origin"])
    return f"Origin: {incident['origin']}." + (f" This is for {owner}." if owner else "")


def _page_title(page: Mapping[str, Any]) -> str:
    about = ["labels"] * (page["origin"] == "label") + [page["kind"], *page["features"][:2]]
    about += [f"{name} = {value}" for name, value in (page["segment"] or {}).items()]
    return f"Page: {_short(page['model'])}, incident {page['id']} ({', '.join(about)})"


def on_end(model: str, number: int, incident: Mapping[str, Any] | None) -> Message:
    """`incident` is None for a notice that corrected rows have removed."""
    about = f"{_short(model)}, incident {number}"
    if incident is None or incident["resolved_on"] is None:
        return Message.of("resolved", f"Withdrawn: {about}", "It needs no attention any more.")
    word = "Withdrawn" if incident["withdrawn"] else "Resolved"
    return Message.of("resolved", f"{word}: {about}", f"Closed on {incident['resolved_on']}. {_with_impact(incident)}")


def on_replacement(newer: Message) -> Message:
    return Message.of("replaced", "Replaced by a newer alert", newer.title)


def on_state(model: str, state: str, detail: str) -> Message:
    title = f"Warning: {_short(model)}, {_STATES.get(state, _STATES['unwatched'])} ({state})"
    detail = _BACKLOG if state == "backlog" else detail
    return Message.of(state, title, detail, "To look into it: monitor status; monitor check")


def on_recovery(model: str, state: str, detail: str) -> Message:
    return Message.of("resolved", f"Resolved: {_short(model)} is now in the state {state}", detail)


def for_test(models: list[str]) -> Message:
    return Message.of("test", "Test: SHAP loss monitor", f"Pages for {', '.join(models)} will arrive here.")


def _short(model: str) -> str:
    return printable(model, _LONGEST_NAME)


def _command(name: str, model: str) -> str:
    return f"monitor {name} {shlex.quote(model)}"
