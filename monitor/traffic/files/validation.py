"""Turns a file's batches into checked rows, or says which cell is wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.traffic import names, times, to_frame, values
from monitor.traffic.cells import Cells
from monitor.traffic.files.number_format import Spelling
from monitor.traffic.files.reader import FileOptions, TableFile
from monitor.traffic.labels import LabelRule


@dataclass(frozen=True)
class Expected:
    """What the config and the model's versions ask of traffic."""

    settings: ModelSettings
    inputs: Sequence[Sequence[Input]]  # of each version
    labels: LabelRule

    @property
    def calendar(self) -> times.Calendar:
        return times.Calendar.of(self.settings)


@dataclass(frozen=True)
class Checked:
    """`log` has id and label. With `cells` it also has at, zoned, day and digest; without, the rows only add labels."""

    log: pa.Table
    cells: Cells | None


class FileChecker:
    def __init__(self, path: Path, file: TableFile, expected: Expected, options: FileOptions) -> None:
        self._path, self._file, self._expected, self._options = path, file, expected, options
        self._roles = roles = expected.settings.columns
        self._spelling = Spelling(file.separator, options) if file.separator else None
        self._wanted = _wanted(expected)
        self._first_row = 0
        place = str(path)
        found = names.positions([roles.id, roles.timestamp, roles.label, *self._wanted], file.names, place)
        self.has_labels = roles.label in found
        self.labels_only = self.has_labels and not any(name in found for name in self._wanted)
        if self.labels_only and roles.timestamp in found:
            self.labels_only = sum(map(bool, file.names)) == 3  # more columns are likely features under wrong names
        if self.labels_only:
            names.require([roles.id], found, file.names, place)
            self._positions = {name: found[name] for name in (roles.id, roles.label)}
            return
        nearest = min(expected.inputs, key=lambda inputs: sum(wanted.name not in found for wanted in inputs))
        logged = filter(None, (roles.id, roles.timestamp, roles.prediction, roles.weight, roles.version))
        names.require([*logged, *(wanted.name for wanted in nearest)], found, file.names, place)
        # Other columns are kept, for a later version of the model. Those without a name of their own cannot be.
        taken, stripped = set(found.values()), pd.Index([name.strip() for name in file.names])
        reserved = ["", *map(names.folded, (roles.id, roles.timestamp, roles.label))]
        nameable = ~stripped.duplicated(keep=False) & ~stripped.map(names.folded).isin(reserved)
        extra = {name: k for k, name in enumerate(stripped) if nameable[k] and k not in taken}
        self._positions = extra | found
        self._kept = [*extra, *(name for name in found if name in self._wanted)]

    def batches(self) -> Iterator[Checked]:
        date_format = self._options.date_format or times.ISO
        if not (self.labels_only or self._options.date_format):
            with self._column(self._roles.timestamp):
                stamps = self._file.batches([self._positions[self._roles.timestamp]])
                date_format = times.only_format(columns[0] for columns in stamps)
        for arrays in self._file.batches(list(self._positions.values())):
            columns = dict(zip(self._positions, arrays, strict=True))
            if self._spelling:
                columns = self._respelled(columns, self._spelling, date_format)
            yield self._checked(columns, date_format)
            self._first_row += len(arrays[0])

    def _respelled(self, columns: dict[str, pa.Array], spelling: Spelling, date_format: str) -> dict[str, pa.Array]:
        rule = self._expected.labels
        label = Input(self._roles.label, "number" if rule.accepts else "category", tuple(rule.classes))
        stamp = Input(self._roles.timestamp, "number" if date_format in times.COUNTED else "category")
        named = {self._roles.id: Input(self._roles.id, "category"), label.name: label, stamp.name: stamp} | self._wanted
        kinds = {name: named.get(name) or Input(name, "unknown") for name in columns}
        columns = {name: spelling.trimmed(column, kinds[name].categories) for name, column in columns.items()}
        spelling.learn([columns[name] for name in columns if name in named and named[name].kind != "category"])
        for name, wanted in kinds.items():
            with self._column(name):
                if wanted.kind == "category":
                    columns[name] = spelling.text(columns[name], wanted.categories)
                else:
                    columns[name] = (spelling.number if wanted.kind == "number" else spelling.either)(columns[name])
        return columns

    def _checked(self, columns: dict[str, pa.Array], date_format: str) -> Checked:
        roles, expected = self._roles, self._expected
        with self._column(roles.id):
            ids = values.without_nul(values.checked_ids(columns[roles.id]))
        with self._column(roles.label):
            labels = columns.get(roles.label, pa.nulls(len(ids), pa.string()))
            log = {"id": ids, "label": expected.labels.checked(labels)}
        if self.labels_only:
            return Checked(pa.table(log), None)
        with self._column(roles.timestamp):
            at, zoned = times.read_times(columns[roles.timestamp], date_format)
        if roles.weight:
            with self._column(roles.weight):
                to_frame.weights(columns[roles.weight])
        cells = self._cells(columns, len(ids))
        moments = at.cast(pa.int64()).to_numpy() * 3 + zoned.cast(pa.int64()).fill_null(2).to_numpy()
        digests = cells.digests() + pd.util.hash_array(moments)
        log |= {"at": at, "zoned": zoned, "day": expected.calendar.days(at, zoned), "digest": pa.array(digests)}
        return Checked(pa.table(log), cells)

    def _cells(self, columns: dict[str, pa.Array], rows: int) -> Cells:
        numbers, texts = {}, {}
        for name in self._kept:
            column, wanted = columns[name], self._wanted.get(name)
            is_number = values.is_numeric(column.type) or pa.types.is_boolean(column.type)
            with self._column(name):
                if wanted and wanted.kind == "category":
                    texts[name] = values.without_nul(values.texts(column, wanted.categories))
                elif is_number or (wanted and wanted.kind == "number"):
                    numbers[name] = values.numbers(column)
                elif wanted:
                    texts[name] = values.without_nul(column.cast(pa.string()))
                elif pa.types.is_string(column.type) or pa.types.is_temporal(column.type):
                    texts[name] = column.cast(pa.string())
        return Cells.of(rows, numbers, texts)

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
        (roles.prediction, "unknown" if expected.settings.task == "multiclass" else "number"),
        (roles.weight, "number"),
        (roles.version, "category"),
    ):
        if name:
            wanted[name] = Input(name, kind)  # type: ignore[arg-type]
    for inputs in expected.inputs:
        for column in inputs:
            earlier = wanted.get(column.name, column)
            known = tuple(dict.fromkeys(earlier.categories + column.categories))
            wanted[column.name] = Input(column.name, column.kind if earlier.kind == column.kind else "unknown", known)
    return wanted
