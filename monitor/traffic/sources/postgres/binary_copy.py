"""Reads a query's result as Arrow batches, through Postgres's binary COPY.

Printing floats as CSV and parsing them again takes twice as long. ADBC is no faster, and would need a second
connection, outside the transaction that holds the source's timeout and planner settings.
"""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from psycopg2.sql import SQL, Composable

from monitor.arrays import Ints
from monitor.models.compiled import outer_loop

BATCH_BYTES = 2**24
BATCH_ROWS = 16_384  # few enough to stay in the cache while the columns are picked out
_HEADER_BYTES = 19
_NAN = int(np.array(np.nan).view(np.int64))
_TRAILER = b"\xff\xff"
_YEAR_2000 = np.datetime64("2000-01-01", "us")  # from which Postgres counts microseconds


def copy_out(cursor: Any, query: Composable, types: Sequence[pa.DataType], file: IO[bytes]) -> None:
    """Write the result as an Arrow stream. Each column must be float8, timestamp or text, as `types` says."""
    schema = pa.schema([(str(position), kind) for position, kind in enumerate(types)])
    with pa.ipc.new_stream(file, schema) as writer:
        receiver = _Receiver(writer, schema)
        cursor.copy_expert(SQL("COPY ({}) TO STDOUT (FORMAT binary)").format(query), receiver)
        receiver.flush()


class _Receiver:
    """The protocol sends each row as one message, and psycopg2 hands each message to `write`."""

    def __init__(self, writer: pa.RecordBatchStreamWriter, schema: pa.Schema) -> None:
        self._writer, self._schema = writer, schema
        self._rows: list[bytes] = []
        self._size, self._skip = 0, _HEADER_BYTES

    def write(self, row: bytes) -> None:
        self._rows.append(row)
        self._size += len(row)
        if self._size > BATCH_BYTES or len(self._rows) == BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        rows, self._rows, self._size = self._rows, [], 0
        if rows:
            rows[0], self._skip = rows[0][self._skip :], 0
            if rows[-1] == _TRAILER:
                rows.pop()
        if rows:
            self._writer.write_batch(pa.record_batch(_columns(rows, self._schema.types), self._schema))


def _columns(rows: Sequence[bytes], types: Sequence[pa.DataType]) -> list[pa.Array]:
    """A row is a 2-byte count, then each field's 4-byte length (-1 for null) and its bytes."""
    packed = np.frombuffer(b"".join(rows), np.uint8)
    # The spare cells keep the columns from sharing cache sets.
    starts, sizes = np.empty((2, len(types), len(rows) + 16), np.int32)
    words = np.empty(starts.shape, np.int64)
    if not _find_fields(packed, len(rows), starts, sizes, words):
        raise ValueError("The rows of a binary COPY did not come one to a message.")
    columns = []
    for kind, start, size, word in zip(types, *(each[:, : len(rows)] for each in (starts, sizes, words)), strict=True):
        if pa.types.is_string(kind):
            # Seen as one array, the texts alternate with the bytes between them.
            offsets = pa.py_buffer(np.column_stack([start, start + size.clip(0)]).ravel())
            pieces = pa.Array.from_buffers(pa.binary(), 2 * len(rows) - 1, [None, offsets, pa.py_buffer(packed)])
            columns.append(pieces.take(pa.array(2 * np.arange(len(rows)), mask=size < 0)).cast(kind))
        elif pa.types.is_timestamp(kind):
            columns.append(pa.array(_YEAR_2000 + word.view("timedelta64[us]"), mask=size < 0))
        else:
            columns.append(pa.array(word.view(float)))
    return columns


@outer_loop
def _find_fields(packed: Ints, rows: int, starts: Ints, sizes: Ints, words: Ints) -> bool:
    """Fills in [field, row], and says whether the bytes held just so many rows. Only a field of 8 bytes has a word."""
    at = 0
    for row in range(rows):
        at += 2
        for field in range(len(starts)):
            if at + 4 > len(packed):
                return False
            size = word = 0
            for k in range(4):
                size = size << 8 | packed[np.uint64(at + k)]
            size, at = np.int32(size), at + 4  # type: ignore[assignment]
            if size == 8 and at + 8 <= len(packed):
                for k in range(8):
                    word = word << 8 | packed[np.uint64(at + k)]
            starts[field, row], sizes[field, row], words[field, row] = at, size, word if size == 8 else _NAN
            at += size * (size > 0)
    return at == len(packed)
