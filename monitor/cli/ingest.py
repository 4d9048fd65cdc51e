"""`monitor ingest`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, JsonOption, open_project, print_json, say, tell
from monitor.errors import InputError

PathsArgument = Annotated[
    list[Path], typer.Argument(help="CSV, JSON Lines or Parquet files, or folders of them.", show_default=False)
]
DateFormatOption = Annotated[
    str | None,
    typer.Option(help="A pattern such as '%d/%m/%Y %H:%M', or epoch-s, epoch-ms or excel.", show_default=False),
]
DecimalOption = Annotated[str | None, typer.Option(help="A CSV file's decimal mark: . or ,", show_default=False)]
EncodingOption = Annotated[str, typer.Option(help="A text file's encoding.")]
NullOption = Annotated[
    list[str] | None, typer.Option(help="Text that means a missing value in a CSV file. May be repeated.")
]

_OUTCOMES = {
    "added": "added",
    "replaced": "replaced",
    "relabelled": "given a label",
    "unchanged": "unchanged",
    "early": "kept as labels for ids that have no row yet",
    "repeated": "overruled by a later row with the same id",
    "expired": "left out because keep_rows_days has removed their days",
    "shadows": "left out as a shadow's",
}


def ingest(
    models: Annotated[
        str, typer.Argument(help="A model's name; or several, like a,b or 'fares_*'.", show_default=False)
    ],
    paths: PathsArgument,
    date_format: DateFormatOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    null: NullOption = None,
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

    options, failed = FileOptions(encoding, date_format, decimal, null or ()), False
    with open_project(config) as project:
        names = project.settings.models_named(models)
        for name in names:
            try:
                outcome = ingest_files(project, name, paths, options, "days" if replace_days else replace)
            except InputError as error:  # the other models still get their rows
                if len(names) == 1:
                    raise
                tell(f"Error: {name}: {error}")
                failed = True
            else:
                _print(name, outcome.rows, asdict(outcome), as_json)
    if failed:
        raise typer.Exit(2)


def _print(model: str, rows: int, outcomes: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"model": model, "rows": rows, **outcomes})
        return
    counts = ", ".join(f"{count:,} {_OUTCOMES[kind]}" for kind, count in outcomes.items() if count)
    say(f"{model}: read {rows:,} row{'' if rows == 1 else 's'}{': ' if counts else ''}{counts}.")
