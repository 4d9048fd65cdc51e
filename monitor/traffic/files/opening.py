"""Finds the files of a load, and opens each with the reader of its format."""

import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from monitor.config.settings import Columns
from monitor.errors import InputError
from monitor.traffic.files.parquet_file import ParquetFile
from monitor.traffic.files.reader import FileOptions, Scratch, TableFile, text_lines

_FORMATS = "CSV, JSON Lines or Parquet"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# The files of these tables include rows that were deleted or rewritten, which only their logs tell apart.
_TABLE_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The files, each once, and those below the folders in the order of their names."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            refuse_tables_around(path)
            files = sorted(file for file in map(Path, files_below(path)) if not file.is_file() or file.stat().st_size)
        if not files:
            raise InputError(f"The folder {path} holds no file with rows; name one that has {_FORMATS} files.")
        found |= {Path(os.path.realpath(file)): file for file in files}
    return list(found.values())


def files_below(top: Path | str) -> Iterator[str]:
    """Names that begin with _ or . are a writer's own notes, such as _SUCCESS, or unfinished work."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be opened ({error.strerror}); allow it, or name the other files.")

    def is_data(name: str) -> bool:
        return not name.startswith(".") and ("=" in name or not name.startswith("_"))

    visited = set()  # links may lead in a circle
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in visited:
            folders.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        if any(log.partition("/")[0] in folders for log in _TABLE_LOGS):
            _refuse_table(Path(folder))
        folders[:] = sorted(filter(is_data, folders))
        yield from (os.path.join(folder, name) for name in filter(is_data, files))


def refuse_tables_around(path: Path) -> None:
    for outer in path.resolve().parents:
        _refuse_table(outer)


def _refuse_table(folder: Path) -> None:
    for log, kind in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise InputError(f"{folder} is {kind} table, whose files hold deleted rows too; export it.")


def partition_of(path: Path) -> dict[str, str | None]:
    """The columns that folders named `column=value` give to all rows of a file."""
    pairs = (part.split("=", 1) for part in Path(os.path.abspath(path)).parent.parts if "=" in part)
    return {unquote(name): None if value == _NO_PARTITION else unquote(value) for name, value in pairs}


def open_file(path: Path, roles: Columns, options: FileOptions, scratch: Scratch) -> TableFile:
    """The format is read from the first bytes. A file must be done with before the next is opened."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is a pipe or a device; name a {_FORMATS} file, or a folder of them.")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); name a {_FORMATS} file.") from None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a workbook or a zip archive; save the table as {_FORMATS}.")
    if start == b"PAR1":
        return ParquetFile(path)

    from monitor.traffic.files.csv_file import CsvFile
    from monitor.traffic.files.json_file import JsonLinesFile

    lines = partial(text_lines, path, "gzip" if start[:2] == b"\x1f\x8b" else None, options.encoding)
    opening = "".join("".join(itertools.islice(itertools.filterfalse(str.isspace, lines()), 2)).split(maxsplit=2))
    if opening.startswith("[{"):
        raise InputError(f"{path} is one JSON array; write each row's object on a line of its own (jq -c '.[]').")
    if opening.startswith(('{"', "{'", "{}")):
        return JsonLinesFile(path, lines, scratch)
    return CsvFile(path, lines(), ("id", roles.id) if roles.id else ("timestamp", roles.timestamp), scratch)
