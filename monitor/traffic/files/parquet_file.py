"""Reads a Parquet file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError
from monitor.traffic.files.reader import BATCH_BYTES, limit_columns, plain
from monitor.traffic.to_frame import batch_rows


class ParquetFile:
    """A `TableFile` whose pages are checked against their checksums, where they have any."""

    separator: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        limit_columns(path, self._file.metadata.num_columns)
        # pandas saves an index of consecutive ids as a note, not as a column.
        indexes = (self._file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self._ranges = {each["name"]: each for each in indexes if isinstance(each, dict) and each["name"]}
        self.names = [*self._file.schema_arrow.names, *self._ranges]

    def batches(self, columns: Sequence[int], groups: Sequence[int] | None = None) -> Iterator[list[pa.Array]]:
        """Of all row groups, or of `groups`."""
        names = [self.names[column] for column in columns]
        stored, metadata = [name for name in names if name not in self._ranges], self._file.metadata
        starts = np.cumsum([0, *(metadata.row_group(k).num_rows for k in range(metadata.num_row_groups))])
        try:
            for run in [None] if groups is None else [[group] for group in groups] if self._ranges else [groups]:
                done = starts[run[0]] if run else 0
                for batch in self._file.iter_batches(self._batch_rows(set(stored)), run, stored):
                    positions = done + np.arange(len(batch))
                    for name, index in self._ranges.items():
                        batch = batch.append_column(name, pa.array(index["start"] + index["step"] * positions))
                    done += len(batch)
                    yield [plain(batch.column(name)) for name in names]
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _batch_rows(self, names: set[str]) -> int:
        """The first row group shows how large a row is."""
        fields, metadata = [field for field in self._file.schema_arrow if field.name in names], self._file.metadata
        rows = batch_rows(sum(max(1, field.type.num_fields) for field in fields))
        if not metadata.num_row_groups:
            return rows
        group = metadata.row_group(0)
        return int(min(rows, max(256, BATCH_BYTES * group.num_rows // max(1, group.total_byte_size))))

    def place_of(self, row: int) -> str:
        return f"row {row + 1}"

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self._path} is a damaged Parquet file ({str(error).splitlines()[0]}); export it again.")
