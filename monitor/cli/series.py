"""`monitor series`."""

import csv
import sys
from datetime import date
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, JsonOption, ModelArgument, day_option, open_project, tell, to_json
from monitor.cli.outputs import csv_text


def series(
    model: ModelArgument,
    feature: Annotated[str | None, typer.Option(help="Only this feature.", show_default=False)] = None,
    since: Annotated[date | None, day_option("Only from this day on.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Print each feature's mean SHAP loss and excess by day, as CSV."""
    from monitor.pipeline.status import limits_of
    from monitor.store.results import states
    from monitor.store.results.series import daily_means

    count = 0
    with open_project(config) as project, project.database.read() as connection:
        for line in limits_of(project.settings.model_named(model), states.by_model(connection).get(model, {})):
            tell(line)
        rows = daily_means(connection, model, feature, since)
        if as_json:  # written row by row: years of thousands of features do not fit in memory
            sys.stdout.write("[")
            for count, row in enumerate(rows, start=1):
                sys.stdout.write((",\n" if count > 1 else "") + to_json(row))
            sys.stdout.write("]\n")
        else:
            writer = csv.DictWriter(sys.stdout, ["day", "feature", "rows", "shap_loss", "excess"], lineterminator="\n")
            writer.writeheader()
            for row in rows:
                writer.writerow(row | {"feature": csv_text(row["feature"])})
                count += 1
    if not count:
        tell("No day matches." if feature or since else f"No day of {model} is done yet; call `monitor run`.")
