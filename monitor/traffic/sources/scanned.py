"""A source that only hands over its rows. Their days, hashes and shards are worked out here."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Ints
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import EXACT_WHOLE
from monitor.traffic import names, values
from monitor.traffic.cells import text_hashes
from monitor.traffic.files.nested import as_json
from monitor.traffic.labels import LabelRule
from monitor.traffic.rows import DayStamp
from monitor.traffic.sources import complaints
from monitor.traffic.sources.base import INSPECTED_DAYS, Kinds, SourceBatch, SourceTraffic, types_of
from monitor.traffic.times import Calendar, read_times
from monitor.traffic.to_frame import batch_rows

EARLIEST, LATEST = date(1901, 1, 3), date(2199, 12, 28)
_ISO_DATE = r"^\d{4}-\d\d-\d\d"  # only such text sorts by time


@dataclass(frozen=True)
class Scanned:
    """Some rows of a table, by the table's own names for its columns."""

    place: str
    columns: Mapping[str, pa.Array]
    labels: pa.Array | None = None  # from a second table
    disputed: pa.Array | None = None  # flags the rows for which that has differing labels

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def filter(self, kept: pa.Array) -> "Scanned":
        labels, disputed = (None if each is None else each.filter(kept) for each in (self.labels, self.disputed))
        return Scanned(self.place, {name: each.filter(kept) for name, each in self.columns.items()}, labels, disputed)


class ScannedTable(ABC):
    """A table or a folder, with its labels. `wanted` names the columns to read if they are there; None is all."""

    place: str
    place_of_labels: str

    @abstractmethod
    def span(self, first: date, last: date) -> tuple[date, date] | None: ...

    @abstractmethod
    def between(self, wanted: Collection[str] | None, first: date, last: date) -> Iterator[Scanned]:
        """The rows of these days, and maybe others."""

    @abstractmethod
    def with_ids(self, wanted: Collection[str] | None, ids: Sequence[str]) -> Iterator[Scanned]:
        """The rows with these ids, and maybe others."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    def marked(self, first: date, last: date) -> tuple[Iterable[tuple[date, int, int]], Iterable[Scanned]]:
        """The days' rows in two lots: a day, a count and a hash for each part that need not be read, and the rest."""
        return (), self.between(None, first, last)


