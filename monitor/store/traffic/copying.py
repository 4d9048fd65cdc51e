"""Moves blocks to and from Postgres by binary COPY. In a query the bytes travel as hex, at three times the cost."""

import struct
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, Table

_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_PIECE_BYTES = 2**17  # the driver copies each row twice, which costs little while it fits the cache
_PIECE = struct.Struct(">2x4xi4xi4xi4x")  # of its four fields, each after its length: the block, its size, the place
_PIECES = """
    COPY (
        SELECT block_id, length(content), place, substring(content FROM place + 1 FOR {size})
        FROM {table}, generate_series(0, length(content) - 1, {size}) AS place WHERE block_id IN ({ids})
    ) TO STDOUT (FORMAT binary)
"""


def copy_contents_in(connection: Connection, table: Table, contents: Mapping[int, bytes]) -> None:
    rows = (struct.pack(">hiii", 2, 4, block, len(content)) + content for block, content in contents.items())
    stream = BytesIO(b"".join([_HEADER, *rows, _TRAILER]))
    cursor: Any = connection.connection.cursor()
    with cursor:
        cursor.copy_expert(f"COPY {table.name} (block_id, content) FROM STDIN (FORMAT binary)", stream, 2**20)


def copy_contents_out(connection: Connection, table: Table, ids: Sequence[int]) -> dict[int, pa.Buffer]:
    received, listed = _Pieces(), ", ".join(f"{block:d}" for block in ids)
    cursor: Any = connection.connection.cursor()
    with cursor:
        # The planner takes each block for a thousand pieces, and would compile the query.
        cursor.execute("SET LOCAL jit = off")
        cursor.copy_expert(_PIECES.format(table=table.name, size=_PIECE_BYTES, ids=listed), received)
    return {block: pa.py_buffer(content) for block, content in received.contents.items()}


class _Pieces:
    """Puts contents together again. psycopg2 hands each row to `write` by itself."""

    def __init__(self) -> None:
        self.contents: dict[int, Any] = {}

    def write(self, message: bytes) -> None:
        start = len(_HEADER) * message.startswith(_HEADER)
        if len(message) - start > len(_TRAILER):
            block, size, place = _PIECE.unpack_from(message, start)
            if block not in self.contents:
                self.contents[block] = np.empty(size, np.uint8)
            piece = np.frombuffer(message, np.uint8, offset=start + _PIECE.size)
            self.contents[block][place : place + len(piece)] = piece
