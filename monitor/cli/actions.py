"""`monitor ack`, `mute` and `accept`."""

import getpass
import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, day_option, open_project, say
from monitor.errors import InputError

IncidentArgument = Annotated[int, typer.Argument(help="An id from `monitor incidents`.", show_default=False)]
ByOption = Annotated[str | None, typer.Option(help="Who does this. Default: the login name.", show_default=False)]
NoteOption = Annotated[str, typer.Option(help="Why, for the record.", show_default=False)]
CauseOption = Annotated[bool, typer.Option("--cause", help="Also the open pages of other models that share its cause.")]

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def ack(
    incident: IncidentArgument,
    cause: CauseOption = False,
    by: ByOption = None,
    note: NoteOption = "",
    config: ConfigOption = None,
) -> None:
    """Record that someone is looking at an incident. It stays open."""
    from monitor.operations import actions

    with open_project(config) as project:
        covered = actions.acknowledge(project, incident, _actor(by), note, cause)
    say(f"{_subject(covered)} acknowledged.")


def mute(
    incident: IncidentArgument,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 30m, 12h, 3d or 2w.")] = None,
    until: Annotated[date | None, day_option("Through the end of this day, UTC.")] = None,
    off: Annotated[bool, typer.Option("--off", help="End the silence now.")] = False,
    cause: CauseOption = False,
    by: ByOption = None,
    note: NoteOption = "",
    config: ConfigOption = None,
) -> None:
    """Silence an incident's page for a while."""
    from monitor.operations import actions

    if [duration is not None, until is not None, off].count(True) != 1:
        raise InputError("Say how long with exactly one of --for 3d, --until DATE and --off.")
    expiry = _after(duration) if duration is not None else datetime.combine(until, time.max, UTC) if until else None
    if expiry and expiry <= datetime.now(UTC):
        raise InputError("That silence would be over already; give a later end.")
    with open_project(config) as project:
        covered = actions.mute(project, incident, expiry, _actor(by), note, cause)
    say(f"{_subject(covered)} muted until {expiry:%Y-%m-%d %H:%M} UTC." if expiry else "The silence is lifted.")


def accept(
    incidents: Annotated[list[int], typer.Argument(help="Ids from `monitor incidents`.", show_default=False)],
    by: ByOption = None,
    note: NoteOption = "",
    config: ConfigOption = None,
) -> None:
    """Take a change as the new normal: close its incident and start a new baseline."""
    from monitor.operations import actions

    with open_project(config) as project:
        reference = actions.accept(project, incidents, _actor(by), note)
    say("Accepted.")
    if reference:
        say(f"A new baseline from {reference.start} to {reference.end} takes over once those days are final.")


def _subject(numbers: list[int]) -> str:
    return f"Incidents {', '.join(map(str, numbers))} are" if len(numbers) > 1 else f"Incident {numbers[0]} is"


def _after(duration: str) -> datetime:
    if not (match := re.fullmatch(r"(\d{1,4}) ?([mhdw])", duration.strip().lower())):
        raise InputError(f"{duration!r} is no duration; write it like 30m, 12h, 3d or 2w.")
    return datetime.now(UTC) + timedelta(**{_UNITS[match[2]]: int(match[1])})


def _actor(given: str | None) -> str:
    try:
        return given or getpass.getuser()
    except (KeyError, OSError):
        raise InputError("This account has no login name; say who you are with --by.") from None