class ScannedTraffic(SourceTraffic):
    """The `Traffic` of a `ScannedTable`."""

    def __init__(self, table: ScannedTable, settings: ModelSettings, label_rule: Callable[[], LabelRule]) -> None:
        super().__init__(settings, label_rule)
        self._table, self._roles = table, settings.columns

    @property
    def _place_of_labels(self) -> str:
        return self._table.place_of_labels

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        return self._table.span(max(first, EARLIEST), min(last, LATEST))

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        first, last = max(first, EARLIEST), min(last, LATEST)
        rows, totals = Counter[date](), Counter[date]()
        known, unread = self._table.marked(first, last)
        for day, count, mark in known:
            rows[day] += count
            totals[day] += mark
        for scanned in self._on_days(unread, first, last):
            joined = {} if scanned.labels is None else {"\0label": scanned.labels}
            days, hashes = self._days(scanned), _row_hashes({**scanned.columns, **joined})
            for day, own in pd.Series(hashes).groupby(days):
                rows[day.date()] += len(own)
                totals[day.date()] += int(own.to_numpy().sum())
        marks = {day: hashlib.sha256(f"{rows[day]} {totals[day] % 2**64}".encode()).hexdigest()[:32] for day in rows}
        return {day: DayStamp(rows[day], marks[day]) for day in sorted(rows)}

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        frames, skipped = [pd.DataFrame()], {names.folded(name or "") for name in (self._roles.id, self._roles.label)}
        for scanned in self._found(None, ids):
            kept = {name: each for name, each in scanned.columns.items() if names.folded(name) not in skipped}
            numbers = {name: values.numbers(each) for name, each in kept.items() if values.is_numeric(each.type)}
            frames.append(pd.DataFrame(numbers, self._ids(scanned).to_pylist()))
        found = pd.concat(frames)
        return found[~found.index.duplicated()]

    def warnings(self) -> list[str]:
        found, span = self._table.warnings(), self.span()
        if span is None or not self._roles.id:
            return found
        first, hashes, disputed = span[1] - timedelta(days=INSPECTED_DAYS - 1), [], 0
        for scanned in self._on_days(self._table.between(self._wanted({}), first, span[1]), first, span[1]):
            hashes.append(text_hashes(self._ids(scanned)))
            disputed += 0 if scanned.disputed is None else scanned.disputed.true_count
        if extra := sum(map(len, hashes)) - len(np.unique(np.concatenate(hashes))):
            found.append(complaints.repeated_ids(self._table.place, extra))
        return [*found, complaints.disputed_labels(self._place_of_labels, disputed)] if disputed else found

    def _between(self, kinds: Kinds, first: date, last: date, shard: int, shards: int) -> Iterator[SourceBatch]:
        first, last = max(first, EARLIEST), min(last, LATEST)
        for scanned in self._on_days(self._table.between(self._wanted(kinds), first, last), first, last):
            batch = self._batch(scanned, kinds)
            yield batch if shards == 1 else batch.filter(pa.array((text_hashes(batch.ids) >> 8) % shards == shard))

    def _with_ids(self, kinds: Kinds, ids: Sequence[str]) -> Iterator[SourceBatch]:
        return (self._batch(scanned, kinds) for scanned in self._found(self._wanted(kinds), ids))

    def _found(self, wanted: Collection[str] | None, ids: Sequence[str]) -> Iterator[Scanned]:
        if self._roles.id:
            candidates: Iterable[Scanned] = self._table.with_ids(wanted, ids)
        else:  # an id that was made here begins with its day
            days = pd.to_datetime([each[:10] for each in ids], format="%Y-%m-%d", errors="coerce").dropna()
            candidates = (each for day in sorted(set(days.date)) for each in self._on_day(day))
        for scanned in self._on_days(candidates, EARLIEST, LATEST):
            if len(own := scanned.filter(pc.is_in(self._ids(scanned), pa.array(ids, pa.string())))):
                yield own

    def _on_day(self, day: date) -> Iterator[Scanned]:
        return self._on_days(self._table.between(None, day, day) if EARLIEST <= day <= LATEST else (), day, day)

    def _wanted(self, kinds: Kinds) -> Collection[str] | None:
        roles = self._roles
        return [*filter(None, (roles.id, roles.timestamp, roles.label)), *kinds] if roles.id else None

    def _on_days(self, batches: Iterable[Scanned], first: date, last: date) -> Iterator[Scanned]:
        for scanned in _joined(batches):
            times = column_named(scanned, self._roles.timestamp)
            scanned = scanned.filter(times.is_valid()) if times.null_count else scanned
            days = self._days(scanned)
            inside = (days >= np.datetime64(first)) & (days <= np.datetime64(last))
            if inside.any():
                yield scanned if inside.all() else scanned.filter(pa.array(inside))

    def _days(self, scanned: Scanned) -> np.ndarray:
        return days_of(column_named(scanned, self._roles.timestamp), self.calendar, scanned.place)

    def _ids(self, scanned: Scanned) -> pa.Array:
        """Without an id column, the day and a hash of all but the label, which may be filled in later."""
        if self._roles.id:
            return id_texts(column_named(scanned, self._roles.id), scanned.place).fill_null("")
        label = names.folded(self._roles.label or "")
        hashes = _row_hashes({name: each for name, each in scanned.columns.items() if names.folded(name) != label})
        days = pa.array(self._days(scanned)).cast(pa.string())
        return pc.binary_join_element_wise(days, pa.array(hashes).cast(pa.string()), "/")

    def _batch(self, scanned: Scanned, kinds: Kinds) -> SourceBatch:
        roles, own, place = self._roles, list(scanned.columns), scanned.place
        found = names.positions(filter(None, [*kinds, roles.label]), own, place)
        names.require(filter(None, (roles.prediction, roles.weight, roles.version, roles.features)), found, own, place)
        columns = {name: scanned.columns[own[k]] for name, k in found.items()}
        labels = columns.pop(roles.label or "", pa.nulls(len(scanned), pa.string()))
        if roles.features and not pa.types.is_struct(columns[roles.features].type):
            columns[roles.features] = as_json(columns[roles.features])
        for name, column in columns.items():
            if name != roles.features and pa.types.is_nested(column.type):
                raise InputError(f"{place} has {name!r} as {column.type}, which cannot be read; give numbers or text.")
        at, zoned = read_times(column_named(scanned, roles.timestamp))
        labels = labels if scanned.labels is None else scanned.labels
        return SourceBatch(place, self._ids(scanned), at, zoned, labels, columns, types_of(columns))


def column_named(scanned: Scanned, name: str) -> pa.Array:
    return scanned.columns[own_name(name, list(scanned.columns), scanned.place)]


