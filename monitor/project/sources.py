"""Where a model's traffic is: ingested, or in the user's own table."""

import os
import weakref
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from monitor.attribution.losses.choice import loss_of, settle
from monitor.config.settings import Source
from monitor.errors import InputError
from monitor.models.inputs import Input, category_text
from monitor.models.model import Model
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
    settings = project.settings.model_named(name)
    models = [project.model(name, each) for each in versions] or project.models(name)
    objectives = [model.objective for model in models]
    if settings.task == "regression":
        if len({(objective.loss, objective.parameter) for objective in objectives}) != 1:
            return LabelRule(np.isfinite, wanted="a number")
        loss = loss_of(settle(objectives[0], 1, settings.task, settings.loss, settings.loss_parameter))
        return LabelRule(loss.accepts, wanted=f"{loss.domain}, as the loss {loss.name} needs")
    lists = [settings.classes or model.objective.classes or _numbered_classes(model) for model in models]
    lists = lists or [settings.classes or ()]
    classes = sorted({category_text(label) for labels in lists for label in labels})
    if settings.task == "binary" and (models or classes) and set(classes) <= {"0", "1"}:
        wanted = "0, 1 or a share between them (other labels are listed under `classes` in the config)"
        return LabelRule(lambda labels: (labels >= 0) & (labels <= 1), wanted=wanted)
    if not all(lists):
        return LabelRule()
    return LabelRule(classes=classes, wanted=f"one of the model's classes ({', '.join(classes[:10])})")


def _numbered_classes(model: Model) -> Sequence[object]:
    return range(model.structure.form.width) if model.structure else ()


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
