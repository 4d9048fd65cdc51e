"""What keeps a model's messages from people, as the last run left it, in sentences."""

from datetime import UTC, datetime

from sqlalchemy import Connection

from monitor.project.project import Project
from monitor.store.results import outbox, paging
from monitor.wording import listed


def delivery_warnings(project: Project, name: str) -> list[str]:
    variable = project.settings.model_named(name).notify_env
    with project.database.read() as connection:
        state = paging.state_of(connection, name)
        gone = [missing_urls(variable, state.urls, state.urls - state.missing_urls)] if state.missing_urls else []
        return [*undelivered_pages(connection, name), *gone, *failing_recipients(connection, name)]


def missing_urls(variable: str, known: int, present: int) -> str:
    return (
        f"{variable} held {known} URL{'' if known == 1 else 's'} and now holds {present or 'none'}, so messages wait. "
        "Restore it where the job runs, or if that is meant, call `monitor notify --forget` there."
    )


def undelivered_pages(connection: Connection, name: str) -> list[str]:
    stuck = outbox.stuck(connection, datetime.now(UTC), name)
    numbers = [str(number) for number in sorted({each.incident_id or 0 for each in stuck if each.is_undelivered_page})]
    if not numbers:
        return []
    subject = f"Page {numbers[0]} has" if len(numbers) == 1 else f"Pages {listed(numbers)} have"
    return [f"{subject} reached nobody, as far as is known; tell whoever is on call."]


def failing_recipients(connection: Connection, name: str) -> list[str]:
    causes = [cause for each in outbox.stuck(connection, datetime.now(UTC), name) for cause in each.causes]
    return [f"Messages are not reaching {cause}." for cause in dict.fromkeys(causes)]
