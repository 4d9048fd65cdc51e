"""Where a model's traffic is: ingested, or in the user's own table or files."""

import os
import weakref
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from monitor.config.settings import Source
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.project.project import Project
from monitor.store.database import Database
from monitor.store.engines import is_postgres_url, parse_url, timeout_seconds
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
    return _source_traffic(project, name, settings.source)


def traffic_warnings(traffic: Traffic, inputs: Sequence[Input] = (), version: str | None = None) -> list[str]:
    """For `check`: a missing index, repeated ids, recent rows that cannot be read and the like, a sentence each."""
    from monitor.traffic.sources.base import SourceTraffic

    found = traffic.warnings() if isinstance(traffic, SourceTraffic) else []
    if span := traffic.span():
        bad_days = traffic.bad_rows(inputs, span[1] - timedelta(days=CHECKED_DAYS - 1), span[1], version)
        found += [bad.sentence(day) for day, bad in bad_days.items()]
    return found


def label_rule(project: Project, name: str, versions: Sequence[str] = ()) -> LabelRule:
    """The labels that at least one of these versions, or of the model's, can be given."""
    from monitor.scoring.label_rule import rule_for

    models = [project.model(name, each) for each in versions] or project.models(name)
    return rule_for(project.settings.model_named(name), models)


def _source_traffic(project: Project, name: str, source: Source) -> Traffic:
    """Each kind's modules are imported only for it."""
    settings, rule = project.settings.model_named(name), partial(label_rule, project, name)
    url = os.environ.get(source.url_env) if source.url_env else None
    if source.url_env and not url:
        raise InputError(f"{source.url_env} is not set; set it to the URL of the database that holds {source.name}.")
    if source.table and (is_postgres_url(url) if url else project.database.is_postgres):
        from monitor.traffic.sources.postgres.source import PostgresTraffic

        database = Database(parse_url(url, source.url_env or "")) if url else project.database
        traffic = PostgresTraffic(database.read, settings, source, rule)
        if url:
            weakref.finalize(traffic, database.close)
        return traffic
    from monitor.traffic.sources.scanned import ScannedTraffic

    if source.files:
        from monitor.traffic.sources.lake import Lake

        return ScannedTraffic(Lake(settings, source, project.folder), settings, rule)
    from monitor.traffic.sources.connections import connect
    from monitor.traffic.sources.sql_table import SqlTable

    own = project.database.engine.url.render_as_string()
    other = connect(url or own, source.url_env or "MONITOR_DATABASE_URL", timeout_seconds())
    return ScannedTraffic(SqlTable(other, settings, source), settings, rule)
