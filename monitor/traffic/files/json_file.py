"""Reads a JSON Lines file."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from monitor.errors import InputError
from monitor.traffic import values
from monitor.traffic.files.reader import BATCH_BYTES, Scratch, limit_columns
from monitor.traffic.json_objects import JsonObjects, JsonTypes
from monitor.traffic.to_frame import batch_rows


class JsonLinesFile:
    """A `TableFile` with an object on each line. Its columns are all the keys that any of them has."""

    separator: str | None = None

    def __init__(self, path: Path, lines: Callable[[], Iterator[str]], scratch: Scratch) -> None:
        self._lines, self._scratch = lines, scratch
        self._types: JsonTypes = {}
        done = 0
        for documents in self._documents(batch_rows(1)):
            objects = JsonObjects(scratch.duck, documents)
            try:
                objects.require_objects()
            except values.BadValue as bad:
                place = self.place_of(done + bad.position)
                raise InputError(f"{path}, {place}: {bad}, and write each row's object on one line.") from None
            objects.add_types_to(self._types)
            limit_columns(path, len(self._types))
            done += len(documents)
        self.names = list(self._types)

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        keys = [self.names[column] for column in columns]
        for documents in self._documents(batch_rows(len(keys))):
            yield JsonObjects(self._scratch.duck, documents).columns(keys, self._types)

    def place_of(self, row: int) -> str:
        numbers = (number for number, line in enumerate(self._lines(), start=1) if not line.isspace())
        return f"line {next(itertools.islice(numbers, row, None))}"

    def _documents(self, rows: int) -> Iterator[pa.Array]:
        batch, size = [], 0
        for line in itertools.filterfalse(str.isspace, self._lines()):
            batch.append(line.strip())
            size += len(line)
            if len(batch) == rows or size > BATCH_BYTES:
                yield pa.array(batch, pa.string())
                batch, size = [], 0
        if batch:
            yield pa.array(batch, pa.string())
