"""The stored form of ingested values: two flat arrays, so that 2,000 columns cost no more calls than two."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats, Ints
from monitor.errors import require_format
from monitor.traffic import names, values

# Blocks can run to gigabytes, so no migration rewrites them: a new format may only add columns that can be absent.
FORMAT = 3
_WORTH_COMPRESSING = 0.8  # of the size. Measured numbers hardly shrink, and each night would unpack them several times
_SMALL_BYTES = 2**16
_CACHED_CELLS = 2**14


@dataclass(frozen=True)
class PackedCells:
    """The values of some rows: named columns, those of numbers first."""

    names: list[str]
    numbers: Floats  # (rows, number columns)
    texts: pa.Array  # the text columns' values, row after row
    declared_text: tuple[str, ...] = ()  # columns that their file typed as text, as CSV cannot
    types: Mapping[str, str] = field(default_factory=dict)  # the `type_name` of each column that had a type

    @classmethod
    def of(
        cls,
        rows: int,
        numbers: Mapping[str, Floats],
        texts: Mapping[str, pa.Array],
        declared_text: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
    ) -> Self:
        matrix = np.array(list(numbers.values())).reshape(len(numbers), rows).T
        by_column = pa.concat_arrays([pa.array([], pa.string()), *texts.values()])
        by_row = np.arange(len(by_column)).reshape(len(texts), rows).T.ravel()
        columns = [*numbers, *texts]
        return cls(columns, np.ascontiguousarray(matrix), by_column.take(by_row), tuple(declared_text), types or {})

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join parts that have the same layout."""
        if len(parts) == 1:
            return parts[0]
        numbers = np.concatenate([part.numbers for part in parts])
        return replace(parts[0], numbers=numbers, texts=pa.concat_arrays([part.texts for part in parts]))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def layout(self) -> tuple[object, ...]:
        return tuple(self.names), self.number_columns, self.declared_text, tuple(self.types.items())

    @property
    def number_columns(self) -> int:
        return int(self.numbers.shape[1])

    @property
    def text_columns(self) -> int:
        return len(self.names) - self.number_columns

    def column(self, position: int) -> pa.Array:
        if position < self.number_columns:
            return pa.array(self.numbers[:, position], from_pandas=True)
        return self.texts.take(np.arange(position - self.number_columns, len(self.texts), self.text_columns))

    def number_columns_at(self, positions: Sequence[int]) -> Floats:
        """(rows, positions), with each column in one piece, as all who read a frame want it."""
        found, step = np.empty((len(positions), len(self))), max(64, _CACHED_CELLS // max(self.number_columns, 1))
        for rows in (slice(start, start + step) for start in range(0, len(self), step)):
            found[:, rows] = self.numbers[rows].T[positions]
        return found.T

    def number_frame(self, index: Sequence[str]) -> pd.DataFrame:
        """The columns that hold only numbers, also those that are kept as text."""
        columns = {}
        for position, name in enumerate(self.names):
            with suppress(values.BadValue):
                columns[name] = values.numbers(self.column(position))
        return pd.DataFrame(columns, index)

    def take(self, rows: Ints) -> Self:
        cells = rows[:, None].astype(np.int64) * self.text_columns + np.arange(self.text_columns)
        return replace(self, numbers=self.numbers[rows], texts=self.texts.take(cells.ravel()))

    def digests(self) -> Ints:
        """A hash of each row's names and values, whatever the order of the columns."""
        keys = pd.util.hash_array(np.array(self.names, dtype=object)) | np.uint64(1)
        numbers = pd.util.hash_array(self.numbers.ravel()).reshape(self.numbers.shape)
        texts = text_hashes(self.texts).reshape(len(self), self.text_columns)
        digests: Ints = (np.hstack([numbers, texts]) + np.uint64(1)) @ keys
        return digests

    def identities(self) -> Ints:
        """Like `digests`, but blind to how a row was saved: to empty cells, and to numbers that are held as text."""
        hashes = self.value_hashes()
        keys = pd.util.hash_array(np.array([names.folded(name) for name in self.names], dtype=object))
        identities: Ints = hashes.to_numpy() @ (keys | np.uint64(1))
        return identities

    def value_hashes(self) -> pd.DataFrame:
        """A hash of each cell, under its column's name. It is 0 for an empty one, and alike for 6 and "6"."""
        encoded = self.texts.dictionary_encode()
        words = values.are_words(encoded.dictionary)
        amounts = values.numbers(pc.if_else(words, None, encoded.dictionary))
        distinct = np.where(words, text_hashes(encoded.dictionary), _number_hashes(amounts))
        texts = np.append(distinct, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
        hashes = np.hstack([_number_hashes(self.numbers), texts.reshape(len(self), self.text_columns)])
        return pd.DataFrame(hashes, columns=pd.Index(self.names, dtype=object), copy=False)

    def to_bytes(self, compressed: bool = True) -> bytes:
        lists = {
            "numbers": pa.LargeListArray.from_arrays([0, self.numbers.size], self.numbers.ravel()),
            "texts": pa.LargeListArray.from_arrays([0, len(self.texts)], self.texts),
        }
        header = {"names": [json.dumps(self.names)], "shape": [self.numbers.shape]}
        declared = {"declared_text": [json.dumps(self.declared_text)], "types": [json.dumps(self.types)]}
        return table_to_bytes(pa.table(header | lists | declared), compressed)

    @classmethod
    def from_bytes(cls, packed: bytes | pa.Buffer) -> Self:
        table = table_from_bytes(packed)
        cell = {name: column[0] for name, column in zip(table.column_names, table.columns, strict=True)}
        told = {name: json.loads(cell[name].as_py()) for name in ("names", "declared_text", "types") if name in cell}
        matrix = cell["numbers"].values.to_numpy().reshape(cell["shape"].as_py())
        declared_text, types = tuple(told.get("declared_text", ())), told.get("types", {})
        return cls(told["names"], matrix, cell["texts"].values, declared_text, types)


def _number_hashes(numbers: Floats) -> Ints:
    """0 for a missing number alone."""
    hashes = pd.util.hash_array(numbers.ravel() + 0.0).reshape(numbers.shape) + np.uint64(1)
    return np.where(np.isnan(numbers), np.uint64(0), hashes)


def text_hashes(texts: pa.Array) -> Ints:
    encoded = texts.dictionary_encode()
    hashes = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    chosen: Ints = np.append(hashes, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
    return chosen


def table_to_bytes(table: pa.Table, compressed: bool = True) -> bytes:
    """Arrow's stream format, which every later release of Arrow reads."""
    table = table.replace_schema_metadata({"format": str(FORMAT)})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    packed = sink.getvalue()
    if compressed and table.nbytes > _SMALL_BYTES and packed.size > _WORTH_COMPRESSING * table.nbytes:
        return table_to_bytes(table, compressed=False)
    return bytes(packed)


def table_from_bytes(packed: bytes | pa.Buffer) -> pa.Table:
    stream = pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False))
    marked = int((stream.schema.metadata or {}).get(b"format", 0))
    require_format("A block of ingested rows", max(marked, FORMAT), FORMAT)
    return stream.read_all()
