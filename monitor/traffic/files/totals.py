"""Finds a spreadsheet's row of totals in a file of labels, where no missing timestamp gives it away."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.traffic import values

_WORDS = r"(?i)^\W*((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|average|mean)\W*$"
_COMPLAINT = "is no id, but a row of totals; remove that row"
_MIN_ROWS = 3


@dataclass
class TotalsCheck:
    """Is shown a file's ids and labels in batches. Raises `BadValue` at a position in the newest of them."""

    _rows: int = 0
    _sums: Floats = field(default_factory=lambda: np.zeros(2))  # of the ids and of the labels, where they are numbers
    _last: tuple[int, str, Floats] | None = None

    def add(self, ids: pa.Array, labels: pa.Array) -> None:
        values.refuse(pc.match_substring_regex(ids, _WORDS), ids, _COMPLAINT)
        if len(ids):
            numbers = np.array([_numbers(ids), _numbers(labels)])
            self._rows, self._sums = self._rows + len(ids), self._sums + np.nansum(numbers, axis=1)
            self._last = len(ids) - 1, ids[-1].as_py(), numbers[:, -1]

    def finish(self) -> None:
        """The last row is one if its label is the sum of the others, and its id is a word or their sum too."""
        if self._last and self._rows >= _MIN_ROWS:
            position, row_id, numbers = self._last
            id_is_sum, label_is_sum = np.isclose(2 * numbers, self._sums, rtol=1e-6, atol=0) & (np.abs(numbers) > 1)
            if label_is_sum and ((id_is_sum and self._rows > _MIN_ROWS) or not any(map(str.isdigit, row_id))):
                raise values.BadValue(position, row_id, _COMPLAINT)


def _numbers(texts: pa.Array) -> Floats:
    return values.numbers(pc.if_else(values.are_words(texts), None, texts))
