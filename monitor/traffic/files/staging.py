"""Holds the checked files of a load on disk, and gives them back by day with each id once.

So a bad last row stops the load before the database is touched, and shuffled files make no more blocks than a
sorted one.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.arrays import Ints
from monitor.config.settings import ModelSettings
from monitor.traffic.cells import PackedCells
from monitor.traffic.files.reader import Scratch
from monitor.traffic.files.validation import Checked
from monitor.traffic.reused_ids import COMPARED_ROWS, ReusedIds, are_other_rows, comparable
from monitor.traffic.shadows import NEAR_SECONDS, versions_in
from monitor.traffic.to_frame import batch_rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LABELS_AT_ONCE = 1_000_000  # each lot may touch every block
SORT_MEMORY = "500MB"

# Of versions that answered one request, the one with most rows served it; then the one listed first, or read first.
_SHADOWS = f"""
    CREATE TEMP TABLE shadows AS
    WITH ranks AS (
        SELECT version, row_number() OVER (ORDER BY count(*) DESC, list_position(?, version), min(row_index)) AS rank
        FROM staged WHERE version IS NOT NULL GROUP BY version
    ), served AS (
        SELECT id, min(rank) AS rank, arg_min("at", rank) AS "at" FROM staged JOIN ranks USING (version)
        GROUP BY id HAVING min(rank) < max(rank)
    )
    SELECT row_index FROM staged JOIN ranks USING (version) JOIN served USING (id)
    WHERE ranks.rank > served.rank AND abs(epoch(staged."at") - epoch(served."at")) <= {NEAR_SECONDS}
"""
# Of rows with the same id the last counts, with the last label that any of them has.
_LAST_OF_EACH_ID = """
    SELECT log.* REPLACE (coalesce(repeated.label, log.label) AS label)
    FROM log LEFT JOIN repeated USING (id)
    WHERE repeated.last IS NULL OR repeated.last = log.row_index
"""
_REPEATED = """
    CREATE TEMP TABLE repeated AS SELECT id, max(row_index) AS last, arg_max(label, row_index) AS label FROM log
    WHERE id IN (SELECT id FROM log GROUP BY id HAVING count(*) > 1) GROUP BY id
"""
# Each row that the last with its id overrules.
_OVERRULED = """
    CREATE TEMP VIEW overruled AS SELECT old, new, repeated.label AS last_label
    FROM repeated JOIN log AS old USING (id) JOIN log AS new ON new.row_index = repeated.last
    WHERE old.row_index < new.row_index
"""
_OTHER_LABELS = """
    SELECT count(*), arg_min([old.id, old.label, last_label], old.row_index)
    FROM overruled WHERE old.label <> last_label
"""
_OTHER_VALUES = """
    SELECT count(*), arg_min([old.id, old.day::VARCHAR, new.day::VARCHAR], old.row_index)
    FROM overruled WHERE old.cells_digest <> new.cells_digest AND (old."at" <> new."at" OR ?)
"""
_SOME_PAIRS = f"""
    SELECT old.row_index, new.row_index FROM overruled WHERE old.cells_digest <> new.cells_digest
    ORDER BY 1 LIMIT {COMPARED_ROWS}
"""
_CHANGED = "SELECT count(*) FROM overruled WHERE old.digest <> new.digest OR old.label <> last_label"
# Rows without ids that are alike in everything are still several rows.
_NUMBERED = """
    SELECT * REPLACE (id || '/' || row_number() OVER (PARTITION BY id ORDER BY row_index) AS id) FROM log
