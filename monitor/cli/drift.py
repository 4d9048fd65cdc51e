"""`monitor drift`."""

from datetime import date
from pathlib import Path
from typing import Annotated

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
from monitor.cli.outputs import check_target, write_output
from monitor.errors import InputError

MOST_LINES = 30


def drift(
    model: ModelArgument,
    day: Annotated[date | None, day_option("The last day of the week to test. Default: the newest.")] = None,
    since: Annotated[date | None, day_option("Also test each day from this one on, to fill the charts.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write Evidently's HTML report for the day to this file.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Compare a week's inputs, predictions and SHAP loss with the reference, using Evidently."""
    from monitor.drift.daily import check_drift, drift_report
    from monitor.store.results.drift import scores_of

    if out is not None:
        check_target(out)
    with open_project(config) as project:
        tested = check_drift(project, model, day, since or day, progress)
        with project.database.read() as connection:
            scores = scores_of(connection, model, tested[0], tested[-1]) if tested else []
        if not scores:
            raise InputError(
                f"Model {model!r} has no rows to test{' on those days' if day or since else ''}; choose a day "
                "after the reference that `monitor run` has finished and whose rows are still kept."
            )
        if out is not None:
            write_output(out, drift_report(project, model, tested[-1]).encode())
    if as_json:
        print_json(scores)
        return
    newest = [score for score in scores if score["day"] == scores[-1]["day"]]
    known = [score for score in newest if score["score"] is not None]
    say(
        f"{sum(score['drifted'] for score in known)} of {len(known)} columns drifted in the week to {newest[0]['day']}."
    )
    if len(known) < len(newest):
        say(f"SHAP loss of {len(newest) - len(known)} features waits for labels.")
    print_table(
        ["drifted", "score", "threshold", "method", "version", "subject", "name"],
        (
            ["yes" if each["drifted"] else "no", f"{each['score']:.3g}", f"{each['threshold']:.3g}"]
            + [each[key] for key in ("method", "version", "subject", "name")]
            for each in known[:MOST_LINES]
        ),
    )
    if len(known) > MOST_LINES:
        tell(f"{len(known) - MOST_LINES} columns with lower scores are left out; --json has them all.")
