"""Turns JSON objects, one for each row, into columns. DuckDB parses them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.traffic import values

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# All values are taken as text, because DuckDB's own guess of types would read "007" or a date as something else.
_MEMBERS = """
    SELECT doc IS NOT NULL AND coalesce(json_type(valid), '') NOT IN ('OBJECT', 'NULL') AS invalid,
           json_keys(valid) AS keys, json_type(valid, '$.*') AS types, json_extract_string(valid, '$.*') AS texts
    FROM (SELECT doc, CASE WHEN json_valid(doc) THEN doc END AS valid FROM documents)
"""
_WHOLE = {"BIGINT", "UBIGINT"}
_EXACT_DIGITS = 15  # that a float is sure to hold
JsonTypes = dict[str, set[str]]  # by key, the types that its values have


class JsonObjects:
    """A batch of JSON objects, parsed. A null stands for an empty object."""

    def __init__(self, duck: "DuckDBPyConnection", documents: pa.Array) -> None:
        with duck.cursor() as cursor:
            cursor.register("documents", pa.table({"doc": documents}))
            parsed = cursor.sql(_MEMBERS).to_arrow_table()
        invalid, keys, types, texts = (column.combine_chunks() for column in parsed.columns)
        self._documents, self._invalid = documents, invalid
        self._keys, self._types = keys.flatten().dictionary_encode(), types.flatten().dictionary_encode()
        self._rows, self._texts = keys.value_parent_indices().to_numpy(), texts.flatten()

    def require_objects(self) -> None:
        values.refuse(self._invalid, self._documents, "is no complete JSON object; correct it")

    def add_types_to(self, found: JsonTypes) -> JsonTypes:
        """Keys are added in the order in which they first appear."""
        keys, kinds = self._keys.dictionary.to_pylist(), self._types.dictionary.to_pylist()
        pairs = self._keys.indices.to_numpy().astype(np.int64) * len(kinds) + self._types.indices.to_numpy()
        for pair in pc.unique(pairs).to_pylist():
            found.setdefault(keys[pair // len(kinds)], set()).add(kinds[pair % len(kinds)])
        return found

    def columns(self, keys: Sequence[str], types: JsonTypes) -> list[pa.Array]:
        """The values of these keys; null where a row lacks the key. Nested values stay JSON, as binary."""
        distinct = pa.array(keys, pa.string())
        wanted = pc.index_in(self._keys.dictionary, distinct).fill_null(-1).to_numpy()[self._keys.indices.to_numpy()]
        members = np.flatnonzero(wanted >= 0)
        member_at = np.full((len(keys), len(self._documents)), -1)
        member_at[wanted[members], self._rows[members]] = members
        texts = (self._texts.take(pa.array(each, mask=each < 0)) for each in member_at)
        return [_typed(column, types[key] - {"NULL"}) for key, column in zip(keys, texts, strict=True)]


def is_text(types: set[str]) -> bool:
    return types - {"NULL"} == {"VARCHAR"}


def _typed(texts: pa.Array, types: set[str]) -> pa.Array:
    if types == {"BOOLEAN"}:
        return texts.cast(pa.bool_())
    if types & {"OBJECT", "ARRAY"}:
        return texts.cast(pa.binary())
    if types <= {*_WHOLE, "DOUBLE"}:
        # A long whole number may be an id or a code, so it keeps its digits.
        is_long = pc.match_substring_regex(texts, rf"^-?\d{{{_EXACT_DIGITS + 1},}}$")
        return texts if pc.any(is_long).as_py() else texts.cast(pa.float64())
    return texts
