"""The Parquet files of a folder or pattern, known by their footers."""

import glob
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError, MonitorError
from monitor.traffic import names
from monitor.traffic.files.opening import files_below, partition_of, refuse_tables_around
from monitor.traffic.files.parquet_file import ParquetFile
from monitor.traffic.sources.scanned import Scanned, own_names

_SUFFIXES = (".parquet", ".parq", ".pq")
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._COPYING_")
_FOOTERS_KEPT = 200_000  # a run opens its source several times

Bounds = tuple[Any, Any]  # the least and the greatest value


@dataclass(frozen=True)
class LakeFile:
    """A file as it was when its folder was listed."""

    path: str
    size: int
    modified: int

    @property
    def place(self) -> str:
        return f"The source file {self.path}"

    def read(self, wanted: Collection[str] | None, groups: Sequence[int] | None = None) -> Iterator[Scanned]:
        """The columns of some row groups, with those that the folders' names give."""
        partition = partition_of(Path(self.path))
        try:
            file = ParquetFile(Path(self.path))
            taken = set(map(names.folded, file.names))
            constant = {name: value for name, value in partition.items() if names.folded(name) not in taken}
            own = own_names(wanted, [*file.names, *constant], self.place)
            stored = [name for name in own if name not in constant]
            for arrays in file.batches([file.names.index(name) for name in stored] or [0], groups):
                rows = len(arrays[0])
                given = {name: pa.repeat(pa.scalar(constant[name], pa.string()), rows) for name in {*own} - {*stored}}
                yield Scanned(self.place, dict(zip(stored, arrays, strict=False)) | dict(sorted(given.items())))
        finally:
            self._require_unchanged()

    def _require_unchanged(self) -> None:
        if _listed(self.path) != self:
            raise MonitorError(f"{self.place} was replaced or removed while it was read; run the command again.")


@dataclass(frozen=True)
class Footer:
    """What a file says of itself, and of one column."""

    names: tuple[str, ...]  # with those that the folders give
    rows: tuple[int, ...]  # of each row group
    bounds: tuple[Bounds | None, ...]  # of the column in each, where they are recorded
    nulls: tuple[int | None, ...]


@lru_cache(_FOOTERS_KEPT)
def footer_of(file: LakeFile, column: str) -> Footer:
    try:
        metadata = pq.read_metadata(file.path)
        leaves = [metadata.schema.column(k).path for k in range(metadata.num_columns)]
        groups = [metadata.row_group(k) for k in range(metadata.num_row_groups)]
        position = names.positions([column], leaves, file.place).get(column)
        found = [None if position is None else group.column(position).statistics for group in groups]
        bounds = tuple(map(_bounds, found))
        own = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError) as error:
        raise MonitorError(
            f"{file.place} is half written or damaged ({str(error).splitlines()[0]}); run the command again once it "
            "is whole, or remove it. Writers should give a file a name that begins with _ or . until it is done."
        ) from None
    nulls = tuple(each.null_count if each and each.has_null_count else None for each in found)
    return Footer(
        _shared((*own, *partition_of(Path(file.path)))), tuple(each.num_rows for each in groups), bounds, nulls
    )


def _bounds(statistics: Any) -> Bounds | None:
    try:
        return (statistics.min, statistics.max) if statistics and statistics.has_min_max else None
    except (ValueError, OverflowError):  # a time that Python cannot hold
        return None


@lru_cache(64)
def _shared(columns: tuple[str, ...]) -> tuple[str, ...]:
    return columns


def list_files(given: str, folder: Path, key: str) -> list[LakeFile]:
    """The Parquet files that a path or pattern names, in the order of their paths. It is relative to `folder`."""
    if "://" in given:
        raise InputError(f"{key} is a URL, and only paths can be read; mount the bucket, and give its path.")
    whole = folder / Path(given).expanduser()
    own = Path(given).expanduser().parts
    is_pattern = not whole.exists() and any(map(glob.has_magic, own))
    fixed = list(itertools.takewhile(lambda part: not glob.has_magic(part), own)) if is_pattern else own
    top = folder.joinpath(*fixed)
    if not top.exists():
        raise InputError(f"{top}, which {key} names, is not there; mount it, or correct the config.")
    refuse_tables_around(top / "_")
    tops = [str(top)]
    if is_pattern:
        matches = glob.glob(os.path.join(*own[len(fixed) :]), root_dir=top, recursive=True)
        tops = [str(top / each) for each in matches if not any(p[0] == "_" and "=" not in p for p in Path(each).parts)]
    paths = {path for each in tops for path in (files_below(each) if os.path.isdir(each) else [each])}
    found = (_listed(path) for path in sorted(paths) if _is_parquet(path))
    return [each for each in found if each and each.size]


def _listed(path: str) -> LakeFile | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return LakeFile(path, status.st_size, status.st_mtime_ns)


def _is_parquet(path: str) -> bool:
    """By its name; or by its first bytes, since Hive and Trino write no suffix."""
    if path.lower().endswith(_SUFFIXES):
        return True
    if path.endswith(_UNFINISHED) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); allow it, or move it out.") from None
