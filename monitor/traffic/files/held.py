"""Checked rows that are held in memory, as `Traffic`."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Ints
from monitor.config.settings import ModelSettings
from monitor.models.inputs import Input
from monitor.traffic import names, values
from monitor.traffic.files.validation import Checked
from monitor.traffic.rows import BadRows, DayStamp, Rows
from monitor.traffic.to_frame import Framer, batch_rows


class HeldTraffic:
    """The rows in the order of their days. Their `log` also has `row`, their position as they came.

    `place` is what an error calls them.
    """

    def __init__(self, batches: Sequence[Checked], settings: ModelSettings, place: str) -> None:
        self._settings, self._place = settings, place
        log, id_column = pa.concat_tables(batch.log for batch in batches), settings.columns.id
        days = log["day"].to_numpy()
        kept, self.warnings = _without_copies(log, id_column) if id_column else (np.arange(len(log)), [])
        order = kept[np.argsort(days[kept], kind="stable")]
        self._log, self._days = log.take(order), days[order]
        self._parts = [batch.cells for batch in batches if batch.cells is not None]
        self._order = order
        self._framed = lru_cache(2)(self._frame)

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        start, stop = self._range(first, last)
        return (self._days[start].item(), self._days[stop - 1].item()) if stop > start else None

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        days, counts = np.unique(self._days[slice(*self._range(first, last))], return_counts=True)
        return {day: DayStamp(rows, "") for day, rows in zip(days.tolist(), counts.tolist(), strict=True)}

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        rows, (start, stop) = self._framed(tuple(inputs)), self._range(first, last)
        chosen: Ints = np.arange(
            start + (stop - start) * shard // shards, start + (stop - start) * (shard + 1) // shards
        )
        if version is not None:
            chosen = chosen[(rows.log["version"].iloc[chosen] == version).to_numpy(dtype=bool)]
        step = batch_rows(len(inputs))
        return (rows.take(chosen[place : place + step]) for place in range(0, len(chosen), step))

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        """None: rows with a bad cell were refused."""
        return {}

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        rows = self._framed(tuple(inputs))
        return rows.take(rows.log["id"].isin(ids).to_numpy())

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        numbers = pd.concat([part.number_frame([""] * len(part)) for part in self._parts]).iloc[self._order]
        numbers = numbers.set_axis(self._log["id"].to_pylist())
        return numbers[numbers.index.isin(ids) & ~numbers.index.duplicated()]

    def _range(self, first: date, last: date) -> tuple[int, int]:
        start = self._days.searchsorted(np.datetime64(first))
        return int(start), int(max(start, self._days.searchsorted(np.datetime64(last), side="right")))

    def _frame(self, inputs: tuple[Input, ...]) -> Rows:
        needed = [each.name for each in inputs]
        for stored in {tuple(part.names): part.names for part in self._parts}.values():
            names.require(needed, names.positions(needed, stored, self._place), stored, self._place)
        roles = self._settings.columns
        wanted = [*needed, *filter(None, (roles.prediction, roles.weight, roles.version))]
        places = [names.positions(wanted, part.names, self._place) for part in self._parts]

        def column(name: str) -> pa.Array:
            pieces = [part.column(found[name]) for part, found in zip(self._parts, places, strict=True)]
            if len({piece.type for piece in pieces}) > 1:  # long whole numbers are text in the parts that have any
                pieces = [values.texts(piece) for piece in pieces]
            return pa.concat_arrays(pieces).take(self._order)

        first, declared = self._parts[0], {name for part in self._parts for name in part.declared_text}
        framer = Framer(self._settings, self._log["id"].combine_chunks(), column, self._place, declared)
        labels, times = self._log["label"].combine_chunks(), (self._log["at"], self._log["zoned"])
        log = framer.log(self._days, labels, *times).assign(row=self._order)
        return framer.framed(framer.features(inputs), log, first.types).rows


def _without_copies(log: pa.Table, id_column: str) -> tuple[Ints, list[str]]:
    """The rows that count, and what to say of repeated ids. Only a mere copy of a row is left out."""
    keys = log.select(["id", "day", "digest", "label"]).to_pandas()
    unlabelled = keys["label"].isna()
    has_label_elsewhere = (~unlabelled).groupby([keys["id"], keys["digest"]]).transform("any")
    is_copy = keys.duplicated(keep="last") | (unlabelled & has_label_elsewhere)
    repeats = keys[~is_copy].duplicated(["id", "day"])
    warnings = []
    if is_copy.any():
        warnings.append(
            f"{is_copy.sum():,} rows are copies of others, with their id in {id_column!r}, their time and values, "
            "and were counted once."
        )
    if repeats.any():
        warnings.append(
            f"{repeats.sum():,} rows share their id in {id_column!r} with another row of their day, such as "
            f"{keys['id'][repeats.idxmax()]!r}, and all count. If they correct earlier rows, drop those."
        )
    return np.flatnonzero(~is_copy), warnings
