"""What a user's Postgres table or view looks like, and safe SQL for its names."""

import csv
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from psycopg2.sql import SQL, Composable, Identifier

from monitor.errors import InputError
from monitor.traffic import names

WHOLE_TYPES = {"int2", "int4", "int8"}
NUMBER_TYPES = WHOLE_TYPES | {"float4", "float8", "numeric", "bool"}
TEXT_TYPES = {"text", "varchar", "bpchar"}
TIME_TYPES = {"date", "timestamp", "timestamptz"}
# The `type_name` of what a client in Python gets.
TYPE_NAMES = {"bool": "bool", "float4": "float64", "float8": "float64", "date": "date", "timestamp": "datetime"}
TYPE_NAMES |= dict.fromkeys(WHOLE_TYPES, "int64") | dict.fromkeys(TEXT_TYPES, "text")
# Not numeric, whose hash ignores the sign, nor types that have no hash.
_HASHED_WELL = (NUMBER_TYPES - {"numeric"}) | TIME_TYPES | {"text", "varchar", "uuid"}

# A plain cast would fail the whole query for one number that is out of a float's range.
_NUMERIC_AS_FLOAT = """
    CASE WHEN abs({0}) > 1e308 THEN sign({0})::float8 * 'Infinity' WHEN abs({0}) < 1e-307 THEN 0 ELSE {0}::float8 END
"""
_FIND = """
    SELECT n.nspname, c.relname, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass(%(name)s), to_regclass(lower(%(name)s)))
"""
_READABLE_COLUMNS = """
    SELECT a.attname, coalesce(base.typname, t.typname) FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
    WHERE a.attrelid = %s AND a.attnum > 0 AND NOT a.attisdropped
      AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    ORDER BY a.attname
"""


@dataclass(frozen=True)
class Field:
    """A column. `type` is Postgres's short name for its type."""

    name: str
    type: str

    @property
    def sql(self) -> Composable:
        return Identifier(self.name)

    @property
    def as_number(self) -> Composable:
        """A real goes through its text, so that 0.1 is the 0.1 that a client of the table would see."""
        forms = {"bool": "{0}::int::float8", "float4": "{0}::text::float8", "numeric": _NUMERIC_AS_FLOAT}
        return SQL(forms.get(self.type, "{0}::float8")).format(self.sql)

    @property
    def as_text(self) -> Composable:
        """Spelled as the same value in a Parquet file would be."""
        forms = {
            "bool": "initcap({}::text)",
            "numeric": "nullif(trim_scale({}), 'NaN')::text",
            "float4": "nullif({}, 'NaN')::text",
            "float8": "nullif({}, 'NaN')::text",
        }
        return SQL(forms.get(self.type, "{}::text")).format(self.sql)

    @property
    def as_json(self) -> Composable:
        return SQL("{}::text" if self.type in {"json", "jsonb", *TEXT_TYPES} else "to_json({})::text").format(self.sql)

    @property
    def hashable(self) -> Composable:
        return self.sql if self.type in _HASHED_WELL else SQL("{}::text").format(self.sql)


@dataclass(frozen=True)
class UserTable:
    """A table or view, with the columns that the monitor may read."""

    name: str  # as the config has it
    sql: Composable
    fields: list[Field]

    @classmethod
    def describe(cls, cursor: Any, name: str) -> Self:
        """`name` is `table` or `schema.table`. A part needs double quotes only if it holds a point."""
        parts = next(csv.reader([name.replace("\0", "")], delimiter="."))
        found = None
        if all(parts) and 1 <= len(parts) <= 2:
            cursor.execute(_FIND, {"name": Identifier(*parts).as_string(cursor)})
            found = cursor.fetchone()
        if found is None:
            raise InputError(f"The source database has no table or view {name!r}; correct `source` in the config.")
        cursor.execute(_READABLE_COLUMNS, [found[2]])
        if not (fields := [Field(*row) for row in cursor.fetchall()]):
            raise InputError(f"The monitor's role may not read {name!r}; grant it SELECT on that table.")
        return cls(name, Identifier(*found[:2]), fields)

    @property
    def place(self) -> str:
        return f"The source table {self.name}"

    def find(self, wanted: Iterable[str], optional: bool = False) -> dict[str, Field]:
        """The columns of these names. One that is not there is refused by name, or left out if `optional`."""
        required, present = list(dict.fromkeys(wanted)), [field.name for field in self.fields]
        found = names.positions(required, present, self.place)
        if not optional:
            names.require(required, found, present, self.place)
        return {name: self.fields[found[name]] for name in required if name in found}

    def is_indexed_by(self, cursor: Any, value: Composable) -> bool:
        """Asks the planner, which also knows about views and partitions."""
        probe = SQL("SELECT FROM {0} WHERE {1} = (SELECT {1} FROM {0} WHERE false)").format(self.sql, value)
        cursor.execute(SQL("SET LOCAL enable_seqscan = off; EXPLAIN (FORMAT json) {}").format(probe))
        plan = json.dumps(cursor.fetchone()[0])
        cursor.execute("SET LOCAL enable_seqscan = DEFAULT")
        conditions = re.findall(r'"Index Cond": "((?:[^"\\]|\\.)*)"', plan)
        return any(re.search(r"\$\d|InitPlan", condition) for condition in conditions)
