"""Turns the arguments of `analyze` into the settings that a config would give."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.config.section import suggestion
from monitor.config.settings import Columns, ModelSettings
from monitor.config.validation_messages import complaint
from monitor.errors import InputError

# These say where a project keeps or sends things, or list files, and would have no effect.
_PROJECT_KEYS = {
    "source",
    "keep_rows_days",
    "notify_env",
    "attach_report",
    "report_folder",
    "report_url",
    "versions",
    "columns",
    "model",
}
# How a message names an option or a key, and how a caller of `analyze` gives the same.
_AS_KEYWORDS = (
    (r"--date-format (?=['\"])", "date_format="),
    (r"--date-format", "`date_format`"),
    (r"`?\bcolumns\.(id|timestamp|label|prediction|weight|version|offset|features)\b`?", r"`\1`"),
    (r"`(\w+): true`", r"`\1=True`"),
    (r"`(\w+): ([a-z]\w*)`", r"`\1='\2'`"),
    (r"`(\w+): (-?[\d.]+)`", r"`\1=\2`"),
    (r"list another model under `versions`", "give each version's model"),
    (r", or list it under `versions` with a reference of its own", ""),
    (r"\bload (them|its labels)\b", r"add \1"),
    (r"\bname a module:function", "give a function"),
    (r"\bName a module:function", "Give a function"),
    (r"correct the config", "correct the arguments"),
    (r" in the config\b", ""),
)


def in_keywords(message: str) -> str:
    """A message that was worded for a project, with its remedies as `analyze` takes them."""
    for pattern, replacement in _AS_KEYWORDS:
        message = re.sub(pattern, replacement, message)
    return message


@contextmanager
def told_in_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (in_keywords(str(error)),)
        raise


def day_of(given: Any) -> date:
    """Text, a date or a timestamp."""
    try:
        return date.fromisoformat(str(_day(given)))
    except ValueError:
        raise InputError(f"{given!r} is no date; write it like '2022-05-24'.") from None


def settings_from(model: str | None, keywords: Mapping[str, Any]) -> ModelSettings:
    """`version` names a column. So does `features` if it is one string; a list names the model's columns."""
    known = sorted({*ModelSettings.config_keys(), *Columns.config_keys()} - _PROJECT_KEYS)
    keys: dict[str, Any] = {"model": model, "columns": {}}
    for key, value in keywords.items():
        if key in _PROJECT_KEYS:
            fix = "give `model` as {version: model}" if key == "versions" else "leave it out"
            raise InputError(f"`{key}` belongs to a project's config, and means nothing to analyze; {fix}.")
        if key not in known:
            raise InputError(f"analyze has no keyword {key!r}; {suggestion(key, known)}")
        if value is None:
            continue
        if key in Columns.model_fields and (key != "features" or isinstance(value, str)):
            keys["columns"][key] = value
        elif key == "reference":
            keys[key] = _span(value)
        elif key == "exclude" and isinstance(value, list | tuple):
            keys[key] = [_span(each) for each in value]
        else:
            keys[key] = _plain(value)
    try:
        return ModelSettings.model_validate(keys)
    except ValidationError as error:
        raise InputError(
            f"The arguments of analyze, {complaint(error).replace('at the top level', 'together')}"
        ) from None


def _span(given: Any) -> Any:
    """A pair of days, as text, dates or timestamps."""
    if isinstance(given, Mapping):
        return {key: _day(value) for key, value in given.items()}
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) != 2:
        raise InputError(
            f"{given!r} is no range of days; give the first and the last, like ('2022-01-04', '2022-04-03')."
        )
    return {"start": _day(given[0]), "end": _day(given[1])}


def _day(given: Any) -> Any:
    if isinstance(given, np.datetime64):
        return given.astype("datetime64[D]").item()
    return given.date() if isinstance(given, datetime) else given


def _plain(value: Any) -> Any:
    """Arrays and indexes as lists, and flags among names as the config's reader spells them."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [str(each) if isinstance(each, bool) else each for each in map(_plain, value)]
    return value
