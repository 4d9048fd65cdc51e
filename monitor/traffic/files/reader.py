"""What the readers of all file formats share. A reader gives named columns in batches, and no meaning."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

import pandas as pd
import pyarrow as pa

from monitor.errors import InputError
from monitor.traffic.duck import connect_duckdb

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 2**21
BATCH_BYTES = 2**24  # one cell may hold all of a row's features, so cells alone do not bound a batch


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    date_format: str | None = None
    decimal: str | None = None
    nulls: Sequence[str] = ()


class TableFile(Protocol):
    """An open file of rows."""

    names: list[str]
    separator: str | None  # None where the cells have types

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]: ...

    def place_of(self, row: int) -> str:
        """Where a person finds the row with this index."""


@dataclass
class Scratch:
    """A temporary folder, and one DuckDB for all the files of a load."""

    folder: Path

    @cached_property
    def duck(self) -> "DuckDBPyConnection":
        return connect_duckdb(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "duck" in vars(self):
            self.duck.close()


def limit_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{path} has {count:,} columns and the limit is {MAX_COLUMNS:,}; leave out the unused ones.")


def plain(column: pa.Array) -> pa.Array:
    """A column in the one Arrow type that stands for its kind of values."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if getattr(column.type, "extension_name", "").startswith("pandas."):  # intervals and periods, as CSV has them
        values = pd.Series(column.type.to_pandas_dtype().__from_arrow__(column))
        column = pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    if isinstance(column.type, pa.BaseExtensionType) and column.type.extension_name == "arrow.json":
        column = column.storage
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view(), pa.null()) else column


def text_lines(path: Path, compression: str | None, encoding: str) -> Iterator[str]:
    """The lines of a text file, each with its line end as "\\n"."""
    try:
        with io.TextIOWrapper(pa.input_stream(path, compression), encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters; "
                        "give each row a line, and leave out the long columns."
                    )
                yield line.removeprefix("\ufeff")  # files that were joined have one in the middle, too
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown; name one such as cp1252 or utf-16.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text; save it as UTF-8, or pass --encoding "
            "(cp1252 for Excel's CSV in Western Europe and the Americas, utf-16 for its Unicode text)."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read to its end ({error}); export it again.") from None
