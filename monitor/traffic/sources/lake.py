"""A folder of Parquet files as a table. The footers say which row groups hold which days, so no other is read."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import ModelSettings, Source
from monitor.traffic import names
from monitor.traffic.sources import complaints
from monitor.traffic.sources.lake_files import Bounds, LakeFile, footer_of, list_files
from monitor.traffic.sources.scanned import (
    EARLIEST,
    LATEST,
    Scanned,
    ScannedTable,
    column_named,
    days_of,
    id_texts,
    own_name,
)
from monitor.traffic.times import Calendar

_IDS_AT_ONCE = 1_000_000  # whose labels are looked up in one pass
_OFFSETS = timedelta(days=2)  # text sorts by its own clock, which may be 26 hours from the model's


@dataclass(frozen=True)
class _RowGroup:
    """Its rows lie between two days, and if `exact`, there are some on both."""

    file: LakeFile
    number: int
    rows: int
    timeless: int
    first: date
    last: date
    exact: bool


class Lake(ScannedTable):
    """The files that `source.files` names, with those of `source.labels`. Paths are relative to `folder`."""

    def __init__(self, settings: ModelSettings, source: Source, folder: Path) -> None:
        self._source, self._folder, self._roles, self._calendar = (
            source,
            folder,
            settings.columns,
            Calendar.of(settings),
        )
        self.place, self.place_of_labels = (f"The source folder {name}" for name in (source.name, source.labels_name))

    @cached_property
    def _files(self) -> list[LakeFile]:
        files, roles = list_files(self._source.name, self._folder, "source.files"), self._roles
        # A file may lack the label until it comes, but one that no file has is misspelt.
        if files and roles.label and not self._source.labels:
            layouts = dict.fromkeys(footer_of(file, roles.timestamp).names for file in files)
            if not any(names.positions([roles.label], each, self.place) for each in layouts):
                own_name(roles.label, next(reversed(layouts)), self.place)
        return files

    @cached_property
    def _groups(self) -> list[_RowGroup]:
        return [group for file in self._files for group in _groups_of(file, self._roles.timestamp, self._calendar)]

    @cached_property
    def _label_files(self) -> list[LakeFile]:
        return list_files(self._source.labels_name, self._folder, "source.labels")

    def span(self, first: date, last: date) -> tuple[date, date] | None:
        groups, oldest, newest = self._on(first, last), date.max, date.min
        for group in sorted(groups, key=lambda each: each.first):
            if max(group.first, first) >= oldest:
                break
            oldest = min([oldest, *self._known_days(group, first, last, group.first)])
        for group in sorted(groups, key=lambda each: each.last, reverse=True):
            if min(group.last, last) <= newest:
                break
            newest = max([newest, *self._known_days(group, first, last, group.last)])
        return (oldest, newest) if oldest <= newest else None

    def between(self, wanted: Collection[str] | None, first: date, last: date) -> Iterator[Scanned]:
        return self._read(wanted, self._on(first, last))

    def marked(self, first: date, last: date) -> tuple[Iterable[tuple[date, int, int]], Iterable[Scanned]]:
        """A file that holds one day, with its labels, stands for its rows: by its name, size and time of writing."""
        known, unread = [], []
        for file, own in groupby(self._on(first, last), lambda group: group.file):
            groups, whole = list(own), _groups_of(file, self._roles.timestamp, self._calendar)
            day = groups[0].first
            if self._source.labels or not all(each.exact and each.first == each.last == day for each in whole):
                unread += groups
            else:
                mark = hashlib.sha256(
                    os.fsencode(f"{os.path.basename(file.path)} {file.size} {file.modified}")
                ).digest()
                known.append((day, sum(each.rows - each.timeless for each in whole), int.from_bytes(mark[:8])))
        return known, self._read(None, unread)

    def with_ids(self, wanted: Collection[str] | None, ids: Sequence[str]) -> Iterator[Scanned]:
        key, given = self._roles.id or "", pa.array(ids, pa.string())
        ends, holding = _IdRange(given), []
        for group in (each for each in self._groups if ends.may_meet(footer_of(each.file, key).bounds[each.number])):
            read = (id_texts(column_named(each, key), each.place) for each in group.file.read([key], [group.number]))
            holding += [group] * any(pc.is_in(each, given).true_count for each in read)
        return self._read(wanted, holding)

    def warnings(self) -> list[str]:
        timestamp, found = self._roles.timestamp, []
        footers = [footer_of(file, timestamp) for file in self._files]
        if unbounded := sum(None in footer.bounds for footer in footers):
            found.append(
                f"{self.place} has {unbounded:,} files that do not record the range of {timestamp!r}, so every run "
                "reads that column of them; write them with statistics, and from Spark with "
                "spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS."
            )
        if timeless := sum(sum(footer.rows) for footer in footers) - sum(g.rows - g.timeless for g in self._groups):
            found.append(complaints.timeless_rows(self.place, timeless))
        return found

    def _on(self, first: date, last: date) -> list[_RowGroup]:
        return [group for group in self._groups if group.first <= last and first <= group.last]

    def _known_days(self, group: _RowGroup, first: date, last: date, end: date) -> list[date]:
        """Those of a row group's days in the range that may be its `end`."""
        if group.exact and first <= end <= last:
            return [end]
        days = _days_in(group.file, group.number, self._roles.timestamp, self._calendar)
        return [day for day in days if first <= day <= last]

    def _read(self, wanted: Collection[str] | None, groups: Sequence[_RowGroup]) -> Iterator[Scanned]:
        if not self._source.labels:
            yield from _scan(wanted, groups)
            return
        key = self._roles.id or ""
        lots = np.cumsum([group.rows for group in groups], dtype=int) // _IDS_AT_ONCE
        for _, numbered in groupby(zip(lots.tolist(), groups, strict=True), lambda pair: pair[0]):
            own = [group for _, group in numbered]
            ids = pa.concat_arrays([id_texts(column_named(each, key), each.place) for each in _scan([key], own)])
            labels, disputed = self._labels_of(ids)
            done = 0
            for scanned in _scan(wanted, own):
                rows = len(scanned)
                yield replace(scanned, labels=labels.slice(done, rows), disputed=disputed.slice(done, rows))
                done += rows

    def _labels_of(self, ids: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Each id's label as text, and whether the files give it differing ones, which count as none."""
        key, label, ends = self._roles.id or "", self._roles.label or "", _IdRange(ids)
        distinct, nothing = ids.drop_null().unique(), pa.array([], pa.string())
        found = [pa.table({"id": nothing, "label": nothing})]
        waiting: list[pa.Table] = []

        def sift() -> None:  # in big lots, as each builds a hash table of the ids
            whole = pa.concat_tables([found[0], *waiting]).drop_null()
            found.append(whole.filter(pc.is_in(whole["id"], distinct)))
            waiting.clear()

        for file in self._label_files:
            footer = footer_of(file, key)
            for name in (key, label):
                own_name(name, footer.names, file.place)
            if near := [k for k, bounds in enumerate(footer.bounds) if ends.may_meet(bounds)]:
                for scanned in file.read([key, label], near):
                    own, given = id_texts(column_named(scanned, key), file.place), column_named(scanned, label)
                    given = pc.if_else(pc.is_nan(given), None, given) if pa.types.is_floating(given.type) else given
                    waiting.append(pa.table({"id": own, "label": given.cast(pa.string())}))
                    if sum(map(len, waiting)) > _IDS_AT_ONCE:
                        sift()
        sift()
        by_id = pa.concat_tables(found).group_by("id").aggregate([("label", "min"), ("label", "max")])
        places = pc.index_in(ids, by_id["id"].combine_chunks())
        low, high = (by_id[name].combine_chunks().take(places) for name in ("label_min", "label_max"))
        disputed = pc.not_equal(low, high).fill_null(False)
        return pc.if_else(disputed, None, low), disputed


class _IdRange:
    """The least and the greatest of some ids, as text and as numbers."""

    def __init__(self, ids: pa.Array) -> None:
        whole = ids.filter(pc.match_substring_regex(ids, r"^-?\d{1,18}$")).cast(pa.int64())
        is_long = pc.any(pc.match_substring_regex(ids, r"^-?\d{19,}$")).as_py()
        self._ends: dict[type, tuple[Any, ...]] = {str: tuple(pc.min_max(ids).as_py().values())}
        self._ends |= {} if is_long else {int: tuple(pc.min_max(whole).as_py().values())}

    def may_meet(self, bounds: Bounds | None) -> bool:
        if bounds is None or type(bounds[0]) not in self._ends or "." in f"{bounds[0]}{bounds[1]}":  # "6.0" is 6
            return True
        low, high = self._ends[type(bounds[0])]
        return low is not None and bool(low <= bounds[1] and bounds[0] <= high)


def _scan(wanted: Collection[str] | None, groups: Iterable[_RowGroup]) -> Iterator[Scanned]:
    for file, own in groupby(groups, lambda group: group.file):
        yield from file.read(wanted, [group.number for group in own])


@lru_cache(200_000)
def _groups_of(file: LakeFile, timestamp: str, calendar: Calendar) -> tuple[_RowGroup, ...]:
    """The row groups in which some row has a time."""
    footer, found = footer_of(file, timestamp), []
    for number, (rows, bounds, nulls) in enumerate(zip(footer.rows, footer.bounds, footer.nulls, strict=True)):
        if rows in (0, nulls):
            continue
        first, last = (_day_of(each, calendar) for each in bounds or (None, None))
        if bounds and first and last and nulls is not None:
            is_text = isinstance(bounds[0], str)
            margin = _OFFSETS * is_text
            found.append(_RowGroup(file, number, rows, nulls, first - margin, last + margin, not is_text))
        elif days := _days_in(file, number, timestamp, calendar):
            found.append(_RowGroup(file, number, rows, rows - sum(days.values()), min(days), max(days), True))
    return tuple(found)


def _day_of(bound: Any, calendar: Calendar) -> date | None:
    if isinstance(bound, datetime):
        if (bound.tzinfo or calendar.naive_is_utc) and EARLIEST < bound.date() < LATEST:
            bound = bound.replace(tzinfo=bound.tzinfo or ZoneInfo("UTC")).astimezone(ZoneInfo(calendar.timezone))
        bound = bound.date()
    elif isinstance(bound, str):
        try:
            bound = date.fromisoformat(bound[:10])
        except ValueError:
            return None
    return bound if isinstance(bound, date) and EARLIEST < bound < LATEST else None


@lru_cache(256)
def _days_in(file: LakeFile, number: int, timestamp: str, calendar: Calendar) -> dict[date, int]:
    """A row group's rows on each day, from reading its times."""
    own_name(timestamp, footer_of(file, timestamp).names, file.place)
    found: dict[date, int] = {}
    for scanned in file.read([timestamp], [number]):
        days = days_of(column_named(scanned, timestamp).drop_null(), calendar, file.place)
        for day, rows in zip(*(each.tolist() for each in np.unique(days, return_counts=True)), strict=True):
            found[day] = found.get(day, 0) + rows
    return found
