"""Empties the outbox. A message stays in it until every destination has it."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.notify import messages
from monitor.notify.queueing import is_muted, queue_messages
from monitor.notify.reports import report_path
from monitor.project.project import Project
from monitor.store.results import incidents, outbox
from monitor.store.results.outbox import StoredMessage

if TYPE_CHECKING:
    from monitor.notify.destinations import Destination, OutgoingMessage

logger = logging.getLogger(__name__)

_DEFAULT_VARIABLE = ModelSettings.model_fields["notify_env"].default
_MOST_FAILURES = 3  # in a row; then a destination is left alone until the next run


@dataclass
class Deliveries:
    """What one pass over the outbox did."""

    sent: int = 0
    problems: dict[str, str] = field(default_factory=dict)  # by destination or variable
    failures: Counter[str] = field(default_factory=Counter)

    def sentences(self) -> list[str]:
        return [f"Messages did not reach {where}: {cause}." for where, cause in self.problems.items()]


def send_messages(project: Project, names: Sequence[str]) -> Deliveries:
    """Queue what is new about these models, and send all that is waiting."""
    done = Deliveries()
    for name in names:
        variable = project.settings.model_named(name).notify_env
        if not os.environ.get(variable, "").strip():
            if variable != _DEFAULT_VARIABLE:
                done.problems[variable] = "the config names this variable, but it is not set"
            continue
        with project.database.lock(f"outbox {name}"):
            with project.database.write() as connection:
                held, waiting = queue_messages(connection, project, name), outbox.waiting(connection, name)
            if held:
                logger.info("%s: messages on open incidents are held until the runs reach the newest traffic.", name)
            if waiting:
                _deliver(project, variable, waiting, done)
    return done


def _deliver(project: Project, variable: str, waiting: Sequence[StoredMessage], done: Deliveries) -> None:
    from monitor.notify.destinations import destinations_in

    destinations = destinations_in(variable)
    if not destinations:
        done.problems[variable] = "it holds no URL"
        return
    behind = set()  # a resolution must not overtake its page
    for message in waiting:
        outgoing, reached = _outgoing(project, message), list(message.delivered_to)
        for destination in destinations:
            thread = (destination.digest, message.incident_id)
            if destination.digest in reached:
                continue
            if outgoing is None or thread in behind or not _try(destination, outgoing, done):
                behind.add(thread)
                continue
            reached.append(destination.digest)
            with project.database.write() as connection:
                outbox.mark_delivered(connection, message.id, reached)
        if all(destination.digest in reached for destination in destinations):
            with project.database.write() as connection:
                outbox.mark_done(connection, message.id)


def _try(destination: "Destination", outgoing: "OutgoingMessage", done: Deliveries) -> bool:
    if done.failures[destination.digest] >= _MOST_FAILURES:
        return False
    if cause := destination.send(outgoing):
        done.problems[str(destination)] = f"{cause}; they wait in the outbox for the next run or `monitor notify`"
        done.failures[destination.digest] += 1
        return False
    done.failures[destination.digest] = 0
    done.sent += 1
    return True


def _outgoing(project: Project, message: StoredMessage) -> "OutgoingMessage | None":
    """The message with its incident's report; None while a mute holds it back."""
    from monitor.notify.destinations import OutgoingMessage

    body, attachment = message.body, None
    if message.incident_id is not None:
        with project.database.read() as connection:
            found = incidents.find(connection, incident_id=message.incident_id)
            report = outbox.reports(connection, message.model).get(message.incident_id)
        if message.event != "resolved" and any(map(is_muted, found)):
            return None
        path = report_path(project, message.model, message.incident_id)
        if report and report.url:
            summary, *commands = body.split("\n")
            body = "\n".join([summary, f"Report: {report.url}", *commands])
        elif message.event != "resolved" and path and path.is_file():
            body, attachment = f"{body}\nReport: {path}", path
    thread = hashlib.sha256(f"{message.incident_id} {message.model}".encode()).hexdigest()[:32]
    return OutgoingMessage(message.event, f"shaploss-{thread}", message.title, body, attachment)


def send_test(project: Project, names: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Send a test message to each destination, past the outbox. Yields its name, and the cause if it failed."""
    from monitor.notify.destinations import OutgoingMessage, destinations_in

    variables = {name: project.settings.model_named(name).notify_env for name in names}
    found = {variable: destinations_in(variable) for variable in variables.values()}
    if not any(found.values()):
        raise InputError(f"{' and '.join(found)} holds no URL; set it to an Apprise URL, such as json://host/path.")
    for variable, destinations in found.items():
        message = messages.for_test([name for name in names if variables[name] == variable])
        if not destinations:
            yield variable, "it holds no URL"
        for destination in destinations:
            yield (
                str(destination),
                destination.send(OutgoingMessage("test", "shaploss-test", message.title, message.body)),
            )
