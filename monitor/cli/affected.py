"""`monitor affected`."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from monitor.cli.actions import IncidentArgument
from monitor.cli.common import ConfigOption, open_project, say, tell
from monitor.cli.outputs import check_target, csv_text, output_file
from monitor.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

_FORMULA, _NUMBER = r"^\s*[-=+@]", r"^[-+]?\d+(\.\d+)?$"


def affected(
    incident: IncidentArgument,
    out: Annotated[Path, typer.Option(help="The .parquet or .csv file to write.", show_default=False)],
    config: ConfigOption = None,
) -> None:
    """Write every row that an incident struck, with the prediction that it should have got."""
    check_target(out)
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"Cannot write rows into {out}; name a .parquet or .csv file.")

    from monitor.operations.affected import affected_rows

    with open_project(config) as project:
        rows = affected_rows(project, incident)
        with output_file(out) as file:
            count = _write(rows.tables(), file, as_csv=out.suffix.lower() == ".csv")
    say(f"{count:,} {'row' if count == 1 else 'rows'} of incident {incident}.")
    for line in rows.warnings:
        tell(f"Warning: {line}")


def _write(tables: Iterable["pa.Table"], file: BinaryIO, as_csv: bool) -> int:
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    rest = map(_without_formulas, tables) if as_csv else iter(tables)
    first, count = next(rest), 0
    with (CSVWriter if as_csv else ParquetWriter)(file, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)
            count += len(table)
    return count


def _without_formulas(table: "pa.Table") -> "pa.Table":
    import pyarrow as pa
    import pyarrow.compute as pc

    def safe(column: pa.Array) -> pa.Array:
        if not pa.types.is_string(column.type):
            return column
        risky = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER))
        texts = pa.array(map(csv_text, column.filter(risky).to_pylist()), column.type)
        return pc.replace_with_mask(column, risky.fill_null(False), texts)

    return pa.table([safe(each.combine_chunks()) for each in table.columns], list(map(csv_text, table.column_names)))
