"""Reads a CSV file."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from monitor.errors import InputError
from monitor.traffic.files.reader import BATCH_BYTES, MAX_LINE_CHARACTERS, Scratch, limit_columns
from monitor.traffic.names import folded
from monitor.traffic.to_frame import batch_rows

MAX_TITLE_LINES = 100
SNIFFED_CHARACTERS = 10_000
_NOTHING = " \t\n,;|"  # all that an empty row holds


class CsvFile:
    """A `TableFile` whose header is the first row that names the key column. All rows below have as many cells."""

    separator: str | None

    def __init__(self, path: Path, lines: Iterator[str], key: tuple[str, str], scratch: Scratch) -> None:
        """`key` is a role, such as "id", and the column that has it."""
        self._path, self._scratch, self._body = path, scratch, scratch.folder / "body.csv"
        top = list(itertools.islice(lines, MAX_TITLE_LINES))
        self.separator, self.names, self._header_end = self._header(top, *key)
        limit_columns(path, len(self.names))
        self._rows_that_fit = BATCH_BYTES // max(map(len, top))
        with self._body.open("w", encoding="utf-8", newline="") as body:
            rest = itertools.chain(top[self._header_end :], lines)
            body.writelines(line if line.strip(_NOTHING) else "\n" for line in rest)
            body.write("\n")  # DuckDB drops a last row that is too long in silence, unless a line end follows it

    def _header(self, top: list[str], role: str, column: str) -> tuple[str, list[str], int]:
        wanted = folded(column)
        for line in top:
            if wanted in folded(line.replace('""', '"')):
                separator = self._separator_of(line)
                rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
                try:
                    header = next((row for row in rows if len(row) > 1 and wanted in map(folded, row)), None)
                except csv.Error:
                    break
                if header:
                    return separator, header, rows.line_num
        begins = f"it begins {top[0].strip()[:80]!r}" if "".join(top).strip() else "it is empty"
        raise InputError(
            f"{self._path} has no header with the {role} column {column!r} and at least one more ({begins}); "
            f"add one, or correct columns.{role}."
        )

    def _separator_of(self, line: str) -> str:
        # Only the header is shown to the sniffer: one broken row below would make it choose another separator.
        sample = self._scratch.folder / "header.csv"
        sample.write_text(
            line if len(line) < SNIFFED_CHARACTERS else line[:SNIFFED_CHARACTERS].replace('"', ""), encoding="utf-8"
        )
        try:
            with self._scratch.duck.cursor() as duck:
                query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, header = false, comment = '')"
                return str(duck.execute(query, [str(sample)]).fetchall()[0][0])
        except duckdb.InvalidInputException:
            return ","

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        with self._scratch.duck.cursor() as duck:
            try:
                table = duck.read_csv(
                    str(self._body),
                    auto_detect=False,
                    header=False,
                    sep=self.separator,
                    quotechar='"',
                    escapechar='"',
                    max_line_size=MAX_LINE_CHARACTERS,
                    columns={f"c{position}": "VARCHAR" for position in range(len(self.names))},
                )
                chosen = table.project(", ".join(f"c{position}" for position in columns))
                for batch in chosen.to_arrow_reader(min(batch_rows(len(columns)), self._rows_that_fit)):
                    yield batch.columns
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                raise self._malformed(error) from None

    def place_of(self, row: int) -> str:
        line, _ = next(itertools.islice(self._records(), row, None), (None, None))
        return f"line {line}" if line else f"row {row + 1} below the header"

    def _records(self) -> Iterator[tuple[int, list[str] | None]]:
        """Each row with the line of the user's file on which it begins; None for one that cannot be split."""
        with self._body.open(encoding="utf-8", newline="") as body:
            rows = csv.reader(body, delimiter=self.separator or ",", skipinitialspace=True, strict=True)
            line = self._header_end + 1
            try:
                for row in rows:
                    if row:
                        yield line, row
                    line = self._header_end + rows.line_num + 1
            except csv.Error:
                yield line, None

    def _malformed(self, error: Exception) -> InputError:
        """Names the line at fault. DuckDB's rejects count rows, which are not lines where a cell has line breaks."""
        width = len(self.names)
        for line, row in self._records():
            if row is None:
                return InputError(f"{self._path}, line {line}: a quote is not closed, or a cell is too long; mend it.")
            if len(row) < width or any(row[width:]):
                return InputError(
                    f"{self._path}, line {line}: the row has {len(row)} cells and the header {width}; "
                    f"complete or remove it, and put quotes around values that hold {self.separator!r}."
                )
        return InputError(f"{self._path} is no CSV that can be read ({str(error).splitlines()[0]}); export it again.")
