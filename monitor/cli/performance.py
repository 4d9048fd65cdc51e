"""`monitor performance`."""

import math
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import (
    ConfigOption,
    JsonOption,
    ModelArgument,
    day_option,
    open_project,
    print_json,
    print_table,
    tell,
)

if TYPE_CHECKING:
    from monitor.performance.periods import PeriodPerformance

_MOST_LABELS = 0.9
_ONLY_IN_JSON = ("average_precision", "calibration_error")


class PeriodLength(StrEnum):
    day = "day"
    week = "week"
    month = "month"


def performance(
    model: ModelArgument,
    by: Annotated[
        str | None, typer.Option(metavar="SEGMENT", help="A line for each value of this segment, worst first.")
    ] = None,
    every: Annotated[
        PeriodLength, typer.Option(help="The length of a period. Weeks begin on Monday.")
    ] = PeriodLength.day,
    since: Annotated[date | None, day_option("Only from the period of this day on.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Print how well the model predicts: measured where there are labels, and estimated without them."""
    from monitor.store.results.performance import read_performance

    with open_project(config) as project, project.database.read() as connection:
        entries = read_performance(connection, model, project.settings.model_named(model), by, every.value, since)
    entries.sort(key=lambda entry: (entry.start, -_loss(entry)))
    if as_json:
        print_json([vars(entry) for entry in entries])
    elif entries:
        _print(entries, by)
    if not entries:
        tell("No day matches." if since else f"No day of {model} is done yet; call `monitor run`.")


def _print(entries: "list[PeriodPerformance]", by: str | None) -> None:
    names = [name for name in entries[0].metrics if name not in _ONLY_IN_JSON]
    headline = "mae" if "mae" in names else "roc_auc"
    # Labels that have come so far may be those of the period's first days alone, so the estimate stands beside them.
    lines = [(entry, guess) for entry in entries for guess in (False, True) if _is_shown(entry, guess)]
    rows = [
        [entry.start, *([entry.segment] if by else []), entry.rows, entry.labelled]
        + [_cell(entry, name, guess) for name in names]
        + ["" if guess else " to ".join(map(_number, entry.intervals[headline] or ()))]
        for entry, guess in lines
    ]
    print_table(["start", *([by] if by else []), "rows", "labelled", *names, f"95% interval of {headline}"], rows)
    if any(guess and entry.labelled for entry, guess in lines):
        tell("A period that lacks many labels has two lines: its labelled rows, and an estimate for all its rows.")
    if any(guess and entry.estimated["loss"] is not None for entry, guess in lines):
        tell("~ marks an estimate made without labels. It cannot see a change in what the inputs mean for the label.")
    if any(entry.includes_harm and guess and entry.estimated["loss"] is not None for entry, guess in lines):
        tell(
            "Estimates for the days of a broken input include its harm: they take their labels from the repaired rows."
        )
    if all(entry.metrics["loss"] is None and entry.estimated["loss"] is None for entry in entries):
        tell("? marks what is unknown: a regressor's errors can be estimated only once some labels have come.")
    elif any(entry.labelled and entry.metrics["loss"] is None for entry in entries):
        tell("? marks what is unknown, as when a day's rows were gone before its performance was measured.")


def _loss(entry: "PeriodPerformance") -> float:
    """The measured one, or else the estimate. What is unknown comes last."""
    return next((each for each in (entry.metrics["loss"], entry.estimated["loss"]) if each is not None), -math.inf)


def _is_shown(entry: "PeriodPerformance", estimate: bool) -> bool:
    return entry.labelled < _MOST_LABELS * entry.rows if estimate else entry.labelled > 0


def _cell(entry: "PeriodPerformance", name: str, estimate: bool) -> str:
    value = (entry.estimated if estimate else entry.metrics)[name]
    return "?" if value is None else "~" * estimate + _number(value)


def _number(value: float) -> str:
    return f"{value:.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
