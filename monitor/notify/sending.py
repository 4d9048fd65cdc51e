"""Empties the outbox. A message stays in it until every recipient has it."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.incidents.public import public
from monitor.notify import messages
from monitor.notify.messages import OutgoingMessage
from monitor.notify.owing import Backlog
from monitor.notify.queueing import queue_messages
from monitor.notify.reports import report_path
from monitor.notify.troubles import missing_urls, undelivered_pages
from monitor.project.project import Project
from monitor.store.results import incidents, outbox, paging
from monitor.store.results.outbox import CLOSING, StoredMessage

if TYPE_CHECKING:
    from monitor.notify.recipients import Recipient

logger = logging.getLogger(__name__)

_MOST_TIMEOUTS = 3  # then a recipient gets only new messages until the next run


@dataclass
class Deliveries:
    """What one pass over the outbox did."""

    sent: int = 0
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def send_messages(project: Project, names: Sequence[str]) -> Deliveries:
    """Queue what is new about these models, and send all that is waiting."""
    sender = _Sender(project)
    unfinished = [name for name in names if sender.send_new(name)]
    # Retries come last, so that no model's old messages hold up another's new ones.
    for name in unfinished:
        sender.retry(name)
    done = sender.done
    return replace(done, errors=list(dict.fromkeys(done.errors)), warnings=list(dict.fromkeys(done.warnings)))


@dataclass
class _Sender:
    """One pass over the outbox, in which a recipient is offered each message once at most."""

    project: Project
    done: Deliveries = field(default_factory=Deliveries)
    recipients: dict[str, list["Recipient"]] = field(default_factory=dict)  # by variable
    tried: set[tuple[int, str]] = field(default_factory=set)
    timeouts: Counter[str] = field(default_factory=Counter)

    def send_new(self, name: str) -> bool:
        """Whether messages are still waiting."""
        database, settings = self.project.database, self.project.settings.model_named(name)
        present = count_urls(settings.notify_env)
        with database.lock(f"outbox {name}"):
            with database.write() as connection:
                before = paging.state_of(connection, name)
                urls = max(before.urls, present)
                state = replace(before, urls=urls, missing_urls=urls - present)
                state, held = queue_messages(connection, name, self.project.settings, state)
                if state != before:
                    paging.save(connection, name, state)
                backlog = _backlog(connection, name)
            if held:
                logger.info("%s: messages on open incidents are held until the runs reach the newest traffic.", name)
            self._report_variable(settings, state.urls, present)
            return self._deliver(settings, backlog, bool(state.missing_urls), retrying=False)

    def retry(self, name: str) -> None:
        database, settings = self.project.database, self.project.settings.model_named(name)
        with database.lock(f"outbox {name}"):
            with database.read() as connection:
                backlog, state = _backlog(connection, name), paging.state_of(connection, name)
            if self._deliver(settings, backlog, bool(state.missing_urls), retrying=True):
                with database.read() as connection:
                    self.done.errors += [f"{name}: {line}" for line in undelivered_pages(connection, name)]

    def _report_variable(self, settings: ModelSettings, known: int, present: int) -> None:
        if present < known:
            told = self.done.warnings if present else self.done.errors
            told.append(missing_urls(settings.notify_env, known, present))
        elif not present and is_expected(settings):
            self.done.errors.append(f"Messages go nowhere, since {settings.notify_env} holds no URL.")

    def _deliver(self, settings: ModelSettings, backlog: Backlog, some_are_missing: bool, retrying: bool) -> bool:
        """Whether messages are still waiting."""
        if not backlog.messages:
            return False
        recipients = self._recipients_in(settings.notify_env)
        while due := list(self._due(backlog, recipients, retrying)):
            self._offer(*min(due, key=lambda pair: self._rank(*pair)))
        finished = [each for each in backlog.messages if backlog.is_done(each, recipients, some_are_missing)]
        if finished:
            with self.project.database.write() as connection:
                for message in finished:
                    outbox.save(connection, message, done=True)
        return len(finished) < len(backlog.messages)

    def _recipients_in(self, variable: str) -> list["Recipient"]:
        from monitor.notify.recipients import recipients_in

        if variable not in self.recipients:
            self.recipients[variable] = recipients_in(variable)
        return self.recipients[variable]

    def _due(
        self, backlog: Backlog, recipients: Sequence["Recipient"], retrying: bool
    ) -> Iterator[tuple[StoredMessage, "Recipient"]]:
        for recipient in recipients:
            is_given_up = self.timeouts[recipient.digest] >= _MOST_TIMEOUTS
            for message in backlog.messages:
                if (message.id, recipient.digest) in self.tried:
                    continue
                is_new = recipient.digest not in message.attempts
                # A closing can wait; it would only lengthen the wait for a recipient that does not answer.
                in_turn = (is_new and message.event not in CLOSING) if is_given_up else (is_new or retrying)
                if in_turn and backlog.is_due(message, recipient):
                    yield message, recipient

    def _rank(self, message: StoredMessage, recipient: "Recipient") -> tuple[int, int, bool, int]:
        """Slow recipients go last, and so do the messages that have failed most often."""
        attempts = message.attempts.get(recipient.digest)
        return self.timeouts[recipient.digest], attempts.count if attempts else 0, message.event != "page", message.id

    def _offer(self, message: StoredMessage, recipient: "Recipient") -> None:
        self.tried.add((message.id, recipient.digest))
        failure = recipient.send(_outgoing(self.project, message))
        if failure is None:
            message.note_delivery(recipient.digest)
            self.done.sent += 1
        else:
            self.timeouts[recipient.digest] += failure.kind != "refused"
            unanswered = failure.kind == "unanswered" and not recipient.is_keyed
            message.note_failure(recipient.digest, f"{recipient.name}: {failure.cause}", unanswered)
            self.done.errors.append(
                f"A message may not have reached {recipient.name}: {failure.cause}."
                if unanswered
                else f"Messages did not reach {recipient.name}: {failure.cause}; they wait in the outbox for the next "
                "run or `monitor notify`."
            )
        with self.project.database.write() as connection:
            outbox.save(connection, message)


def count_urls(variable: str) -> int:
    if not os.environ.get(variable, "").strip():
        return 0  # without Apprise, which is slow to import
    from monitor.notify.recipients import urls_in

    return len(urls_in(variable))


def is_expected(settings: ModelSettings) -> bool:
    """Whether somebody has meant the model's variable to hold a URL."""
    is_named = settings.notify_env != ModelSettings.model_fields["notify_env"].default
    return is_named or bool(os.environ.get(settings.notify_env, "").strip())


