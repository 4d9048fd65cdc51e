"""Writing many rows at once, on either engine."""

import io
import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import JSON, Column, Connection, Integer, LargeBinary, Table, Text

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from sqlalchemy.dialects import postgresql, sqlite

    Values = Sequence[Any] | NDArray[Any]


def insert_many(connection: Connection, table: Table, columns: Mapping[str, "Values"]) -> None:
    """Insert columns of equal length: lists, numpy arrays or Arrow arrays. NaN is stored as NULL."""
    if not any(len(values) for values in columns.values()):
        return
    preparer = connection.dialect.identifier_preparer
    target = f"{preparer.format_table(table)} ({', '.join(map(preparer.quote, columns))})"
    if connection.dialect.name == "postgresql":
        _copy(connection, target, {table.c[name]: values for name, values in columns.items()})
    else:
        lists = [_for_sqlite(connection, table.c[name], values) for name, values in columns.items()]
        marks = ", ".join("?" * len(columns))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", list(zip(*lists, strict=True)))


def insert_into(connection: Connection, table: Table) -> "postgresql.Insert | sqlite.Insert":
    """An INSERT that offers ON CONFLICT, which both engines spell alike."""
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")  # the other one is slow to import
    return cast("postgresql.Insert | sqlite.Insert", dialect.insert(table))


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, or where the primary key exists, update the columns that the rows name."""
    if not rows:
        return
    insert = insert_into(connection, table)
    keys = list(table.primary_key.columns)
    changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
    if changes:
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)
    else:
        connection.execute(insert.on_conflict_do_nothing(index_elements=keys), rows)


def _for_sqlite(connection: Connection, column: Column[Any], values: Any) -> Sequence[Any]:
    plain: Sequence[Any] = values.tolist() if hasattr(values, "tolist") else values
    convert = column.type.dialect_impl(connection.dialect).bind_processor(connection.dialect)
    if convert is None:
        return plain  # SQLite itself stores NaN as NULL
    if isinstance(column.type, JSON):
        return [convert(value) for value in plain]
    converted = {value: convert(value) for value in set(plain)}
    return [converted[value] for value in plain]


def _copy(connection: Connection, target: str, columns: Mapping[Column[Any], Any]) -> None:
    import pyarrow as pa
    import pyarrow.csv

    arrays = {}
    for column, values in columns.items():
        if isinstance(column.type, JSON):
            values = [None if value is None and column.type.none_as_null else json.dumps(value) for value in values]
        elif isinstance(column.type, LargeBinary):
            values = [None if value is None else f"\\x{value.hex()}" for value in values]
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
        if isinstance(column.type, Integer | Text):
            array = array.cast(pa.int64() if isinstance(column.type, Integer) else pa.string())
        arrays[column.name] = array
    text = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(arrays), text, pyarrow.csv.WriteOptions(include_header=False))
    text.seek(0)
    cursor: Any = connection.connection.cursor()
    with cursor:
        cursor.copy_expert(f"COPY {target} FROM STDIN (FORMAT csv)", text, size=1 << 20)
