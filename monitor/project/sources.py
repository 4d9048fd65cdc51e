"""Where a model's traffic is: ingested, or in the user's own table."""

import os
import weakref
from collections.abc import Sequence
from datetime import timedelta

from monitor.config.settings import Source
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.project.project import Project
from monitor.store.database import Database
from monitor.store.engines import parse_url
from monitor.store.traffic.reader import IngestedTraffic
from monitor.traffic.labels import LabelRule
from monitor.traffic.rows import Traffic

CHECKED_DAYS = 14  # the newest, in which `check` looks for bad rows


def open_traffic(project: Project, name: str) -> Traffic:
    settings = project.settings.model_named(name)
    if settings.source is None:
        ingested = IngestedTraffic(project.database, name, settings)
        ingested.follow_calendar()
        return ingested
    from monitor.traffic.postgres.source import SourceTraffic

    database = _source_database(project, name, settings.source)
    traffic = SourceTraffic(database.read, settings, settings.source, lambda: label_rule(project, name))
    if database is not project.database:
        weakref.finalize(traffic, database.close)
    return traffic


def traffic_warnings(traffic: Traffic, inputs: Sequence[Input] = (), version: str | None = None) -> list[str]:
    """For `check`: a missing index, repeated ids, recent rows that cannot be read and the like, a sentence each."""
    from monitor.traffic.postgres.inspection import source_warnings
    from monitor.traffic.postgres.source import SourceTraffic

    found = source_warnings(traffic) if isinstance(traffic, SourceTraffic) else []
    if span := traffic.span():
        bad_days = traffic.bad_rows(inputs, span[1] - timedelta(days=CHECKED_DAYS - 1), span[1], version)
        found += [bad.sentence(day) for day, bad in bad_days.items()]
    return found


def label_rule(project: Project, name: str, versions: Sequence[str] = ()) -> LabelRule:
    """The labels that at least one of these versions, or of the model's, can be given."""
    from monitor.scoring.label_rule import rule_for

    models = [project.model(name, each) for each in versions] or project.models(name)
    return rule_for(project.settings.model_named(name), models)


def _source_database(project: Project, name: str, source: Source) -> Database:
    if source.url_env is None:
        database, variable = project.database, "MONITOR_DATABASE_URL"
    elif url := os.environ.get(source.url_env):
        database, variable = Database(parse_url(url, source.url_env)), source.url_env
    else:
        raise InputError(f"{source.url_env} is not set; set it to the URL of the Postgres that holds {source.table}.")
    if not database.is_postgres:
        raise InputError(
            f"Model {name!r} reads a source table, but {variable} names no Postgres; "
            "set it to one, or name another variable in source.url_env."
        )
    return database
