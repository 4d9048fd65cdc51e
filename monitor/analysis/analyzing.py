"""`analyze`: a model and a table in; incidents, series, performance and a report out."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monitor.analysis.detecting import find_incidents
from monitor.analysis.keywords import in_keywords, settings_from, told_in_keywords
from monitor.analysis.result import Analysis
from monitor.analysis.table_traffic import MemoryTable, TableTraffic
from monitor.config.settings import ModelSettings
from monitor.config.versions import VERSION_FIELD, filled_in
from monitor.errors import InputError
from monitor.models.inputs import category_text
from monitor.models.loading import load_model
from monitor.models.model import Model
from monitor.models.naming import with_categories
from monitor.models.oracle import COMPARED_ROWS, library_agrees
from monitor.progress import Progress, shown, silently
from monitor.scoring.configured_model import load_as_configured
from monitor.scoring.deployment import Deployment
from monitor.scoring.label_rule import rule_for
from monitor.scoring.patterns import available_versions
from monitor.scoring.scored_days import ScoredDays
from monitor.traffic import names
from monitor.traffic.files.validation import Expected


def analyze(
    model: Any,
    rows: Any,
    *,
    timestamp: str,
    label: str | None = None,
    reference: Sequence[Any] | Mapping[str, Any],
    name: str = "model",
    progress: bool = True,
    date_format: str | None = None,
    **keywords: Any,
) -> Analysis:
    """Run the monitor over a table of scored rows, as the nightly job would have.

    `model` is a fitted model, a function of a DataFrame or the path of a model file. For a model that was retrained,
    it is a mapping from version to any of those, or a path that holds {version}, and `version` names the column.
    Without a model, pass None with `features`, `task` and `prediction`: a surrogate is fitted to the predictions.
    `label` may be left out too, and every harm is then an estimate.
    `rows` is a pandas, polars or Arrow table. `reference` is the first and the last of some healthy days that the
    model was not trained on. Other keywords are the config's keys (`segments=["site"]`) and the roles of columns
    (`prediction="served"`). `name` is what the report calls the model. `date_format` is a strptime pattern, or
    "epoch-s", "epoch-ms" or "excel", for timestamps that cannot be read without one.
    """
    keywords |= {"timestamp": timestamp, "label": label, "reference": reference}
    with told_in_keywords():
        result = _analyze(model, MemoryTable(rows), name, shown if progress else silently, date_format, keywords)
    result.warnings[:] = map(in_keywords, result.warnings)
    return result


def _analyze(
    model: Any, table: MemoryTable, name: str, progress: Progress, date_format: str | None, keywords: dict[str, Any]
) -> Analysis:
    imitated = model is None or keywords.get("surrogate")
    deployment, expected, traffic = (_imitated if imitated else _deployed)(model, table, name, date_format, keywords)
    history, settings = ScoredDays(deployment, progress=progress), deployment.settings
    newest = (traffic.span() or (settings.reference.end,))[-1]
    if bad := history.scorer.unscorable_rows(settings.reference.start, newest):
        raise InputError(bad[min(bad)].example)
    sums = dict(history.sums(history.days(settings.reference.start, newest, with_excluded=True)))

    def load_candidate(given: Any) -> Model:
        read = load_model(given, trusted_pickle=settings.trusted_pickle, features=settings.features)
        return _for_table(read, settings, table)

    def read_batch(rows: Any) -> TableTraffic:
        return TableTraffic(MemoryTable(rows), expected, date_format, needs_labels=False)

    result = Analysis(history, sums, find_incidents(history, sums, progress), read_batch, load_candidate)
    result.warnings += traffic.warnings
    return result


def _imitated(
    model: Any, table: MemoryTable, name: str, date_format: str | None, keywords: dict[str, Any]
) -> tuple[Deployment, Expected, TableTraffic]:
    from monitor.surrogate.outline import outline_of
    from monitor.surrogate.surrogates import Surrogates

    if model is None and not all(keywords.get(key) is not None for key in ("features", "task", "prediction")):
        raise InputError(
            "Without a model, a surrogate is fitted to the logged predictions; pass features=[...], prediction= with "
            "their column, and task='regression' or 'binary'."
        )
    settings = settings_from(None if model is None else "model", keywords)
    outline = outline_of(settings)
    expected = Expected(settings, [outline.inputs], rule_for(settings, [outline]))
    traffic = TableTraffic(table, expected, date_format)
    black_box = None if model is None else partial(load_as_configured, model, settings, Path())
    surrogates = Surrogates(settings, lambda: traffic, black_box=black_box)
    return Deployment(name, settings, surrogates.traffic, surrogates.model, surrogates=surrogates), expected, traffic


def _deployed(
    model: Any, table: MemoryTable, name: str, date_format: str | None, keywords: dict[str, Any]
) -> tuple[Deployment, Expected, TableTraffic]:
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    is_versioned = isinstance(model, Mapping) or VERSION_FIELD in (source or "")
    if is_versioned != bool(keywords.get("version")):
        raise InputError(
            "`version` names the column that says which version scored a row, and `model` then is a mapping from "
            "version to model, or a path that holds {version}; give both, or neither."
        )
    source_of, versions = _sources(model, source, is_versioned)
    features = keywords.get("features")
    listed = None if features is None or isinstance(features, str) else list(features)

    @cache
    def read(version: str) -> Model:
        return load_model(source_of(version), trusted_pickle=bool(keywords.get("trusted_pickle")), features=listed)

    keywords["task"] = keywords.get("task") or read(versions[0]).objective.task
    if keywords["task"] is None:
        raise InputError("The model does not say what it predicts; pass task='regression', 'binary' or 'multiclass'.")
    settings = settings_from(VERSION_FIELD if is_versioned else "model", keywords)

    @cache
    def load(version: str) -> Model:
        return _for_table(read(version), settings, table)

    models = _loadable(load, versions)
    expected = Expected(settings, [each.inputs for each in models], rule_for(settings, models))
    traffic = TableTraffic(table, expected, date_format)
    return Deployment(name, settings, lambda: traffic, load, traffic.as_given), expected, traffic


def _sources(model: Any, path: str | None, is_versioned: bool) -> tuple[Callable[[str], Any], list[str]]:
    """What to load for a version, and the first and the newest version."""
    if not is_versioned:
        return lambda _: path or model, [str(ModelSettings.model_fields["version"].default)]
    by_name = {} if path else {category_text(version): each for version, each in model.items()}
    versions = available_versions(path, Path()) if path else list(by_name)
    if not versions:
        raise InputError(f"`model` gives no version: {f'no file matches {path}' if path else 'it is empty'}.")

    def source_of(version: str) -> Any:
        if not path and version not in by_name:
            raise InputError(f"`model` has no version {version!r}; add it.")
        return filled_in(path, version) if path else by_name[version]

    return source_of, list(dict.fromkeys([versions[0], versions[-1]]))


def _loadable(load: Callable[[str], Model], versions: Sequence[str]) -> list[Model]:
    """The first must load. Rows of another that does not are left out, with a warning."""
    models = [load(versions[0])]
    with suppress(InputError):
        models += map(load, versions[1:])
    return models


def _for_table(model: Model, settings: ModelSettings, table: MemoryTable) -> Model:
    named = _with_table_names(model, settings, table)
    return load_as_configured(_with_table_categories(named, settings, table), settings, Path())


def _with_table_names(model: Model, settings: ModelSettings, table: MemoryTable) -> Model:
    """A model that does not know its columns' names reads those that have no other role, in the table's order."""
    own = [each.name for each in model.inputs]
    if own and (model.named or len(names.positions(own, table.names, "The table")) == len(own)):
        return model
    roles = set(settings.columns.model_dump().values())
    free = [name for name in table.names if name not in roles]
    if len(free) != len(own):
        free = [name for name in free if name not in settings.segments]
    if own and len(free) != len(own):
        raise InputError(
            f"The model reads {len(own)} columns without knowing their names, and the table has {len(free)} besides "
            "the timestamp and label; list them in its order, like features=['age', 'price']."
        )
    return load_model(model, features=free)


def _with_table_categories(model: Model, settings: ModelSettings, table: MemoryTable) -> Model:
    """A model that has kept only the codes of a column takes their names from the table's Categorical."""
    found = names.positions((each.name for each in model.inputs), table.names, "The table")
    coded = {model.inputs[k].name for k in model.coded} - settings.categories.keys()
    if not coded or len(found) < len(model.inputs):
        return model
    first = np.arange(min(len(table), COMPARED_ROWS))
    given = pd.DataFrame({each.name: table.given(table.names[found[each.name]], first) for each in model.inputs})
    categories = {name: given[name].cat.categories.tolist() for name in coded if given[name].dtype == "category"}
    return with_categories(model, categories) if categories and library_agrees(model, given) else model
