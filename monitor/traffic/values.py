"""Reads a column of any type as numbers, categories or ids. Files, stored blocks and source tables all come here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.models.inputs import Input, category_text

MAX_ID_LENGTH = 200
NO_NUMBER = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"])  # lower case, like the next two
_TRUE = ["true", "t", "yes", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "f", "no", "falsch", "faux", "falso"]
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_NULL = pa.scalar(None, pa.string())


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
    for spellings, meaning in ((NO_NUMBER, _NULL), (pa.array(_TRUE), "1"), (pa.array(_FALSE), "0")):
        text = pc.if_else(pc.is_in(text, spellings), meaning, text)
    return text


def categories(values: pa.Array, known: Sequence[str] = ()) -> pd.Categorical:
    """The values in `category_text` spelling. Where the `known` ones are flags, every spelling of a flag matches."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    spellings = _flag_spellings(known)
    texts = [category_text(value) for value in encoded.dictionary.to_pylist()]
    if spellings:
        texts = [spellings.get(text.lower(), text) for text in texts]
    codes, distinct = pd.factorize(np.array(texts, dtype=object), sort=True)
    indices = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[indices], pd.Index(distinct, dtype="str"), validate=False)


def _flag_spellings(known: Sequence[str]) -> dict[str, str]:
    for no, yes in (("False", "True"), ("0", "1")):
        if known and len(known) <= 2 and set(known) <= {no, yes}:
            return dict.fromkeys(["0", *_FALSE], no) | dict.fromkeys(["1", *_TRUE], yes)
    return {}


def texts(values: pa.Array, known: Sequence[str] = ()) -> pa.Array:
    """Like `categories`, as an Arrow array."""
    return pa.array(categories(values, known)).cast(pa.string())


def feature(values: pa.Array, wanted: Input, declared_text: bool = False) -> Floats | pd.Categorical:
    """A column typed as `Input` describes. Where the model does not say, what the log declared as text stays text."""
    if wanted.kind == "number":
        return numbers(values)
    if wanted.kind == "unknown" and not (declared_text or _look_like_codes(values)):
        try:
            return numbers(values)
        except BadValue:
            pass
    return categories(values, wanted.categories)


def _look_like_codes(values: pa.Array) -> bool:
    """Text that would pass for numbers but is none: "007", or "f" and "no" on a day without "m" or "maybe"."""
    if not pa.types.is_string(values.type):
        return False
    return bool(pc.any(pc.match_substring_regex(values, r"(?i)^(0\d+|t|f|yes|no)$")).as_py())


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