"""


class StagedLoad:
    """The batches of one load: either of rows, or of labels alone."""

    def __init__(self, scratch: Scratch, name: str, settings: ModelSettings) -> None:
        self._scratch, self._folder, self._settings = scratch, scratch.folder / name, settings
        self._has_ids = settings.columns.id is not None
        self._folder.mkdir()
        self._starts = [0]
        self._width: int | None = None
        self._schema: pa.Schema = None
        # Known once `lots` has begun: the rows that a different one overrules, and those that it does not correct.
        self.changed, self.reused = 0, ReusedIds()
        self.shadows = 0  # and the rows that are left out, as another version answered their request

    def add(self, batch: Checked) -> None:
        number, indices = len(self._starts) - 1, self.rows + np.arange(len(batch.log))
        log = batch.log.append_column("row_index", pa.array(indices))
        if batch.cells is not None and self._settings.columns.version:
            log = log.append_column("version", versions_in(batch.cells, self._settings))
        pq.write_table(log, self._folder / f"{number}.log")
        self._schema = batch.log.schema
        if batch.cells is not None:
            (self._folder / f"{number}.cells").write_bytes(batch.cells.to_bytes(compressed=False))
            self._width = max(self._width or 0, len(batch.cells.names))
        self._starts.append(self.rows + len(indices))

    @property
    def rows(self) -> int:
        """How many the files had, repeated ids included."""
        return self._starts[-1]

    def lots(self) -> Iterator[Checked]:
        if not self.rows:
            return
        with self._scratch.duck.cursor() as duck:
            duck.execute(f"SET memory_limit = '{SORT_MEMORY}'")
            files = [str(path) for path in self._folder.glob("*.log")]
            duck.register("staged", duck.read_parquet(files, hive_partitioning=False))
            if self._has_ids and self._width is not None and self._settings.columns.version:
                [(self.shadows,)] = duck.execute(_SHADOWS, [list(self._settings.versions.listed) or [""]]).fetchall()
            duck.execute(
                f"CREATE TEMP VIEW log AS FROM staged {'ANTI JOIN shadows USING (row_index)' * bool(self.shadows)}"
            )
            if self._has_ids:
                duck.execute(_REPEATED)
                self._count_overruled(duck)
            order = "row_index" if self._width is None else "day, row_index"
            size = LABELS_AT_ONCE if self._width is None else batch_rows(self._width)
            query = f"{_LAST_OF_EACH_ID if self._has_ids else _NUMBERED} ORDER BY {order}"
            for lot in duck.sql(query).to_arrow_reader(size):
                lot = lot.sort_by("row_index")
                log = pa.table(lot).select(self._schema.names).cast(self._schema)
                yield from [Checked(log, None)] if self._width is None else self._with_cells(log, lot["row_index"])

    def _count_overruled(self, duck: "DuckDBPyConnection") -> None:
        if not duck.execute("FROM repeated LIMIT 1").fetchall():
            return
        duck.execute(_OVERRULED)
        if self._width is None:
            [(self.changed, example)] = duck.execute(_OTHER_LABELS).fetchall()
            self.reused = ReusedIds(self.changed, example and tuple(example), are_labels=True)
            return
        pairs = duck.execute(_SOME_PAIRS).fetchall()
        are_other = bool(pairs) and are_other_rows(*(self._comparable(duck, rows) for rows in zip(*pairs, strict=True)))
        [(count, example)] = duck.execute(_OTHER_VALUES, [are_other]).fetchall()
        [(self.changed,)] = duck.execute(_CHANGED).fetchall()
        self.reused = ReusedIds(count, example and tuple(example))

    def _comparable(self, duck: "DuckDBPyConnection", rows: Sequence[int]) -> pd.DataFrame:
        query = "FROM log WHERE row_index IN (SELECT unnest(?)) ORDER BY row_index"
        log = pa.table(duck.sql(query, params=[list(rows)]).to_arrow_table())
        frames = [
            comparable(part.log, part.cells).set_axis(part.log["row_index"].to_pylist())
            for part in self._with_cells(log, log["row_index"])
            if part.cells is not None
        ]
        return pd.concat(frames).loc[list(rows)].reset_index(drop=True)

    def times(self) -> Iterator[pa.Table]:
        """The `at` and `zoned` of all rows."""
        return (pq.read_table(path, columns=["at", "zoned"], partitioning=None) for path in self._folder.glob("*.log"))

    def _with_cells(self, log: pa.Table, indices: pa.Array) -> Iterator[Checked]:
        """One batch for each set of columns that the files have. `indices` is ascending."""
        rows = indices.to_numpy()
        by_layout: dict[object, list[tuple[Ints, PackedCells]]] = {}
        for number, chosen in enumerate(np.split(np.arange(len(rows)), np.searchsorted(rows, self._starts[1:-1]))):
            if len(chosen):
                with pa.memory_map(str(self._folder / f"{number}.cells")) as file:
                    cells = PackedCells.from_bytes(file.read_buffer()).take(rows[chosen] - self._starts[number])
                by_layout.setdefault(cells.layout, []).append((chosen, cells))
        for parts in by_layout.values():
            positions, pieces = zip(*parts, strict=True)
            yield Checked(log.take(np.concatenate(positions)), PackedCells.concat(pieces))
