"""`monitor gate`."""

import typer

from monitor.cli.common import ConfigOption, JsonOption, ModelArgument, open_project, print_json, say, tell
from monitor.cli.ingest import DateFormatOption, DecimalOption, EncodingOption, NullOption, PathsArgument

STOPPED, UNJUDGED = 3, 4


def gate(
    model: ModelArgument,
    paths: PathsArgument,
    date_format: DateFormatOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    null: NullOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Test a batch before its predictions are used, and store nothing.

    Exits with 0 if it is sound, with 3 if an input or the service has broken, and with 4 if it cannot be judged.
    """
    from monitor.operations.remedies import gate_files
    from monitor.traffic.files.reader import FileOptions

    with open_project(config) as project:
        verdict = gate_files(project, model, paths, FileOptions(encoding, date_format, decimal, null or ()))
    if as_json:
        print_json(verdict.listed(model))
    else:
        for line in verdict.lines(model):
            say(line)
    for line in verdict.warnings:
        tell(f"Warning: {line}")
    if verdict.faults or verdict.unjudged:
        raise typer.Exit(STOPPED if verdict.faults else UNJUDGED)
