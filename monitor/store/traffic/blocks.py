"""Reads and writes one model's blocks of ingested rows, inside the caller's transaction."""

import json
import struct
from dataclasses import dataclass
from datetime import date
from io import BytesIO
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sqlalchemy import Column, Connection, Table, TableValuedAlias, delete, func, insert, select, update

from monitor.arrays import Ints
from monitor.store.bulk import insert_many
from monitor.store.traffic.schema import traffic_blocks, traffic_cells, traffic_ids, traffic_logs, traffic_models
from monitor.traffic.cells import Cells, table_from_bytes, table_to_bytes
from monitor.traffic.times import Calendar

LOG_COLUMNS = ["id", "label", "at", "zoned", "digest"]


@dataclass(frozen=True)
class Blocks:
    connection: Connection
    model_id: int
    calendar: Calendar  # the one by which they got their days

    @classmethod
    def find(cls, connection: Connection, model: str) -> Self | None:
        found = connection.execute(select(traffic_models).where(traffic_models.c.name == model)).first()
        return None if found is None else cls(connection, found.id, Calendar(found.timezone, found.naive_is_utc))

    def log(self, block: int) -> pa.Table:
        return table_from_bytes(self._content(traffic_logs, block))

    def cells(self, block: int) -> Cells:
        return Cells.from_bytes(self._content(traffic_cells, block))

    def add(self, log: pa.Table, cells: Cells) -> None:
        """Store rows whose ids no block holds, in a new block for each day in `log`."""
        days = log["day"].to_numpy()
        block_of_row = np.zeros(len(log), np.int64)
        for day, rows in grouped(days):
            entry = {"model_id": self.model_id, "day": day, "rows": len(rows), "revision": 0, "removed": False}
            block = self.connection.execute(insert(traffic_blocks).returning(traffic_blocks.c.id), entry).scalar_one()
            for table, content in _contents(log.take(rows), cells.take(rows)):
                self._insert_content(table, block, content)
            block_of_row[rows] = block
        columns = {"model_id": np.full(len(log), self.model_id), "id": log["id"].combine_chunks()}
        insert_many(self.connection, traffic_ids, columns | {"block_id": block_of_row})

    def rewrite(self, block: int, log: pa.Table, cells: Cells | None = None) -> None:
        for table, content in _contents(log, cells):
            self.connection.execute(update(table).where(table.c.block_id == block).values(content=content))
        changes = {"rows": len(log), "revision": traffic_blocks.c.revision + 1}
        self.connection.execute(update(traffic_blocks).where(traffic_blocks.c.id == block).values(changes))

    def take_out(self, block: int, log: pa.Table, leaving: Ints) -> None:
        """Remove some rows from a block, whose log becomes the rest of `log`."""
        self.forget(traffic_ids, log["id"].take(leaving))
        staying = np.setdiff1d(np.arange(len(log)), leaving)
        if len(staying):
            self.rewrite(block, log.take(staying), self.cells(block).take(staying))
        else:
            self.connection.execute(delete(traffic_blocks).where(traffic_blocks.c.id == block))

    def days_removed(self) -> list[date]:
        chosen = (traffic_blocks.c.model_id == self.model_id, traffic_blocks.c.removed)
        return list(self.connection.scalars(select(traffic_blocks.c.day).where(*chosen).distinct()))

    def look_up(self, column: Column[Any], ids: pa.Array) -> dict[str, Any]:
        """The value of a column for those ids that its table has."""
        table, given = column.table, self._listed(ids)
        # As a subquery this probes the index for each id. A join might scan the table, if its statistics are old.
        value = select(column).where(table.c.model_id == self.model_id, table.c.id == given.c.value).scalar_subquery()
        pairs = self.connection.execute(select(given.c.value, value))
        return {row_id: found for row_id, found in pairs.all() if found is not None}

    def forget(self, table: Table, ids: pa.Array) -> None:
        listed = table.c.id.in_(select(self._listed(ids).c.value))
        self.connection.execute(delete(table).where(table.c.model_id == self.model_id, listed))

    def _listed(self, ids: pa.Array) -> TableValuedAlias:
        """The ids as a table, sent as one parameter."""
        is_postgres = self.connection.dialect.name == "postgresql"
        elements = func.json_array_elements_text if is_postgres else func.json_each
        return elements(json.dumps(ids.to_pylist(), ensure_ascii=False)).table_valued("value")

    def _insert_content(self, table: Table, block: int, content: bytes) -> None:
        if self.connection.dialect.name != "postgresql":
            self.connection.execute(insert(table), {"block_id": block, "content": content})
            return
        # One row in COPY's binary format. As a parameter the bytes would travel as hex, at three times the cost.
        row = b"PGCOPY\n\xff\r\n\0" + struct.pack(">iihiii", 0, 0, 2, 4, block, len(content)) + content + b"\xff\xff"
        cursor: Any = self.connection.connection.cursor()
        with cursor:
            cursor.copy_expert(f"COPY {table.name} (block_id, content) FROM STDIN (FORMAT binary)", BytesIO(row), 2**20)

    def _content(self, table: Table, block: int) -> bytes:
        content: bytes = self.connection.execute(select(table.c.content).where(table.c.block_id == block)).scalar_one()
        return content


def grouped(keys: np.ndarray) -> list[tuple[Any, Ints]]:
    """Each distinct key, with the positions that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def _contents(log: pa.Table, cells: Cells | None) -> list[tuple[Table, bytes]]:
    packed = [(traffic_logs, table_to_bytes(log.select(LOG_COLUMNS)))]
    return packed if cells is None else [*packed, (traffic_cells, cells.to_bytes())]
