"""Ingested rows as `Traffic`."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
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
from monitor.traffic.cells import PackedCells
from monitor.traffic.rows import BadRows, DayStamp, Rows
from monitor.traffic.times import Calendar
from monitor.traffic.to_frame import (
    FramedBatch,
    Framer,
    bad_rows_by_day,
    batch_rows,
    good_rows,
    in_full_batches,
    no_rows,
    versions,
)

_PLACE = "The ingested traffic"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """Some or all of a block's rows."""

    day: date
    log: pa.Table
    cells: PackedCells

    def take(self, rows: Ints) -> "_Part":
        return self if len(rows) == len(self.log) else _Part(self.day, self.log.take(rows), self.cells.take(rows))


@dataclass(frozen=True)
class IngestedTraffic:
    """The `Traffic` of a model whose rows were loaded by `ingest`."""

    database: Database
    model: str
    settings: ModelSettings
    _warned_of: set[str] = field(default_factory=set, init=False)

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
        batches = good_rows(
            self._framed(self._parts(first, last, shard, shards), inputs, version), is_whole=shards == 1
        )
        return in_full_batches(batches, batch_rows(len(inputs)))

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        if not self._is_lenient:
            return {}
        numbers = [each for each in inputs if each.kind == "number"]
        return bad_rows_by_day(self._framed(self._parts(first, last), numbers, version, skip_absent=True))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        pieces = list(good_rows(self._framed(self._parts_with(ids), inputs, None)))
        return Rows.concat(pieces) if pieces else no_rows(self.settings, inputs)

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        frames = [part.cells.number_frame(part.log["id"].to_pylist()) for part in self._parts_with(ids)]
        return pd.concat(frames, join="inner") if frames else pd.DataFrame()

    def _parts_with(self, ids: Sequence[str]) -> Iterator[_Part]:
        wanted = values.ids(pa.array([row_id for row_id in ids if "\0" not in row_id], pa.string()))
        with self.database.read() as connection:
            if blocks := Blocks.find(connection, self.model):
                homes = set(blocks.look_up(traffic_ids.c.block_id, wanted).values())
                entries = connection.execute(select(traffic_blocks).where(traffic_blocks.c.id.in_(homes))).all()
                for entry, (log, cells) in zip(entries, blocks.contents(entries), strict=True):
                    yield _Part(entry.day, log, cells).take(np.flatnonzero(pc.is_in(log["id"], wanted)))

    @property
    def _is_lenient(self) -> bool:
        """Rows were checked when they were loaded, but not against a version that came later."""
        return self.settings.versions.may_be_several

    def _parts(self, first: date, last: date, shard: int = 0, shards: int = 1) -> Iterator[_Part]:
        with self.database.read() as connection:
            if (blocks := Blocks.find(connection, self.model)) is None:
                return
            entries = connection.execute(self._entries(first, last).where(~traffic_blocks.c.removed)).all()
            # A shard is a run of rows, so that it unpacks few blocks. Equal stamps mean equal blocks, and equal runs.
            total, offset = sum(entry.rows for entry in entries), 0
            start, stop = total * shard // shards, total * (shard + 1) // shards
            chosen = []
            for entry in entries:
                if rows := range(max(start - offset, 0), min(stop - offset, entry.rows)):
                    chosen.append((entry, rows))
                offset += entry.rows
            contents = blocks.contents([entry for entry, _ in chosen])
            for (entry, rows), (log, cells) in zip(chosen, contents, strict=True):
                yield _Part(entry.day, log, cells).take(np.arange(rows.start, rows.stop))

    def _framed(
        self, parts: Iterable[_Part], inputs: Sequence[Input], version: str | None, skip_absent: bool = False
    ) -> Iterator[FramedBatch]:
        for lot in _in_lots(parts):
            present = names.positions((each.name for each in inputs), lot[0].cells.names, _PLACE) if skip_absent else {}
            yield from self._frame(lot, [each for each in inputs if each.name in present or not skip_absent], version)

    def _frame(self, parts: Sequence[_Part], inputs: Sequence[Input], version: str | None) -> Iterator[FramedBatch]:
        log, cells = pa.concat_tables(part.log for part in parts), PackedCells.concat([part.cells for part in parts])
        days = np.repeat(np.array([part.day for part in parts], "datetime64[D]"), [len(part.log) for part in parts])
        roles, place = self.settings.columns, f"The traffic ingested for {parts[0].day}"
        needed = [wanted.name for wanted in inputs]
        logged = [name for name in (roles.prediction, roles.weight, roles.version) if name]
        found = names.positions([*needed, *logged], cells.names, place)
        self._require_same_roles(cells.names, needed, place)
        if version is not None and roles.version:
            names.require([roles.version], found, cells.names, place)
            served = pc.equal(versions(cells.column(found[roles.version]), self.settings), version)
            if not len(rows := np.flatnonzero(served.fill_null(False))):
                return
            log, cells, days = log.take(rows), cells.take(rows), days[rows]
        unlogged = self._unlogged_segments(inputs, found, place)
        names.require([name for name in needed if name not in unlogged], found, cells.names, place)

        def column(name: str) -> pa.Array | None:
            if name in unlogged:
                return pa.nulls(len(log), pa.string())
            return cells.column(found[name]) if name in found else None

        typed = set(cells.declared_text)
        declared_text = {name for name, position in found.items() if cells.names[position] in typed}
        ids, labels = log["id"].combine_chunks(), log["label"].combine_chunks()
        framer = Framer(self.settings, ids, column, _PLACE, declared_text, self._is_lenient)
        numeric = [each.name for each in inputs if each.kind != "category" and each.name != roles.offset]
        ready = [name for name in numeric if found[name] < cells.number_columns]
        features = framer.features(inputs, ready, cells.number_columns_at([found[name] for name in ready]))
        types = {name: kind for name, position in found.items() if (kind := cells.types.get(cells.names[position]))}
        yield framer.framed(features, framer.log(days, labels, log["at"], log["zoned"]), types)

    def _unlogged_segments(self, inputs: Sequence[Input], found: dict[str, int], place: str) -> set[str]:
        """A segment may be younger than the rows. A feature may not: its absence would change the loss."""
        unlogged = {name for name in self.settings.segments if name not in found and Input(name, "category") in inputs}
        for name in sorted(unlogged - self._warned_of):
            message = "%s has no column %r, so that segment is missing for such rows; ingest them again to add it."
            logger.warning(message, place, name)
        self._warned_of.update(unlogged)
        return unlogged

    def _require_same_roles(self, stored: Sequence[str], inputs: Sequence[str], place: str) -> None:
        """The id, time and label are kept apart from the cells, so one that is among them had no such role then."""
        roles = self.settings.columns
        all_inputs_known = inputs and not self._is_lenient  # a model may read the id or the time, too
        apart = {roles.label, *((roles.id, roles.timestamp) if all_inputs_known else ())} - set(inputs)
        if moved := names.positions(sorted(filter(None, apart)), stored, place):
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


def _in_lots(parts: Iterable[_Part]) -> Iterator[list[_Part]]:
    """Building frames has a fixed cost, so small blocks of one layout share it."""
    for _, alike in itertools.groupby(parts, lambda part: part.cells.layout):
        lot: list[_Part] = []
        count = 0
        for part in alike:
            if lot and count + len(part.log) > batch_rows(len(part.cells.names)):
                yield lot
                lot, count = [], 0
            lot.append(part)
            count += len(part.log)
        yield lot


def _stamp(entries: Sequence[Row[Any]]) -> DayStamp:
    marks = " ".join(f"{entry.id}.{entry.revision}" for entry in entries)
    fingerprint = hashlib.sha256(marks.encode()).hexdigest()[:32]
    return DayStamp(sum(entry.rows for entry in entries), fingerprint, any(entry.removed for entry in entries))
