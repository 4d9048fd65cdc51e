"""`monitor compare`."""

from datetime import date
from typing import Annotated, Any

import typer

from monitor.cli.common import (
    ConfigOption,
    JsonOption,
    ModelArgument,
    day_option,
    open_project,
    print_json,
    print_table,
    say,
    tell,
)
from monitor.wording import number, percent

_SHOWN = 8  # of the features, and of the segments' values; those that differ most


def compare(
    model: ModelArgument,
    candidate: Annotated[str, typer.Argument(help="A model's file, or a version's name.", show_default=False)],
    since: Annotated[
        date | None, day_option("The first day; one after the candidate's training. Default: the last 28 with labels.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score a candidate on the rows that were served, and say whether it is better."""
    from monitor.operations.remedies import compare_candidate

    with open_project(config) as project:
        found = compare_candidate(project, model, candidate, since)
    if as_json:
        print_json(found)
    else:
        _print(found)
    for line in found["warnings"]:
        tell(f"Warning: {line}")


def _print(found: dict[str, Any]) -> None:
    share = f" ({percent(found['difference'] / found['loss'], signed=True)})" if found["loss"] else ""
    say(
        f"{found['verdict'].capitalize()}: the candidate's loss is {number(found['candidate_loss'])} against "
        f"{number(found['loss'])}{share}, on {found['rows']:,} rows from {found['since']} to {found['until']}."
    )
    if found["low"] is None:
        say("One day cannot show how much days differ; compare over more.")
    else:
        margin = f"A verdict needs all of that beyond ±{number(found['margin'])}."
        say(f"The difference is {number(found['difference'], signed=True)}, with 95% in {_interval(found)}. {margin}")
    say("It holds only if the candidate was not trained on these days.")
    say("")
    features = _largest(found["features"], [each["difference"] for each in found["features"]])
    lines = [[each["feature"], each["difference"]] for each in features]
    lines.append(["(the rest)", found["difference"] - sum(value for _, value in lines)])
    print_table(["feature", "difference in SHAP loss"], ([name, number(value, signed=True)] for name, value in lines))
    if segments := _largest(found["segments"], [each["difference"] * each["rows"] for each in found["segments"]]):
        say("")
        print_table(
            ["segment", "rows", "difference", "95% in"],
            (
                [f"{s['segment']} = {s['value']}", f"{s['rows']:,}", number(s["difference"], signed=True), _interval(s)]
                for s in segments
            ),
        )


def _largest(entries: list[dict[str, Any]], sizes: list[float]) -> list[dict[str, Any]]:
    """In the order that they have."""
    return [entries[k] for k in sorted(sorted(range(len(sizes)), key=lambda k: -abs(sizes[k]))[:_SHOWN])]


def _interval(found: dict[str, Any]) -> str:
    ends = (number(found[end], signed=True) for end in ("low", "high") if found[end] is not None)
    return " to ".join(ends)
