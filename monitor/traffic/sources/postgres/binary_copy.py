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

BATCH_BYTES = 2**24
BATCH_ROWS = 8192  # few enough to stay in the cache while each column is picked out
_HEADER_BYTES = 19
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
    packed = b"".join([*rows, bytes(8)])  # padded, since 8 bytes are read at a null too
    row_sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    row_ends = row_sizes.cumsum()
    position, columns = row_ends - row_sizes + 2, []

    def read(kind: str, starts: Ints) -> Any:
        at_every_byte: Any = np.ndarray(len(packed) - 7, f">{kind}", packed, strides=(1,))
        return at_every_byte[starts].astype(kind)

    for kind in types:
        sizes, starts = read("i4", position), position + 4
        null, position = sizes < 0, starts + sizes.clip(0)
        if pa.types.is_string(kind):
            # Seen as one array, the texts alternate with the bytes between them.
            offsets = pa.py_buffer(np.column_stack([starts, position]).ravel().astype(np.int32))
            pieces = pa.Array.from_buffers(pa.binary(), 2 * len(rows) - 1, [None, offsets, pa.py_buffer(packed)])
            columns.append(pieces.take(pa.array(2 * np.arange(len(rows)), mask=null)).cast(kind))
        elif pa.types.is_timestamp(kind):
            columns.append(pa.array(_YEAR_2000 + read("i8", starts).astype("timedelta64[us]"), mask=null))
        else:
            columns.append(pa.array(np.where(null, np.nan, read("f8", starts))))
    if not np.array_equal(position, row_ends):
        raise ValueError("The rows of a binary COPY did not come one to a message.")
    return columns
