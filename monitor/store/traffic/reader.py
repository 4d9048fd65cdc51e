"""Ingested rows as `Traffic`."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, Row, func, select

from monitor.arrays import Ints
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.store.database import Database
from monitor.store.traffic.blocks import Blocks
from monitor.store.traffic.schema import traffic_blocks, traffic_ids, traffic_models
from monitor.store.traffic.writer import changing
from monitor.traffic import names, values
from monitor.traffic.rows import DayStamp, Rows
from monitor.traffic.times import Calendar
from monitor.traffic.to_frame import Framer, batch_rows, in_full_batches, no_rows, versions


@dataclass(frozen=True)
class IngestedTraffic:
    database: Database
    model: str
    settings: ModelSettings

    def follow_calendar(self) -> None:
        """If the config's time zone has changed since the rows came, move them to their new days."""
        calendar = Calendar.of(self.settings)
        with self.database.read() as connection:
            blocks = Blocks.find(connection, self.model)
        if blocks is not None and blocks.calendar != calendar:
            with changing(self.database, self.model, calendar):
                pass

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        day = traffic_blocks.c.day
        ends = [select(end(day)).where(self._mine(), day.between(first, last)) for end in (func.min, func.max)]
        with self.database.read() as connection:
            oldest, newest = connection.execute(select(*(end.scalar_subquery() for end in ends))).one()
        return None if oldest is None else (oldest, newest)

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        with self.database.read() as connection:
            entries = connection.execute(self._entries(first, last)).all()
        return {day: _stamp(list(group)) for day, group in itertools.groupby(entries, lambda entry: entry.day)}

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        return in_full_batches(self._pieces(inputs, first, last, shard, shards, version), batch_rows(len(inputs)))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        wanted = values.ids(pa.array([row_id for row_id in ids if "\0" not in row_id], pa.string()))
        pieces: list[Rows] = []
        with self.database.read() as connection:
            if blocks := Blocks.find(connection, self.model):
                homes = set(blocks.look_up(traffic_ids.c.block_id, wanted).values())
                for entry in connection.execute(select(traffic_blocks).where(traffic_blocks.c.id.in_(homes))).all():
                    rows = np.flatnonzero(pc.is_in(blocks.log(entry.id)["id"], wanted))
                    pieces += self._framed(blocks, entry, rows, inputs, None)
        return Rows.concat(pieces) if pieces else no_rows(self.settings, inputs)

    def _pieces(
        self, inputs: Sequence[Input], first: date, last: date, shard: int, shards: int, version: str | None
    ) -> Iterator[Rows]:
        with self.database.read() as connection:
            if (blocks := Blocks.find(connection, self.model)) is None:
                return
            entries = connection.execute(self._entries(first, last).where(~traffic_blocks.c.removed)).all()
            # A shard is a run of rows, so that it unpacks few blocks. Equal stamps mean equal blocks, and equal runs.
            total, offset = sum(entry.rows for entry in entries), 0
            start, stop = total * shard // shards, total * (shard + 1) // shards
            for entry in entries:
                rows = np.arange(max(start - offset, 0), min(stop - offset, entry.rows))
                offset += entry.rows
                if len(rows):
                    yield from self._framed(blocks, entry, rows, inputs, version)

    def _framed(
        self, blocks: Blocks, entry: Row[Any], rows: Ints, inputs: Sequence[Input], version: str | None
    ) -> Iterator[Rows]:
        log, cells, roles = blocks.log(entry.id), blocks.cells(entry.id), self.settings.columns
        place = f"The traffic ingested for {entry.day}"
        needed = [wanted.name for wanted in inputs]
        logged = [name for name in (roles.prediction, roles.weight, roles.version) if name]
        found = names.positions([*needed, *logged], cells.names, place)
        self._require_same_roles(cells.names, needed, place)
        if version is not None and roles.version:
            names.require([roles.version], found, cells.names, place)
            served = pc.equal(versions(cells.column(found[roles.version]), self.settings), version)
            rows = rows[served.fill_null(False).to_numpy(zero_copy_only=False)[rows]]
        if not len(rows):
            return
        names.require(needed, found, cells.names, place)
        if len(rows) < len(log):
            log, cells = log.take(rows), cells.take(rows)
        ids, labels = log["id"].combine_chunks(), log["label"].combine_chunks()
        framer = Framer(self.settings, ids, lambda name: cells.column(found[name]) if name in found else None, place)
        width = cells.number_columns
        ready = [wanted.name for wanted in inputs if wanted.kind != "category" and found[wanted.name] < width]
        features = framer.features(inputs, ready, cells.numbers.take([found[name] for name in ready], axis=1))
        yield Rows(features, framer.log(np.full(len(ids), np.datetime64(entry.day)), labels))

    def _require_same_roles(self, stored: Sequence[str], inputs: Sequence[str], place: str) -> None:
        """The id, time and label are kept apart from the cells, so one that is among them had no such role then."""
        roles = self.settings.columns
        all_inputs_known = inputs and not self.settings.versions  # a model may read the id or the time, too
        apart = {roles.label, *((roles.id, roles.timestamp) if all_inputs_known else ())} - set(inputs)
        if moved := names.positions(sorted(apart), stored, place):
            raise InputError(
                f"{place} was loaded before `columns` named {next(iter(moved))!r}, and has another column's values "
                "in its place; ingest its files again (after a change of the id, under a new model name)."
            )

    def _mine(self) -> ColumnElement[bool]:
        model_id = select(traffic_models.c.id).where(traffic_models.c.name == self.model).scalar_subquery()
        return traffic_blocks.c.model_id == model_id

    def _entries(self, first: date, last: date) -> Any:
        entry = traffic_blocks.c
        return select(traffic_blocks).where(self._mine(), entry.day.between(first, last)).order_by(entry.day, entry.id)


def _stamp(entries: Sequence[Row[Any]]) -> DayStamp:
    marks = " ".join(f"{entry.id}.{entry.revision}" for entry in entries)
    fingerprint = hashlib.sha256(marks.encode()).hexdigest()[:32]
    return DayStamp(sum(entry.rows for entry in entries), fingerprint, any(entry.removed for entry in entries))
