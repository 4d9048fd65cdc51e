"""Unpacks the column that `columns.features` names: a struct, a map or JSON text."""

from collections.abc import Sequence

import pyarrow as pa

from monitor.traffic import values
from monitor.traffic.duck import connect_duckdb
from monitor.traffic.files.reader import plain
from monitor.traffic.json_objects import JsonObjects, JsonTypes


class NestedColumn:
    """The members of one column. `learn` must see all of its batches before `members` is called."""

    def __init__(self) -> None:
        self._types: JsonTypes = {}

    @property
    def names(self) -> list[str]:
        return list(self._types)

    def learn(self, column: pa.Array) -> bool:
        """Returns whether later batches may have other members."""
        if pa.types.is_struct(column.type):
            self._types = {field.name: set() for field in column.type}
            return False
        try:
            objects = _objects(column)
            objects.require_objects()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise values.BadValue(0, column[0].as_py(), "is no struct, map or JSON object; correct it") from None
        objects.add_types_to(self._types)
        return True

    def members(self, column: pa.Array, names: Sequence[str]) -> list[pa.Array]:
        if pa.types.is_struct(column.type):
            fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
            return [plain(fields[name]) for name in names]
        return _objects(column).columns(names, self._types)


def as_json(column: pa.Array) -> pa.Array:
    """A column of maps or of JSON, as text."""
    if pa.types.is_map(column.type):
        with connect_duckdb() as duck:
            maps = duck.from_arrow(pa.table({"map": column}))
            column = maps.project("to_json(map)::VARCHAR").to_arrow_table().column(0).combine_chunks()
    return column.cast(pa.string())


def _objects(column: pa.Array) -> JsonObjects:
    with connect_duckdb() as duck:
        return JsonObjects(duck, as_json(column))
