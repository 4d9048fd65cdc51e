"""Checks labels against what the model can be given, and spells each in one way, as text."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Flags, Floats
from monitor.traffic import values

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelRule:
    """What a model's labels may be: numbers that `accepts` takes, else `classes`, else any text."""

    accepts: Callable[[Floats], Flags] | None = None
    classes: Sequence[str] = ()
    wanted: str = ""  # the same in words

    def checked(self, given: pa.Array) -> pa.Array:
        """Null where there is no label. One that the model cannot have is refused."""
        labels, impossible = self._read(given)
        values.refuse(impossible, given, f"is not {self.wanted}; correct it or leave it empty")
        return labels

    def usable(self, given: pa.Array, place: str) -> pa.Array:
        """For a table that others write to: a label that the model cannot have counts as none, with a warning."""
        try:
            labels, impossible = self._read(given)
        except values.BadValue:
            words = values.are_words(given)
            labels, impossible = self._read(pc.if_else(words, None, given))
            impossible = pc.or_(impossible, words)
        if len(odd := given.filter(impossible)):
            message = "%s has %d labels that are not %s, such as %r; their rows count as unlabelled."
            logger.warning(message, place, len(odd), self.wanted, odd[0].as_py()[:60])
        return labels

    def _read(self, given: pa.Array) -> tuple[pa.Array, pa.Array]:
        if self.accepts:
            amounts = values.numbers(given)
            # An infinite label has an infinite loss, which would blot out its day. It counts against the coverage.
            absent = ~np.isfinite(amounts)
            impossible = ~absent & ~self.accepts(amounts)
            return pa.array(amounts + 0.0, mask=absent | impossible).cast(pa.string()), pa.array(impossible)
        text = values.texts(given, self.classes)
        known = pc.is_in(text, pa.array(self.classes)) if self.classes else pc.not_equal(text, "").fill_null(False)
        blank = pc.is_in(pc.utf8_lower(text).fill_null(""), values.NO_NUMBER)
        return values.without_nul(pc.if_else(known, text, None)), pc.invert(pc.or_(known, blank))
