"""How CatBoost wants a category spelled. It hashes the text, so "6.0" is not "6", and a log may have either."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import pandas as pd

from monitor.models.column_types import ColumnType
from monitor.models.inputs import category_text

MISSING_SPELLINGS = ("nan", "", "None", "<NA>")  # the library refuses a missing category, so users make one of these
MAX_PADDING, TRIED_LEVELS = 24, 20


@dataclass(frozen=True)
class HashedText(ColumnType):
    """A category of which the model has only hashes. A value is given in the first spelling that the model `knows`."""

    knows: Callable[[Sequence[str]], list[bool]] | None = None

    def converted(self, levels: Sequence[str]) -> pd.Index:
        spellings = {level: others for level in levels if len(others := _spellings(level, self.trimmed)) > 1}
        known = self.known_among([text for others in spellings.values() for text in others])
        chosen = (next(filter(known.__contains__, spellings.get(level, ())), level) for level in levels)
        return pd.Index(list(chosen), dtype=object)

    def known_among(self, texts: Sequence[str]) -> set[str]:
        return set(compress(texts, self.knows(texts))) if self.knows and texts else set()

    def learned(self, levels: Sequence[str], from_log: bool) -> "HashedText":
        """The type for a column of which these are some values."""
        padded = [text for level in levels[:TRIED_LEVELS] for text in _paddings(level)] if from_log else []
        known = self.known_among([*MISSING_SPELLINGS, *padded])
        missing = next(filter(known.__contains__, MISSING_SPELLINGS), self.missing)
        # Text that has both "2" and "2.0" has two categories, though no split may name the one.
        is_exact = not from_log and len(set(map(category_text, levels))) < len(levels)
        knows = None if is_exact else self.knows
        return replace(self, missing=missing, trimmed=not known.isdisjoint(padded), knows=knows)


def _spellings(level: str, with_paddings: bool) -> list[str]:
    """The library writes a flag as 1 or 0, and astype(str) before it writes True, or a float as 6.0."""
    plain = category_text(level)
    others = [plain, f"{plain}.0"] if plain.removeprefix("-").isdecimal() else []
    for digit, word in (("1", "True"), ("0", "False")):
        if plain == digit or level.lower() == word.lower():
            others += [digit, word]
    return list(dict.fromkeys([level, *others, *(_paddings(level) if with_paddings else ())]))


def _paddings(level: str) -> list[str]:
    """After a comma and a space, or in a column of fixed width."""
    return [f" {level}", *(level + " " * count for count in range(1, MAX_PADDING + 1))]
