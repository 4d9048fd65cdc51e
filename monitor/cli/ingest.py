"""`monitor ingest`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, JsonOption, ModelArgument, open_project, print_json, say

_OUTCOMES = {
    "added": "added",
    "replaced": "replaced",
    "relabelled": "given a label",
    "unchanged": "unchanged",
    "early": "kept as labels for ids that have no row yet",
    "repeated": "overruled by a later row with the same id",
    "expired": "left out because keep_rows_days has removed their days",
}


def ingest(
    model: ModelArgument,
    paths: Annotated[
        list[Path], typer.Argument(help="CSV, JSON Lines or Parquet files, or folders of them.", show_default=False)
    ],
    date_format: Annotated[
        str | None,
        typer.Option(help="A pattern such as '%d/%m/%Y %H:%M', or epoch-s, epoch-ms or excel.", show_default=False),
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="A CSV file's decimal mark: . or ,", show_default=False)] = None,
    encoding: Annotated[str, typer.Option(help="A text file's encoding.")] = "utf-8",
    null: Annotated[
        list[str] | None, typer.Option(help="Text that means a missing value in a CSV file. May be repeated.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="The rows correct stored ones: of the same ids, or without ids, of their hours."
        ),
    ] = False,
    replace_days: Annotated[
        bool, typer.Option("--replace-days", help="Rows without ids replace the whole days that they fall on.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Load scored rows, upserting by id. A file with only id and label adds labels."""
    from monitor.operations.ingest import ingest_files
    from monitor.traffic.files.reader import FileOptions

    with open_project(config) as project:
        options = FileOptions(encoding, date_format, decimal, null or ())
        outcome = ingest_files(project, model, paths, options, "days" if replace_days else replace)
    if as_json:
        print_json({"model": model, "rows": outcome.rows, **asdict(outcome)})
        return
    counts = ", ".join(f"{count:,} {_OUTCOMES[kind]}" for kind, count in asdict(outcome).items() if count)
    say(f"{model}: read {outcome.rows:,} row{'' if outcome.rows == 1 else 's'}{': ' if counts else ''}{counts}.")