def own_name(name: str, present: Sequence[str], place: str) -> str:
    """How a table spells a column that it must have."""
    found = names.positions([name], present, place)
    names.require([name], found, present, place)
    return present[found[name]]


def own_names(wanted: Collection[str] | None, present: Sequence[str], place: str) -> list[str]:
    return list(present) if wanted is None else [present[k] for k in names.positions(wanted, present, place).values()]


def days_of(times: pa.Array, calendar: Calendar, place: str) -> np.ndarray:
    """The local day of each time. There must be no null."""
    fix = "give it as a timestamp, a date, or ISO 8601 text such as 2022-04-03T14:00:00Z"
    if not len(times):
        return np.array([], "datetime64[D]")
    if not (pa.types.is_timestamp(times.type) or pa.types.is_date(times.type) or pa.types.is_string(times.type)):
        raise InputError(f"{place} has its timestamp as {times.type}; {fix}.")
    try:
        if pa.types.is_string(times.type):
            values.refuse(pc.invert(pc.match_substring_regex(times, _ISO_DATE)), times, "")
        return calendar.clock(*read_times(times)).astype("datetime64[D]")
    except values.BadValue as bad:
        shown = repr(str(times[bad.position])[:60])
        raise InputError(f"{place} has the timestamp {shown}, which is no time from 1901 to 2199; {fix}.") from None


def id_texts(ids: pa.Array, place: str) -> pa.Array:
    try:
        return values.ids(_as_text(ids) if "binary" in str(ids.type) else ids)
    except values.BadValue as bad:
        raise InputError(f"{place} has an id that cannot be used: {bad}.") from None


def _joined(batches: Iterable[Scanned]) -> Iterator[Scanned]:
    """Joins small batches of one layout, since each has a fixed cost."""
    waiting: list[Scanned] = []
    rows, layout = 0, None
    for batch in filter(len, batches):
        own = [(name, each.type) for name, each in batch.columns.items()], getattr(batch.labels, "type", None)
        if waiting and (own != layout or rows + len(batch) > batch_rows(len(batch.columns)) // 4):
            yield _concatenated(waiting)
            waiting, rows = [], 0
        waiting.append(batch)
        rows, layout = rows + len(batch), own
    if waiting:
        yield _concatenated(waiting)


def _concatenated(parts: Sequence[Scanned]) -> Scanned:
    first = parts[0]
    if len(parts) == 1:
        return first
    columns = {name: pa.concat_arrays([part.columns[name] for part in parts]) for name in first.columns}
    place = first.place if first.place == parts[-1].place else f"{first.place}, or one after it,"
    if first.labels is None:
        return replace(first, place=place, columns=columns)
    labels, disputed = (pa.concat_arrays([getattr(part, name) for part in parts]) for name in ("labels", "disputed"))
    return Scanned(place, columns, labels, disputed)


def _row_hashes(columns: Mapping[str, pa.Array]) -> Ints:
    """A hash of each row's names and values. Empty cells, and the types that a batch happens to have, do not count."""
    keys = pd.util.hash_array(np.array(list(columns), dtype=object)) | np.uint64(1)
    total = sum(_cell_hashes(column) * key for column, key in zip(columns.values(), keys, strict=True))
    # A sum is linear in its cells, so without the second hash two rows could trade labels unnoticed.
    hashes: Ints = pd.util.hash_array(np.asarray(total))
    return hashes


def _cell_hashes(column: pa.Array) -> Ints:
    hashes: Ints
    if pa.types.is_struct(column.type) and column.type.num_fields:
        return _row_hashes(dict(zip(column.type.names, column.flatten(), strict=True)))
    if values.is_numeric(column.type) or pa.types.is_boolean(column.type):
        numbers = values.numbers(column)
        hashes = pd.util.hash_array(numbers + 0.0) + np.uint64(1)
        if not pa.types.is_floating(column.type) and (is_long := np.abs(numbers) >= EXACT_WHOLE).any():
            hashes = np.where(is_long, text_hashes(column.cast(pa.string())), hashes)
        return np.where(np.isnan(numbers), np.uint64(0), hashes)
    if pa.types.is_timestamp(column.type):
        moments = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).fill_null(0)
        hashes = pd.util.hash_array(moments.to_numpy())
        return hashes
    return text_hashes(_as_text(column))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type) or pa.types.is_date(column.type):
        return column.cast(pa.string())
    cells = (each.hex() if isinstance(each, bytes) else each for each in column.to_pylist())
    return pa.array([None if each is None else str(each) for each in cells], pa.string())
