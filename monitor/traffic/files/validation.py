"""Turns a file's batches into checked rows, or says which cell is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.traffic import names, times, to_frame, values
from monitor.traffic.cells import PackedCells
from monitor.traffic.files.nested import NestedColumn
from monitor.traffic.files.number_format import NumberFormat
from monitor.traffic.files.reader import FileOptions, TableFile, limit_columns
from monitor.traffic.files.totals import TotalsCheck
from monitor.traffic.labels import LabelRule
from monitor.traffic.logged_types import type_name


@dataclass(frozen=True)
class Expected:
    """What the config and the model's versions ask of traffic."""

    settings: ModelSettings
    inputs: Sequence[Sequence[Input]]  # of each version; none, if no version's file is there yet
    labels: LabelRule

    @property
    def calendar(self) -> times.Calendar:
        return times.Calendar.of(self.settings)


@dataclass(frozen=True)
class Checked:
    """A batch of checked rows, or without `cells`, of labels alone.

    `log` has id and label. With `cells` it also has at, zoned, day, cells_digest, and a digest of cells and time.
    """

    log: pa.Table
    cells: PackedCells | None


class FileChecker:
    """Finds the expected columns in one file, and checks its batches.

    A column is looked for among the members of `columns.features`, then in the file, then in `partition`.
    """

    def __init__(
        self,
        path: Path,
        file: TableFile,
        expected: Expected,
        options: FileOptions,
        partition: Mapping[str, str | None] | None = None,
    ) -> None:
        self._path, self._file, self._expected, self._options = path, file, expected, options
        self._roles = roles = expected.settings.columns
        self._number_format = NumberFormat(file.separator, options) if file.separator else None
        self._wanted = _wanted(expected)
        self._first_row = 0
        self._nested = NestedColumn()
        self._nest: int | None = None  # the position of `columns.features`
        place, keys = str(path), [name for name in (roles.id, roles.timestamp, roles.label) if name]
        found = names.positions(filter(None, [*keys, roles.features, *self._wanted]), file.names, place)
        self.labels_only = self._has_only_labels(found)
        if self.labels_only:
            if not roles.id:
                raise InputError(f"{path} has labels and no features, but rows have no id to match; add columns.id.")
            names.require([roles.id], found, file.names, place)
            self.has_labels, self._positions = True, {name: found[name] for name in (roles.id, roles.label) if name}
            return
        if roles.features:
            names.require([roles.features], found, file.names, place)
            self._nest = found[roles.features]
            self._learn_members(roles.features, self._nest)
        self._partition = partition or {}
        present = self._visible_names()
        found = names.positions([*keys, *self._wanted], present, place)
        self.has_labels = roles.label in found
        nearest = min(expected.inputs, key=lambda inputs: sum(each.name not in found for each in inputs), default=())
        logged = filter(None, (roles.id, roles.timestamp, roles.prediction, roles.weight, roles.version, roles.offset))
        names.require([*logged, *(each.name for each in nearest), *expected.settings.segments], found, present, place)
        # Other columns are kept, for a later version of the model. Those without a name of their own cannot be.
        taken, stripped = set(found.values()), pd.Index([name.strip() for name in present])
        reserved = [names.folded(name) for name in ("", "__index_level_0__", *keys)]
        nameable = ~stripped.duplicated(keep=False) & ~stripped.map(names.folded).isin(reserved)
        extra = {name: k for k, name in enumerate(stripped) if nameable[k] and k not in taken}
        self._positions = extra | found
        self._kept = [*extra, *(name for name in found if name in self._wanted)]

    def _has_only_labels(self, found: Mapping[str, int]) -> bool:
        roles = self._roles
        if roles.label not in found or found.keys() - {roles.id, roles.timestamp, roles.label, *self._segments_only}:
            return False
        # A file with a timestamp and further columns more likely has misnamed features than labels alone.
        return roles.timestamp not in found or sum(map(bool, self._file.names)) <= 3

    @property
    def _segments_only(self) -> set[str]:
        features = {each.name for inputs in self._expected.inputs for each in inputs}
        return set(self._expected.settings.segments) - features - {self._roles.version}

    def _learn_members(self, name: str, position: int) -> None:
        for [column] in self._file.batches([position]):
            with self._column(name):
                may_grow = self._nested.learn(self._number_format.trimmed(column) if self._number_format else column)
            limit_columns(self._path, len(self._file.names) + len(self._nested.names))
            self._first_row += len(column)
            if not may_grow:
                break

    def _visible_names(self) -> list[str]:
        """The file's names, the members and the partition's. One that another of the same name hides is blank."""
        own, members = list(self._file.names), self._nested.names
        if self._nest is not None:
            own[self._nest] = ""
            roles = {names.folded(name) for name in self._roles.model_dump().values() if name}
            outer = roles & set(map(names.folded, own))
            members = [name if names.folded(name) not in outer else "" for name in members]
            inner = set(map(names.folded, members))
            own = [name if names.folded(name) not in inner else "" for name in own]
        taken = set(map(names.folded, [*own, *members])) if self._partition else ()
        return [*own, *members, *(name if names.folded(name) not in taken else "" for name in self._partition)]

    def batches(self) -> Iterator[Checked]:
        date_format, self._first_row = self._options.date_format or times.ISO, 0
        if not (self.labels_only or self._options.date_format):
            with self._column(self._roles.timestamp):
                stamps = self._read({self._roles.timestamp: self._positions[self._roles.timestamp]})
                date_format = times.only_format(columns[self._roles.timestamp] for columns in stamps)
        totals, rows = TotalsCheck(), 0
        for columns in self._read(self._positions):
            self._first_row += rows
            rows = len(next(iter(columns.values())))
            if self._number_format:
                written = {name: columns[name] for name, k in self._positions.items() if k < len(self._file.names)}
                columns |= self._respelled(written, self._number_format, date_format)
            checked = self._checked(columns, rows, date_format)
            if self.labels_only:
                with self._column(self._roles.id or ""):
                    totals.add(*(checked.log[name].combine_chunks() for name in ("id", "label")))
            yield checked
        with self._column(self._roles.id or ""):
            totals.finish()

    def _read(self, positions: Mapping[str, int]) -> Iterator[dict[str, pa.Array]]:
        """The columns at these positions among the visible names."""
        width, inner = len(self._file.names), self._nested.names
        own = {name: k for name, k in positions.items() if k < width}
        members = {name: inner[k - width] for name, k in positions.items() if 0 <= k - width < len(inner)}
        constants = {name: k - width - len(inner) for name, k in positions.items() if k >= width + len(inner)}
        nest = [self._nest or 0] if members or not own else []
        size = to_frame.batch_rows(len(positions))
        for whole in self._file.batches([*own.values(), *nest]):
            for start in range(0, len(whole[0]), size):
                arrays = [array.slice(start, size) for array in whole]
                columns = dict(zip(own, arrays, strict=False))
                if members:
                    packed = self._number_format.trimmed(arrays[-1]) if self._number_format else arrays[-1]
                    columns |= zip(members, self._nested.members(packed, list(members.values())), strict=True)
                for name, k in constants.items():
                    columns[name] = pa.repeat(pa.scalar([*self._partition.values()][k], pa.string()), len(arrays[0]))
                yield columns

    def _respelled(
        self, columns: dict[str, pa.Array], number_format: NumberFormat, date_format: str
    ) -> dict[str, pa.Array]:
        rule = self._expected.labels
        label = Input(self._roles.label or "", "number" if rule.accepts else "category", tuple(rule.classes))
        stamp = Input(self._roles.timestamp, "number" if date_format in times.COUNTED else "category")
        named = {each.name: each for each in (Input(self._roles.id or "", "category"), label, stamp)} | self._wanted
        kinds = {name: named.get(name) or Input(name, "unknown") for name in columns}
        columns = {name: number_format.trimmed(column, kinds[name].categories) for name, column in columns.items()}
        number_format.learn([columns[name] for name in columns if name in named and named[name].kind != "category"])
        for name, wanted in kinds.items():
            with self._column(name):
                if wanted.kind == "category":
                    columns[name] = number_format.text(columns[name], wanted.categories)
                else:
                    columns[name] = (number_format.number if wanted.kind == "number" else number_format.either)(
                        columns[name]
                    )
        return columns

    def _checked(self, columns: dict[str, pa.Array], rows: int, date_format: str) -> Checked:
        roles, expected, log = self._roles, self._expected, {}
        if roles.id:
            with self._column(roles.id):
                log["id"] = values.without_nul(values.checked_ids(columns[roles.id]))
        with self._column(roles.label or ""):
            log["label"] = expected.labels.checked(columns.get(roles.label or "", pa.nulls(rows, pa.string())))
        if self.labels_only:
            return Checked(pa.table(log), None)
        with self._column(roles.timestamp):
            at, zoned = times.read_times(columns[roles.timestamp], date_format)
        for name, check in ((roles.weight, to_frame.weights), (roles.offset, to_frame.offsets)):
            if name:
                with self._column(name):
                    check(columns[name])
        cells = self._cells(columns, rows)
        if not roles.id:
            content = pa.array(cells.identities() + times.time_digests(at, pa.repeat(False, rows))).cast(pa.string())
            log = {"id": pc.binary_join_element_wise(at.cast(pa.date32()).cast(pa.string()), content, "/"), **log}
        digests = cells.digests()
        log |= {"at": at, "zoned": zoned, "day": expected.calendar.days(at, zoned), "cells_digest": digests}
        return Checked(pa.table(log | {"digest": digests + times.time_digests(at, zoned)}), cells)

    def _cells(self, columns: dict[str, pa.Array], rows: int) -> PackedCells:
        numbers, texts, declared_text, types = {}, {}, [], {}
        typed = range(
            len(self._file.names) if self._number_format else 0, len(self._file.names) + len(self._nested.names)
        )
        for name in self._kept:
            column, wanted = columns[name], self._wanted.get(name)
            is_flag, is_typed = pa.types.is_boolean(column.type), self._positions[name] in typed
            if is_typed and (logged := type_name(column.type)):
                types[name] = logged
            with self._column(name):
                # An unread flag keeps its words, since it may become a segment.
                if (wanted and wanted.kind == "category") or (is_flag and not wanted):
                    known, verbatim = (wanted.categories, wanted.verbatim) if wanted else ((), False)
                    texts[name] = values.without_nul(values.texts(column, known, verbatim))
                elif wanted and wanted.kind == "number":
                    numbers[name] = self._numbers(name, column)
                elif values.has_long_integers(column):
                    texts[name] = column.cast(pa.string())
                elif is_flag or values.is_numeric(column.type):
                    numbers[name] = values.numbers(column)
                elif wanted or pa.types.is_string(column.type) or pa.types.is_temporal(column.type):
                    text = values.texts(column) if pa.types.is_duration(column.type) else column.cast(pa.string())
                    texts[name] = values.without_nul(text) if wanted else text
                    if is_typed and column.null_count < rows:
                        declared_text.append(name)
        return PackedCells.of(rows, numbers, texts, declared_text, types)

    def _numbers(self, name: str, column: pa.Array) -> Floats:
        """A feature with nothing but words is likely a category of which the model has kept only the codes."""
        try:
            return values.numbers(column)
        except values.BadValue as bad:
            if name in self._roles.model_dump().values() or bad.alike.true_count < len(column) - column.null_count:
                raise
            remedy = "give what the model got, or list the values behind its codes, in their order, under `categories`"
            raise values.BadValue(bad.position, column[bad.position].as_py(), f"is not a number; {remedy}") from None

    @contextmanager
    def _column(self, name: str) -> Iterator[None]:
        try:
            yield
        except values.BadValue as bad:
            place = self._file.place_of(self._first_row + bad.position)
            raise InputError(f"{self._path}, {place}, column {name!r}: {bad}.") from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            raise InputError(f"{self._path}, column {name!r}: its type cannot be read; save numbers or text.") from None


def _wanted(expected: Expected) -> dict[str, Input]:
    """The columns that are stored with a known kind. One on which versions disagree is stored as it came."""
    roles, wanted = expected.settings.columns, {}
    for name, kind in (
        (roles.prediction, "number" if expected.settings.task == "regression" else "unknown"),
        (roles.weight, "number"),
        (roles.offset, "number"),
        (roles.version, "category"),
    ):
        if name:
            wanted[name] = Input(name, kind)  # type: ignore[arg-type]
    for inputs in expected.inputs:
        for column in inputs:
            earlier = wanted.get(column.name, column)
            known = tuple(dict.fromkeys(earlier.categories + column.categories))
            agreed = column.kind if earlier.kind == column.kind else "unknown"
            wanted[column.name] = Input(column.name, agreed, known, earlier.verbatim or column.as_logged.verbatim)
    return wanted | {name: Input(name, "category") for name in expected.settings.segments if name not in wanted}
