"""Builds checked `Rows` from the columns of stored traffic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import Input, category_text
from monitor.traffic import values
from monitor.traffic.rows import Rows

MAX_BATCH_ROWS = 65_536
MAX_BATCH_CELLS = 2**21
T = TypeVar("T")


def batch_rows(columns: int) -> int:
    return max(256, min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // max(columns, 1)))


class Framer:
    """Types one batch. `column` gives a column by name, or None if the rows have none of that name."""

    def __init__(
        self, settings: ModelSettings, ids: pa.Array, column: Callable[[str], pa.Array | None], place: str
    ) -> None:
        self._settings, self._ids, self._column, self._place = settings, ids, column, place

    def read(self, name: str, convert: Callable[..., T], *arguments: Any) -> T:
        try:
            return convert(self._column(name), *arguments)
        except values.BadValue as bad:
            row = self._ids[bad.position].as_py()
            raise InputError(f"{self._place}, at id {row!r}, column {name!r}: {bad}.") from None

    def features(self, inputs: Sequence[Input], ready: Sequence[str] = (), matrix: Floats | None = None) -> Any:
        """`matrix` holds the columns named in `ready`, which need no reading."""
        index, done = pd.RangeIndex(len(self._ids)), set(ready)
        rest = {
            wanted.name: self.read(wanted.name, values.feature, wanted) for wanted in inputs if wanted.name not in done
        }
        numbers = pd.DataFrame(matrix, index, list(ready), copy=False) if ready else None
        if numbers is not None and not rest:
            return numbers
        others = pd.DataFrame(rest, index)
        return others if numbers is None else pd.concat([numbers, others], axis=1)[[wanted.name for wanted in inputs]]

    def log(self, days: np.ndarray, labels: pa.Array) -> pd.DataFrame:
        columns, rows = self._settings.columns, len(self._ids)
        prediction, weight, version = np.full(rows, np.nan), np.ones(rows), pa.nulls(rows, pa.string())
        if columns.prediction and self._column(columns.prediction) is not None:
            prediction = self.read(columns.prediction, predictions, self._settings)
        if columns.weight and self._column(columns.weight) is not None:
            weight = self.read(columns.weight, weights)
        if columns.version and self._column(columns.version) is not None:
            version = self.read(columns.version, versions, self._settings)
        return pd.DataFrame(
            {
                "id": self._ids.to_pandas(),
                "day": days.astype("datetime64[s]"),
                "label": labels.to_pandas(),
                "prediction": prediction,
                "weight": weight,
                "version": version.to_pandas(),
            }
        )


def predictions(given: pa.Array, settings: ModelSettings) -> Any:
    """A multiclass model may have logged the name of a class, which is not compared."""
    try:
        return values.numbers(given)
    except values.BadValue:
        if settings.task != "multiclass":
            raise
        return np.full(len(given), np.nan)


def versions(given: pa.Array, settings: ModelSettings) -> pa.Array:
    """Spelled as the config has them: a logged 2 is the version "2.0"."""
    text = values.texts(given)
    known = [version.name for version in settings.all_versions]
    return pc.coalesce(pa.array(known).take(pc.index_in(text, pa.array(map(category_text, known)))), text)


def weights(given: pa.Array) -> Any:
    amounts = values.numbers(given)
    values.refuse((amounts < 0) | np.isinf(amounts), given, "is no weight; give a finite number of at least 0")
    return np.where(np.isnan(amounts), 1.0, amounts)


def no_rows(settings: ModelSettings, inputs: Sequence[Input]) -> Rows:
    nothing = pa.array([], pa.string())
    framer = Framer(settings, nothing, lambda _: nothing, "")
    return Rows(framer.features(inputs), framer.log(np.array([], "datetime64[D]"), nothing))


def in_full_batches(pieces: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Joins small pieces, since each batch has a fixed cost for whoever reads it."""
    waiting: list[Rows] = []
    count = 0
    for piece in filter(len, pieces):
        if waiting and count + len(piece) > size:
            yield Rows.concat(waiting)
            waiting, count = [], 0
        waiting.append(piece)
        count += len(piece)
    if waiting:
        yield Rows.concat(waiting)
