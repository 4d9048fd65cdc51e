"""`monitor notify`, and the same step at the end of `monitor run`."""

import os
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import ConfigOption, open_project, say, tell
from monitor.errors import InputError, MonitorError

if TYPE_CHECKING:
    from monitor.project.project import Project


def notify(
    model: Annotated[str | None, typer.Argument(help="Default: every model.", show_default=False)] = None,
    test: Annotated[bool, typer.Option("--test", help="Send a test message to each recipient instead.")] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Stop waiting for URLs that have left the variable.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Write the reports of open incidents and send the messages that are due, as the end of `run` does."""
    from monitor.notify.sending import forget_missing_urls

    with open_project(config) as project:
        names = [model] if model else list(project.settings.models)
        project.settings.model_named(names[0])
        if forget:
            forget_missing_urls(project, names)
        succeeded = _test(project, names) if test else send_after_run(project, names)
        variables = {project.settings.model_named(name).notify_env for name in names}
    if not any(map(os.environ.get, variables)):
        tell(f"No message was sent, since {' and '.join(sorted(variables))} is not set.")
    if not succeeded:
        raise typer.Exit(1)


def send_after_run(project: "Project", names: Sequence[str]) -> bool:
    """Whether all went well. What did not has been printed."""
    from monitor.notify.reports import write_incident_reports
    from monitor.notify.sending import send_messages

    problems = []
    for name in names:
        try:
            write_incident_reports(project, name)
        except Exception as error:  # the page must go out without its report
            if not isinstance(error, InputError | MonitorError):
                traceback.print_exc()
            problems.append(f"{name}: the reports of its incidents were not written. {error}")
    done = send_messages(project, names)
    if done.sent:
        say(f"{done.sent} message{'' if done.sent == 1 else 's'} sent.")
    for sentence in done.warnings:
        tell(f"Warning: {sentence}")
    for sentence in (*problems, *done.errors):
        tell(f"Error: {sentence}")
    return not (problems or done.errors)


def _test(project: "Project", names: Sequence[str]) -> bool:
    from monitor.notify.sending import send_test

    failed = False
    for destination, cause in send_test(project, names):
        if cause:
            tell(f"Error: The test message did not reach {destination}: {cause}.")
            failed = True
        else:
            say(f"Sent a test message to {destination}.")
    return not failed
