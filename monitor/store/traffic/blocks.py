"""Reads and writes one model's blocks of ingested rows, inside the caller's transaction."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sqlalchemy import Column, Connection, Row, Table, TableValuedAlias, delete, func, insert, select, update

from monitor.arrays import Ints
from monitor.store.bulk import insert_many
from monitor.store.traffic.copying import copy_contents_in, copy_contents_out
from monitor.store.traffic.schema import traffic_blocks, traffic_cells, traffic_ids, traffic_logs, traffic_models
from monitor.traffic.cells import PackedCells, table_from_bytes, table_to_bytes
from monitor.traffic.times import Calendar
from monitor.traffic.to_frame import batch_rows

LOG_COLUMNS = ["id", "label", "at", "zoned", "digest"]
MAX_BLOCKS_A_QUERY = 500


@dataclass(frozen=True)
class Blocks:
    """One model's stored blocks. A block holds rows of one day: their log (ids, times, labels) and their cells."""

    connection: Connection
    model_id: int
    calendar: Calendar  # the one by which they got their days

    @classmethod
    def find(cls, connection: Connection, model: str) -> Self | None:
        found = connection.execute(select(traffic_models).where(traffic_models.c.name == model)).first()
        return None if found is None else cls(connection, found.id, Calendar(found.timezone, found.naive_is_utc))

    def log(self, block: int) -> pa.Table:
        return table_from_bytes(self._content(traffic_logs, block))

    def cells(self, block: int) -> PackedCells:
        return PackedCells.from_bytes(self._content(traffic_cells, block))

    def contents(self, entries: Sequence[Row[Any]]) -> Iterator[tuple[pa.Table, PackedCells]]:
        """The log and the cells of each of these entries of `traffic_blocks`. Small blocks share a query."""
        start, room = 0, 0  # how many rows fit is known only once a block has shown its width
        while start < len(entries):
            ends = np.cumsum([entry.rows for entry in entries[start : start + MAX_BLOCKS_A_QUERY]])
            ids = [entry.id for entry in entries[start : start + max(1, int((ends <= room).sum()))]]
            logs, packed = self._contents_of(traffic_logs, ids), self._contents_of(traffic_cells, ids)
            for block in ids:
                log, cells = table_from_bytes(logs.pop(block)), PackedCells.from_bytes(packed.pop(block))
                room = batch_rows(len(cells.names))
                yield log, cells
            start += len(ids)

    def add(self, log: pa.Table, cells: PackedCells) -> None:
        """Store rows whose ids no block holds, in a new block for each day in `log`."""
        if not len(log):
            return
        by_day = grouped(log["day"].to_numpy())
        constants = {"model_id": self.model_id, "revision": 0, "removed": False}
        entries = [{"day": day, "rows": len(rows), **constants} for day, rows in by_day]
        created = insert(traffic_blocks).returning(traffic_blocks.c.day, traffic_blocks.c.id)
        block_of_day = {row.day: row.id for row in self.connection.execute(created, entries)}
        block_of_row, stored = np.zeros(len(log), np.int64), log.select(LOG_COLUMNS)
        for day, rows in by_day:
            block_of_row[rows] = block_of_day[day]
        self._insert_contents(traffic_logs, {block_of_day[d]: table_to_bytes(stored.take(rows)) for d, rows in by_day})
        self._insert_contents(traffic_cells, {block_of_day[day]: cells.take(rows).to_bytes() for day, rows in by_day})
        columns = {"model_id": np.full(len(log), self.model_id), "id": log["id"].combine_chunks()}
        insert_many(self.connection, traffic_ids, columns | {"block_id": block_of_row})

    def rewrite(self, block: int, log: pa.Table, cells: PackedCells | None = None) -> None:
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

    def day_of(self, block: int) -> date:
        day: date = self.connection.execute(select(traffic_blocks.c.day).filter_by(id=block)).scalar_one()
        return day

    def rows_by_day(self) -> dict[date, int]:
        entry = traffic_blocks.c
        query = select(entry.day, func.sum(entry.rows).label("rows")).filter_by(model_id=self.model_id, removed=False)
        return {row.day: int(row.rows) for row in self.connection.execute(query.group_by(entry.day))}

    def logs_of(self, day: date) -> pa.Table:
        """The logs of a day that has rows, joined."""
        ids = self.connection.scalars(select(traffic_blocks.c.id).filter_by(**self._live(day))).all()
        return pa.concat_tables(map(self.log, ids))

    def clear(self, day: date, start: np.datetime64, end: np.datetime64) -> int:
        """Delete a day's rows from one clock time to another, both included, and return how many."""
        removed = 0
        for block in self.connection.scalars(select(traffic_blocks.c.id).filter_by(**self._live(day))).all():
            log = self.log(block)
            clock = self.calendar.clock(log["at"], log["zoned"])
            if len(leaving := np.flatnonzero((start <= clock) & (clock <= end))):
                self.take_out(block, log, leaving)
                removed += len(leaving)
        return removed

    def _live(self, day: date) -> dict[str, Any]:
        return {"model_id": self.model_id, "day": day, "removed": False}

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

    def _insert_contents(self, table: Table, contents: dict[int, bytes]) -> None:
        if self.connection.dialect.name == "postgresql":
            copy_contents_in(self.connection, table, contents)
        else:
            self.connection.execute(insert(table), [{"block_id": k, "content": v} for k, v in contents.items()])

    def _contents_of(self, table: Table, ids: Sequence[int]) -> dict[int, Any]:
        if self.connection.dialect.name == "postgresql":
            return copy_contents_out(self.connection, table, ids)
        fetched = self.connection.execute(select(table.c.block_id, table.c.content).where(table.c.block_id.in_(ids)))
        return {row.block_id: row.content for row in fetched}

    def _content(self, table: Table, block: int) -> bytes:
        content: bytes = self.connection.execute(select(table.c.content).where(table.c.block_id == block)).scalar_one()
        return content


def grouped(keys: np.ndarray) -> list[tuple[Any, Ints]]:
    """Each distinct key, with the positions that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def _contents(log: pa.Table, cells: PackedCells | None) -> list[tuple[Table, bytes]]:
    packed = [(traffic_logs, table_to_bytes(log.select(LOG_COLUMNS)))]
    return packed if cells is None else [*packed, (traffic_cells, cells.to_bytes())]
