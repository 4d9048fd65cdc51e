"""What `monitor check` says of a model's messages. Nothing is sent."""

from collections.abc import Iterator

from monitor.checks.check_result import CheckResult
from monitor.notify.sending import count_urls, is_expected
from monitor.notify.troubles import failing_recipients, missing_urls, undelivered_pages
from monitor.project.project import Project
from monitor.store.results import paging

_TOPIC = "messages"


def check_messages(project: Project, name: str) -> list[CheckResult]:
    settings = project.settings.model_named(name)
    variable, present = settings.notify_env, count_urls(settings.notify_env)
    with project.database.read() as connection:
        state = paging.state_of(connection, name)
        warnings = [*undelivered_pages(connection, name), *failing_recipients(connection, name)]
    if present < state.urls or state.missing_urls:
        warnings.append(missing_urls(variable, state.urls, min(present, state.urls - state.missing_urls)))
    elif not present and is_expected(settings):
        warnings.append(f"{variable} holds no URL here; set it where the job runs, or messages go nowhere.")
    found = [CheckResult("warning", _TOPIC, line) for line in warnings]
    if present:
        found += _destinations(variable)
    return found


def _destinations(variable: str) -> Iterator[CheckResult]:
    from monitor.notify.recipients import UNUSABLE, destinations_in

    for destination in destinations_in(variable):
        name, count, first = destination.name, len(destination.recipients), destination.recipients[0]
        if first.service is None:
            yield CheckResult("error", _TOPIC, f"Messages cannot go to {name}: {UNUSABLE}; correct it.")
            continue
        yield CheckResult("ok", _TOPIC, f"Messages go to {name}{f', to {count} recipients' if count > 1 else ''}.")
        if not destination.is_whole:
            told = (
                f"Apprise ignores or objects to a part of {name}, such as an address; `apprise --dry-run -v` names it."
            )
            yield CheckResult("warning", _TOPIC, told)
        if first.cannot_close:
            told = f"{name} would open a new alert for a resolution, so it is sent none; close its alerts by hand."
            yield CheckResult("warning", _TOPIC, told)
