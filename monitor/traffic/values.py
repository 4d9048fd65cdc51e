"""Reads a column of any type as numbers, categories or ids. Files, stored blocks and source tables all come here."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.models.inputs import EXACT_WHOLE, FALSE_WORDS, TRUE_WORDS, Input, category_text, other_spellings

MAX_ID_LENGTH = 200
NO_NUMBER = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"])  # lower case
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_NULL = pa.scalar(None, pa.string())
_other_spellings = lru_cache(256)(other_spellings)


class BadValue(Exception):
    """A cell that cannot be read. Whoever knows the file or table words the place. `alike` flags all such cells."""

    def __init__(self, position: int, value: object, complaint: str, alike: pa.Array = None) -> None:
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        shown = "an empty cell" if value is None else repr(str(value)[:60])
        super().__init__(f"{shown} {complaint}")
        self.position, self.complaint, self.alike = position, complaint, alike


def refuse(wrong: Any, values: Any, complaint: str) -> None:
    """Raise for the first value that the flags `wrong` mark."""
    flags = pa.array(wrong) if isinstance(wrong, np.ndarray) else wrong
    position = pc.index(flags, True).as_py()
    if position >= 0:
        raise BadValue(position, values[position].as_py(), complaint, flags.fill_null(False))


def is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def numbers(values: pa.Array) -> Floats:
    """Float64 with NaN for missing. Flags are 1 and 0."""
    if pa.types.is_decimal(values.type) or not (is_numeric(values.type) or pa.types.is_boolean(values.type)):
        values = values.cast(pa.string())  # a decimal's text rounds to the nearest float; its own cast may not
    try:
        floats = values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        floats = _spelled_numbers(values)
    result: Floats = floats.to_numpy(zero_copy_only=False)
    return result


def are_words(values: pa.Array) -> pa.Array:
    """Flags the text that `numbers` would refuse."""
    return pc.invert(pc.match_substring_regex(_as_digits(values), _NUMBER)).fill_null(False)


def _spelled_numbers(values: pa.Array) -> pa.Array:
    refuse(are_words(values), values, "is not a number; correct it or leave it empty")
    return _as_digits(values).cast(pa.float64())


def _as_digits(values: pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(values)), "−", "-")
    for spellings, meaning in ((NO_NUMBER, _NULL), (pa.array(TRUE_WORDS), "1"), (pa.array(FALSE_WORDS), "0")):
        text = pc.if_else(pc.is_in(text, spellings), meaning, text)
    return text


def categories(values: pa.Array, known: Sequence[str] = (), verbatim: bool = False) -> pd.Categorical:
    """The values in `category_text` spelling, or text `verbatim`. The `known` ones match in their other spellings."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    if not (verbatim and pa.types.is_string(encoded.dictionary.type)):
        texts = [category_text(value) for value in texts]
    if spellings := _other_spellings(tuple(known)):
        texts = [spellings.get(text.lower(), text) for text in texts]
    codes, distinct = pd.factorize(np.array(texts, dtype=object), sort=True)
    indices = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[indices], pd.Index(distinct, dtype="str"), validate=False)


def texts(values: pa.Array, known: Sequence[str] = (), verbatim: bool = False) -> pa.Array:
    """Like `categories`, as an Arrow array."""
    return pa.array(categories(values, known, verbatim)).cast(pa.string())


def feature(values: pa.Array, wanted: Input, declared_text: bool = False) -> Floats | pd.Categorical:
    """A column typed as `Input` describes. Where the model does not say, what the log declared as text stays text."""
    if wanted.kind == "number":
        return numbers(values)
    if wanted.kind == "unknown" and not (declared_text or _look_like_codes(values)):
        try:
            return numbers(values)
        except BadValue:
            pass
    return categories(values, wanted.categories, wanted.verbatim)


def has_long_integers(values: pa.Array) -> bool:
    """Whether a float64 would round some of these whole numbers."""
    ends = pc.min_max(values).as_py().values() if pa.types.is_integer(values.type) else ()
    return any(abs(end or 0) > EXACT_WHOLE for end in ends)


def _look_like_codes(values: pa.Array) -> bool:
    """Text that would pass for numbers but is none.

    That is "007", more digits than a float holds, or "f" and "no" on a day without "m" or "maybe".
    """
    if not pa.types.is_string(values.type):
        return False
    return bool(pc.any(pc.match_substring_regex(values, r"(?i)^(0\d+|-?\d{16,}|t|f|yes|no)$")).as_py())


def ids(values: pa.Array) -> pa.Array:
    """Ids as text: 6, 6.0 and "6" are the same row."""
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if pa.types.is_floating(values.type):
        exact = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        refuse(pc.greater_equal(pc.abs(values), exact), values, "has lost digits as a float; save the ids as text")
        return texts(values)
    text = values.cast(pa.string())
    if pc.any(pc.match_substring(text, ".")).as_py():
        return pc.replace_substring_regex(text, r"^(-?\d+)\.0*$", r"\1")
    return text


def checked_ids(values: pa.Array) -> pa.Array:
    """Like `ids`, refusing those under which no row can be stored."""
    text = ids(values)
    refuse(pc.equal(text, "").fill_null(True), text, "is no id; give the row one, or remove the row")
    rounded = pc.match_substring_regex(text, r"^\d[.,]\d+[eE]\+\d+$")
    refuse(rounded, text, "is an id that a spreadsheet has rounded; export the ids as text")
    refuse(pc.greater(pc.utf8_length(text), MAX_ID_LENGTH), text, f"is over {MAX_ID_LENGTH} characters; shorten it")
    return text


def without_nul(values: pa.Array) -> pa.Array:
    """Postgres cannot store this character in text."""
    refuse(pc.match_substring(values, "\0"), values, "holds a NUL character; remove it")
    return values
