"""The values of ingested rows, packed so that 2,000 columns cost no more calls than two."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Floats, Ints


@dataclass(frozen=True)
class Cells:
    """Rows with named columns, those of numbers first."""

    names: list[str]
    numbers: Floats  # (rows, number columns)
    texts: pa.Array  # the text columns' values, row after row

    @classmethod
    def of(cls, rows: int, numbers: Mapping[str, Floats], texts: Mapping[str, pa.Array]) -> Self:
        matrix = np.array(list(numbers.values())).reshape(len(numbers), rows).T
        by_column = pa.concat_arrays([pa.array([], pa.string()), *texts.values()])
        by_row = np.arange(len(by_column)).reshape(len(texts), rows).T.ravel()
        return cls([*numbers, *texts], np.ascontiguousarray(matrix), by_column.take(by_row))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join parts that have the same columns."""
        numbers = np.concatenate([part.numbers for part in parts])
        return cls(parts[0].names, numbers, pa.concat_arrays([part.texts for part in parts]))

    def __len__(self) -> int:
        return len(self.numbers)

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

    def to_bytes(self, compressed: bool = True) -> bytes:
        lists = {
            "numbers": pa.LargeListArray.from_arrays([0, self.numbers.size], self.numbers.ravel()),
            "texts": pa.LargeListArray.from_arrays([0, len(self.texts)], self.texts),
        }
        header = {"names": [json.dumps(self.names)], "shape": [self.numbers.shape]}
        return table_to_bytes(pa.table(header | lists), compressed)

    @classmethod
    def from_bytes(cls, packed: bytes | pa.Buffer) -> Self:
        names, shape, numbers, texts = (column[0] for column in table_from_bytes(packed).columns)
        return cls(json.loads(names.as_py()), numbers.values.to_numpy().reshape(shape.as_py()), texts.values)


def text_hashes(texts: pa.Array) -> Ints:
    encoded = texts.dictionary_encode()
    hashes = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    chosen: Ints = np.append(hashes, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
    return chosen


def table_to_bytes(table: pa.Table, compressed: bool = True) -> bytes:
    """Arrow's stream format, which every later release of Arrow reads."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def table_from_bytes(packed: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
