"""Opens a CSV or Parquet file as named columns in batches. What the cells mean is not decided here."""

import csv
import io
import itertools
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError
from monitor.traffic.names import folded
from monitor.traffic.to_frame import batch_rows

MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 2**21
MAX_TITLE_LINES = 100
_NOTHING = " \t\n,;|"  # all that an empty row holds


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    date_format: str | None = None
    decimal: str | None = None
    nulls: Sequence[str] = ()


class TableFile(Protocol):
    names: list[str]
    separator: str | None  # None where the cells have types

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]: ...

    def place_of(self, row: int) -> str:
        """Where a person finds the row with this index."""


def open_file(path: Path, id_column: str, options: FileOptions, scratch: Path) -> TableFile:
    """The kind of file is read from its first bytes. `scratch` is an empty folder."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is a folder or a pipe; name one CSV or Parquet file.")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); name a CSV or Parquet file.") from None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a workbook or a zip archive; save the table as CSV or Parquet.")
    if start == b"PAR1":
        return ParquetFile(path)
    return CsvFile(path, "gzip" if start[:2] == b"\x1f\x8b" else None, id_column, options.encoding, scratch)


def connect_duckdb(scratch: Path) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB that downloads nothing and spills to `scratch`."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline, "temp_directory": str(scratch / "spill"), "threads": 1})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _limit_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{path} has {count:,} columns and the limit is {MAX_COLUMNS:,}; leave out the unused ones.")


class ParquetFile:
    separator: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        # pandas saves an index of consecutive ids as a note, not as a column.
        indexes = (self._file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self._ranges = {each["name"]: each for each in indexes if isinstance(each, dict) and each["name"]}
        self.names = [*self._file.schema_arrow.names, *self._ranges]
        _limit_columns(path, len(self.names))

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[column] for column in columns]
        stored, done = [name for name in names if name not in self._ranges], 0
        try:
            for batch in self._file.iter_batches(batch_rows(len(names)), columns=stored):
                positions = done + np.arange(len(batch))
                for name, index in self._ranges.items():
                    batch = batch.append_column(name, pa.array(index["start"] + index["step"] * positions))
                done += len(batch)
                yield [_plain(batch.column(name)) for name in names]
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def place_of(self, row: int) -> str:
        return f"row {row + 1}"

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self._path} is a damaged Parquet file ({str(error).splitlines()[0]}); export it again.")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view(), pa.null()) else column


class CsvFile:
    """The header is the first row that names the id column. Every row below it must have as many cells."""

    separator: str | None

    def __init__(self, path: Path, compression: str | None, id_column: str, encoding: str, scratch: Path) -> None:
        self._path, self._scratch, self._body = path, scratch, scratch / "body.csv"
        lines = self._lines(compression, encoding)
        top = list(itertools.islice(lines, MAX_TITLE_LINES))
        self.separator, self.names, self._header_end = self._header(top, id_column)
        _limit_columns(path, len(self.names))
        with self._body.open("w", encoding="utf-8", newline="") as body:
            rest = itertools.chain(top[self._header_end :], lines)
            body.writelines(line if line.strip(_NOTHING) else "\n" for line in rest)

    def _lines(self, compression: str | None, encoding: str) -> Iterator[str]:
        try:
            with io.TextIOWrapper(pa.input_stream(self._path, compression), encoding) as text:
                yield text.readline(MAX_LINE_BYTES).removeprefix("\ufeff")
                yield from iter(lambda: text.readline(MAX_LINE_BYTES), "")
        except LookupError:
            raise InputError(f"--encoding {encoding!r} is unknown; name one such as cp1252 or utf-16.") from None
        except UnicodeError:
            raise InputError(
                f"{self._path} is not {encoding} text; save it as UTF-8, or pass --encoding "
                "(cp1252 for Excel's CSV in Western Europe and the Americas, utf-16 for its Unicode text)."
            ) from None
        except OSError as error:
            raise InputError(f"{self._path} cannot be read to its end ({error}); export it again.") from None

    def _header(self, top: list[str], id_column: str) -> tuple[str, list[str], int]:
        wanted = folded(id_column)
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
            f"{self._path} has no header with the id column {id_column!r} and at least one more ({begins}); "
            "add one, or correct columns.id."
        )

    def _separator_of(self, line: str) -> str:
        # Only the header is shown to the sniffer: one broken row below would make it choose another separator.
        sample = self._scratch / "header.csv"
        sample.write_text(line, encoding="utf-8")
        try:
            with connect_duckdb(self._scratch) as duck:
                query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, header = false, comment = '')"
                return str(duck.execute(query, [str(sample)]).fetchall()[0][0])
        except duckdb.InvalidInputException:
            return ","

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        with connect_duckdb(self._scratch) as duck:
            try:
                table = duck.read_csv(
                    str(self._body),
                    auto_detect=False,
                    header=False,
                    sep=self.separator,
                    quotechar='"',
                    escapechar='"',
                    max_line_size=MAX_LINE_BYTES,
                    columns={f"c{position}": "VARCHAR" for position in range(len(self.names))},
                )
                chosen = table.project(", ".join(f"c{position}" for position in columns))
                for batch in chosen.to_arrow_reader(batch_rows(len(columns))):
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
