"""The rows that the detector names as an incident's examples, as they were logged."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from monitor.errors import InputError
from monitor.report.exhibit import Exhibit
from monitor.report.harm import heading_of_fix
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.scored import served_scores
from monitor.traffic.rows import Rows
from monitor.watching.repairing import columns_at_fault
from monitor.wording import listed, percent, printable, to_scale

_LONGEST_CELL = 40
_LONGEST_BLOCK = 4  # columns of one feature; of more, such as a block of flags, only those that are set are told
_FORMULA = re.compile(r"[=@]|[+-](?![\d.])")  # a spreadsheet would run text that begins so


def examples_of(history: DailyHistory, incident: ReportedIncident) -> list[Exhibit]:
    if not incident.harm or not (ids := incident.harm.example_ids) or not history.subject.traffic:
        return []
    version = history.main_version(history.days_of(incident))
    found = history.subject.traffic().find(version.baseline.inputs, ids)
    places = {row.id: row.Index for row in found.log[::-1].itertuples() if incident.spans(row.day.date())}
    if not places:
        raise InputError(f"The rows {listed(ids)} are no longer kept.")
    rows, classes = found.take(np.array([places[each] for each in ids if each in places])), version.explainer().classes
    table = _with_scores(history, rows)
    right = dict(zip(ids, incident.errors.examples if incident.errors else (), strict=False))
    is_many = bool(classes and len(classes) > 2)
    columns: dict[str, list[Any]] = {"Id": table["id"].tolist(), "Date": [day.date() for day in table["day"]]}
    inputs = _inputs(incident, rows, version.explainer().columns)
    predictions = {"Prediction": table["decision" if is_many else "prediction"].tolist()}
    if incident.lead.witness == "unanswered":
        predictions = {"Prediction": [None] * len(rows)}
    elif right and incident.origin != "world":
        predictions[heading_of_fix(incident)] = [right[each] for each in table["id"]]
    if classes and is_many:
        predictions = {
            name: [each if each is None else classes[int(each)] for each in own] for name, own in predictions.items()
        }
    labels = (
        {"Label": table["label" if classes else "actual"].tolist()} if history.subject.settings.columns.label else {}
    )
    # Three digits, or more where a prediction and its label share those.
    scale = float(pd.Series([table["miss"].median() / 10, table["prediction"].abs().median() / 100]).min())
    outcome = _cell_words(percent if classes else lambda value: to_scale(value, scale))
    shown = [
        ("Id", [printable(each) for each in columns["Id"]]),
        ("Date", list(map(str, columns["Date"]))),
        *((listed([name]), list(map(_cell_words(_logged), own))) for name, own in inputs.items()),
        *((name, list(map(outcome, own))) for name, own in predictions.items()),
        *((name, ["none yet" if pd.isna(each) else outcome(each) for each in own]) for name, own in labels.items()),
    ]
    exact = [*columns.items(), *inputs.items(), *predictions.items(), *labels.items()]
    copied = "\n".join("\t".join(map(_exact, line)) for line in _lines(exact))
    caption = _caption(incident) + (
        f" A prediction is the chance of the class {listed(classes[1:])}." if classes and not is_many else ""
    )
    return [Exhibit("Example rows", caption, table=_lines(shown), copied=copied, wide=True)]


def _caption(incident: ReportedIncident) -> str:
    if incident.origin == "label":
        return "The rows whose labels lie furthest from their predictions."
    if not incident.has_added_loss:
        return "Some of the rows that it struck."
    return "The rows that it harmed most." if incident.confirmed else "The rows that it seems to have harmed most."


def _with_scores(history: DailyHistory, rows: Rows) -> pd.DataFrame:
    """The log, with what each row was served by its own version."""
    settings, by_name = history.subject.settings, {version.name: version for version, _ in history.served}
    names = pd.Series(settings.versions.of_rows(rows.log))
    scores = [
        served_scores(by_name.get(name, history.newest_version), rows.take(own.index.to_numpy()), settings.threshold)
        .set_axis(own.index)
        for name, own in names.groupby(names)
    ]  # fmt: skip
    return rows.log[["id", "day", "label"]].join(pd.concat(scores))


def _inputs(incident: ReportedIncident, rows: Rows, features: Mapping[str, tuple[str, ...]]) -> dict[str, list[Any]]:
    """Every column at fault, and those that name the incident's rows."""
    named = [*columns_at_fault(incident.found.parts), *(each.column for each in incident.rows.conditions)]
    named += [column for name in incident.blamed for column in features.get(name, ()) if incident.origin == "model"]
    frame, found = rows.features[[name for name in dict.fromkeys(named) if name in rows.features]], {}
    for name in frame:
        block = next((own for own in features.values() if name in own), ())
        if sum(each in frame for each in block) <= _LONGEST_BLOCK or frame[name].ne(0).any():
            found[name] = frame[name].tolist()
    return found


def _lines(columns: list[tuple[str, list[Any]]]) -> list[list[Any]]:
    return [list(line) for line in zip(*([name, *own] for name, own in columns), strict=True)]


def _cell_words(of_number: Callable[[float], str]) -> Callable[[Any], str]:
    def words(value: Any) -> str:
        return (
            "missing"
            if pd.isna(value)
            else of_number(value)
            if isinstance(value, float)
            else printable(str(value), _LONGEST_CELL)
        )

    return words


def _logged(value: float) -> str:
    """A whole number may be a code, so it keeps all its digits."""
    return (f"{value:.0f}" if value.is_integer() or abs(value) >= 1e4 else f"{value:.4g}").replace("-", "−")


def _exact(value: Any) -> str:
    if pd.isna(value):
        return ""
    text = repr(value).removesuffix(".0") if isinstance(value, float) else printable(str(value))
    return "'" + text if isinstance(value, str) and _FORMULA.match(text) else text
