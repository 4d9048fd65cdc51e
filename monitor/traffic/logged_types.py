"""The types that columns have in a log, by the names under which they are stored. CSV has none."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from monitor.models.column_types import ColumnType

LoggedTypes = Mapping[str, ColumnType]  # by column


def type_name(kind: pa.DataType) -> str | None:
    """None for a type that says nothing of what the model got, such as a decimal."""
    if pa.types.is_timestamp(kind):
        return f"datetime {kind.tz or ''}".strip()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return str(np.dtype(kind.to_pandas_dtype()))
    if pa.types.is_duration(kind):
        return "timedelta"
    return "date" if pa.types.is_date(kind) else "text" if pa.types.is_string(kind) else None


@cache
def type_named(name: str) -> ColumnType:
    match name.split(maxsplit=1):
        case ["datetime", *zone]:
            return ColumnType("datetime", zone=zone[0] if zone else None)
        case ["text" | "date" | "timedelta" as values]:
            return ColumnType(values)
        case ["bool"]:
            return ColumnType("bool", dtype=object)
    return ColumnType.of_numbers(np.dtype(name))


def name_of(kind: ColumnType) -> str:
    """The inverse of `type_named`."""
    if kind.values in ("float", "int"):
        return str(np.dtype(kind.dtype))
    return f"{kind.values} {kind.zone or ''}".strip()


def agreed(each: Sequence[LoggedTypes]) -> LoggedTypes:
    """The types that are the same in all of some batches."""
    first, *others = each
    others = [other for other in others if other is not first]
    return {name: kind for name, kind in first.items() if all(other.get(name) is kind for other in others)}