def _backlog(connection: Connection, name: str) -> Backlog:
    waiting = outbox.waiting(connection, name)
    if not waiting:
        return Backlog([], {}, {}, {})
    found = {row["id"]: public(row) for row in incidents.find(connection, name)}
    return Backlog(waiting, found, outbox.newest_openings(connection, name), outbox.ends(connection, name))


def _outgoing(project: Project, message: StoredMessage) -> OutgoingMessage:
    """The message with its incident's report. That shows rows, so it is attached only if the config asks for it."""
    outgoing = OutgoingMessage(message.event, message.thread, message.title, message.body)
    path = None if message.incident_id is None else report_path(project, message.model, message.incident_id)
    if path is None or message.incident_id is None:
        return outgoing
    with project.database.read() as connection:
        report = outbox.reports(connection, message.model).get(message.incident_id)
    is_there = message.event not in CLOSING and path.is_file()
    link = report.url if report and report.url else str(path) if is_there else None
    attached = is_there and project.settings.model_named(message.model).attach_report
    return replace(outgoing, link=link, attachment=path if attached else None)


def forget_missing_urls(project: Project, names: Sequence[str]) -> None:
    """Take the URLs that the variables hold now for all there should be."""
    for name in names:
        present = count_urls(project.settings.model_named(name).notify_env)
        with project.database.lock(f"outbox {name}"), project.database.write() as connection:
            paging.save(connection, name, replace(paging.state_of(connection, name), urls=present, missing_urls=0))
            for message in () if present else outbox.waiting(connection, name):
                if message.may_have_arrived:
                    outbox.save(connection, message, done=True)
                else:  # so that it is queued again if a URL comes
                    outbox.remove(connection, message.id)


def send_test(project: Project, names: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Send a test message to each recipient, past the outbox. Yields its name, and the cause if it failed."""
    from monitor.notify.recipients import recipients_in

    variables = {name: project.settings.model_named(name).notify_env for name in names}
    found = {variable: recipients_in(variable) for variable in variables.values()}
    if not any(found.values()):
        raise InputError(f"{' and '.join(found)} holds no URL; set it to an Apprise URL, such as json://host/path.")
    for variable, recipients in found.items():
        message = messages.for_test([name for name in names if variables[name] == variable])
        if not recipients:
            yield variable, "it holds no URL"
        for recipient in recipients:
            failure = recipient.send(OutgoingMessage("test", outbox.new_thread(), message.title, message.body))
            yield recipient.name, failure.cause if failure else None
