"""`monitor backtest`."""

from dataclasses import asdict
from datetime import date
from statistics import fmean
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
    progress,
    say,
    tell,
)

if TYPE_CHECKING:
    from monitor.backtest.running import Backtest, FaultResult


def backtest(
    model: ModelArgument,
    feature: Annotated[
        list[str] | None, typer.Option(help="A feature to spoil. May be repeated. Default: the ten most important.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            help="Of inputs: swap, missing, stuck, units, new_category, creep, scrambled, offset, clipped, rounded, "
            "noise, sentinel, recoded, failed_join, tenth, segment, rollout, one_day. Of the world: shift. Of serving: "
            "skew, fallback, no_prediction. Of labels: label_units, label_default, label_join, label_copy. "
            "May be repeated. Default: six on each feature; all on one that is named."
        ),
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=365, help="How long each fault lasts.")] = 28,
    trials: Annotated[int, typer.Option(min=0, max=100, help="On how many dates, at most, each fault is begun.")] = 2,
    rows_per_day: Annotated[int, typer.Option(min=100, help="Bigger days are sampled.")] = 20_000,
    until: Annotated[date | None, day_option("The last day to replay.")] = None,
    version: Annotated[str | None, typer.Option(help="Default: the one at the top of the model's config.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Replay the history, as it was and with faults put in, to see what would page. Stores nothing."""
    from monitor.backtest.running import Options, run_backtest

    options = Options(feature or (), fault or (), days, trials, rows_per_day, until, version)
    with open_project(config) as project:
        result = run_backtest(project, model, options, progress)
    if as_json:
        print_json(asdict(result))
        return
    _print_history(result)
    if result.faults:
        _print_faults(result)
    elif trials:
        say("None of these faults can befall these features or this model. Those of serving need logged predictions.")
    for warning in result.warnings:
        tell(f"Warning: {warning}")


def _print_history(result: "Backtest") -> None:
    count = len(result.pages)
    say(
        f"History as it was, {result.first_day} to {result.last_day}: {count} page{'' if count == 1 else 's'} "
        f"({result.pages_per_year:.1f} a year) and {result.notices} notice{'' if result.notices == 1 else 's'}."
    )
    if count:
        say("If nothing was wrong on those days, these are false pages:")
        print_table(
            ["opened", "origin", "summary"], ([p["opened_on"], p["origin"], p["summary"]] for p in result.pages)
        )
    else:
        say("No false pages.")


def _print_faults(result: "Backtest") -> None:
    onsets = " and from ".join(str(trial.onset) for trial in result.faults[0].trials)
    say("")
    say(f"Faults put in for {result.trial_days} days from {onsets}. The first day counts as 1; - is never.")
    print_table(
        ["feature", "fault", "origin", "added loss", "days to page", "to notice", "change"], map(_row, result.faults)
    )


def _row(result: "FaultResult") -> list[str]:
    trials = result.trials
    if refusal := next((trial.refusal for trial in trials if trial.refusal), None):
        return [result.feature, result.fault, result.origin, "", "run fails", "", f"{result.change}. {refusal}"]
    wrong = dict.fromkeys(name for trial in trials for name in trial.wrong_pages)
    losses = [trial.added_loss for trial in trials if trial.added_loss is not None]
    others = dict.fromkeys(trial.origin for trial in trials if trial.origin and trial.origin != result.origin)
    return [
        result.feature,
        result.fault,
        result.origin,
        f"{fmean(losses):+.1%}" if losses else "unknown",
        ", ".join(str(trial.days_to_page or "-") for trial in trials),
        ", ".join(str(trial.days_to_notice or "-") for trial in trials),
        result.change
        + "".join(f"; paged with the origin {each}" for each in others)
        + (f"; a page blamed {', '.join(wrong)}" if wrong else ""),
    ]
