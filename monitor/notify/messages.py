"""The wording of messages."""

import shlex
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_LONGEST_TITLE, _LONGEST_LINE = 150, 700  # PagerDuty keeps 1,024 characters, and the link must be among them
_STATES = {
    "failed": "the monitor's run failed",
    "unwatched": "a fault could not page",
    "no_traffic": "no traffic is reaching the monitor",
}


@dataclass(frozen=True)
class Message:
    """What goes into the outbox."""

    event: str
    title: str
    body: str

    @classmethod
    def of(cls, event: str, title: str, *lines: str) -> "Message":
        return cls(event, one_line(title, _LONGEST_TITLE), "\n".join(one_line(line) for line in lines if line))


def one_line(text: str, longest: int = _LONGEST_LINE) -> str:
    """Users' text must not begin a new line or header."""
    shown = "".join(" " if unicodedata.category(each) in ("Cc", "Zl", "Zp") else each for each in text)
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def on_incident(incident: Mapping[str, Any]) -> Message:
    number, model, details = incident["id"], incident["model"], incident["details"]
    about = [incident["kind"], *incident["features"][:2]]
    about += [f"{name} = {value}" for name, value in (details.get("segment") or {}).items()]
    if incident["severity"] != "page":
        title = f"Warning: {model} has got worse (incident {number})"
        return Message.of(
            "notice", title, incident["summary"], f"By week: {_command('performance', model)} --every week"
        )
    return Message.of(
        "page",
        f"Page: {model}, incident {number} ({', '.join(about)})",
        incident["summary"],
        "Added loss is a share of the mean loss on the reference days.",
        f"To take it: monitor ack {number}",
        f"To silence it: monitor mute {number} --for 3d",
    )


def on_end(model: str, number: int, incident: Mapping[str, Any] | None) -> Message:
    """`incident` is None for a notice that corrected rows have removed."""
    if incident is None or incident["resolved_on"] is None:
        return Message.of("resolved", f"Withdrawn: {model}, incident {number}", "It needs no attention any more.")
    word = "Withdrawn" if incident["summary"].startswith("Withdrawn") else "Resolved"
    closed = f"Closed on {incident['resolved_on']}."
    return Message.of("resolved", f"{word}: {model}, incident {number}", closed, incident["summary"])


def on_state(model: str, state: str, detail: str) -> Message:
    title = f"Warning: {model}, {_STATES[state]} ({state})"
    return Message.of(state, title, detail, "To look into it: monitor status; monitor check")


def on_recovery(model: str, state: str, detail: str) -> Message:
    return Message.of("resolved", f"Resolved: {model} is now in the state {state}", detail)


def for_test(models: list[str]) -> Message:
    return Message.of("test", "Test: SHAP loss monitor", f"Pages for {', '.join(models)} will arrive here.")


def _command(name: str, model: str) -> str:
    return f"monitor {name} {shlex.quote(model)}"
