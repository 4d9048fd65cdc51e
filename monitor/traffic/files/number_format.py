"""Undoes how a CSV file was typed: spaces around cells, words for null, decimal commas and thousands separators."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.traffic import values
from monitor.traffic.files.reader import FileOptions

_OTHER = {".": ",", ",": "."}
_SPACES = r"' \x{a0}\x{202f}"  # thousands separators that are never a decimal mark
_THOUSANDS = r"^[-+−]?[1-9]\d{{0,2}}([{0}]\d{{3}})+$"


def _matches(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, pattern)


def _holds(column: pa.Array, text: str) -> bool:
    return bool(pc.any(pc.match_substring(column, text)).as_py())


class NumberFormat:
    """How one CSV file writes its numbers and nulls.

    It has one decimal mark: the option's, or else the one that its first unmistakable numbers show.
    """

    def __init__(self, separator: str, options: FileOptions) -> None:
        if options.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {options.decimal!r}; give '.' or ','.")
        self._mark, self._is_given = options.decimal, options.decimal is not None
        self._doubtful = "," if separator == "," else ".,"  # between commas, 1.234 has a decimal point
        self._nulls = pa.array(["", "\\N", *options.nulls])

    def trimmed(self, column: pa.Array, known: Sequence[str] = ()) -> pa.Array:
        """A category that the model knows with its spaces keeps them, and so does an empty one stay."""
        text = pc.utf8_trim_whitespace(column)
        if padded := [category for category in known if category != category.strip()]:
            text = pc.if_else(pc.is_in(column, pa.array(padded)), column, text)
        cleared = pc.if_else(pc.is_in(text, self._nulls), None, text)
        return pc.if_else(pc.equal(text.fill_null(""), ""), "", cleared) if "" in known else cleared

    def learn(self, number_columns: Sequence[pa.Array]) -> None:
        if self._mark is None and number_columns:
            cells = pa.concat_arrays(number_columns).unique()
            votes = {}
            for mark in _OTHER:
                decimal = _matches(cells, rf"^[-+−]?[\d{_OTHER[mark]}{_SPACES}]*[{mark}]\d+([eE][-+]?\d+)?$")
                votes[mark] = pc.sum(pc.and_not(decimal, _matches(cells, _THOUSANDS.format(mark)))).as_py() or 0
            if any(votes.values()):
                self._mark = max(votes, key=votes.__getitem__)

    def number(self, column: pa.Array) -> pa.Array:
        """A column of numbers, with a decimal point and no thousands separators."""
        if self._mark is None:
            self._refuse_doubt(column, self._doubtful)
        mark = self._mark or "."
        if mark == "." and _is_plain(column):
            return column
        other = _OTHER[mark]
        if not (self._is_given or _holds(column, mark)):
            self._refuse_doubt(column, other)
        separators = rf"[{other}{_SPACES}]"
        grouped = _matches(column, rf"^[-+−]?[1-9]\d{{0,2}}({separators}\d{{3}})+([{mark}]\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring_regex(column, separators, ""), column)
        stray = _matches(text, rf"^[-+−]?\d*[{other}]\d+$")
        values.refuse(stray, column, f"has another decimal mark than the file's {mark!r}; correct it")
        return self.text(text)

    def either(self, column: pa.Array) -> pa.Array:
        """A column of unknown kind is read as numbers if every cell could be one."""
        other = _OTHER[self._mark or "."]
        number = rf"^[-+−]?(\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{self._mark or '.'}]\d+)?$"
        is_numbers = pc.all(pc.or_(_matches(column, number), pc.is_in(pc.utf8_lower(column), values.NO_NUMBER)))
        return self.number(column) if is_numbers.as_py() else self.text(column)

    def text(self, column: pa.Array, known: Sequence[str] = ()) -> pa.Array:
        """A column that may hold anything. Only cells that are numbers with the file's decimal comma change."""
        if self._mark != ",":
            return column
        pointed = pc.replace_substring_regex(column, r"^([-+−]?\d*),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
        return pc.if_else(pc.is_in(column, pa.array(known, pa.string())), column, pointed)

    def _refuse_doubt(self, column: pa.Array, marks: str) -> None:
        if any(_holds(column, mark) for mark in marks):
            values.refuse(
                _matches(column, _THOUSANDS.format(marks)),
                column,
                "could hold a decimal mark or a thousands separator; pass --decimal '.' or --decimal ','",
            )


def _is_plain(column: pa.Array) -> bool:
    try:
        column.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True
