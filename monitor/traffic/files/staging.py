"""Holds a whole checked file on disk, and gives it back by day with each id once.

So a bad last row stops the load before the database is touched, and a shuffled file makes no more blocks than a
sorted one.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.arrays import Ints
from monitor.traffic.cells import Cells
from monitor.traffic.files.reader import connect_duckdb
from monitor.traffic.files.validation import Checked
from monitor.traffic.to_frame import batch_rows

LABELS_AT_ONCE = 1_000_000  # each lot may touch every block
SORT_MEMORY = "500MB"

# Of rows with the same id the last counts, with the last label that any of them has.
_LAST_OF_EACH_ID = """
    SELECT log.* REPLACE (coalesce(repeated.label, log.label) AS label)
    FROM log LEFT JOIN repeated USING (id)
    WHERE repeated.last IS NULL OR repeated.last = log.row_index
"""
_REPEATED = """
    CREATE TABLE repeated AS SELECT id, max(row_index) AS last, arg_max(label, row_index) AS label FROM log
    WHERE id IN (SELECT id FROM log GROUP BY id HAVING count(*) > 1) GROUP BY id
"""


class Stage:
    def __init__(self, scratch: Path, batches: Iterable[Checked]) -> None:
        self._scratch = scratch
        self._starts = [0]
        self._width: int | None = None
        self._schema: pa.Schema = None
        for number, batch in enumerate(batches):
            indices = self.rows + np.arange(len(batch.log))
            log = batch.log.append_column("row_index", pa.array(indices))
            pq.write_table(log, scratch / f"{number}.log")
            self._schema = batch.log.schema
            if batch.cells is not None:
                (scratch / f"{number}.cells").write_bytes(batch.cells.to_bytes(compressed=False))
                self._width = len(batch.cells.names)
            self._starts.append(self.rows + len(log))

    @property
    def rows(self) -> int:
        """How many the file had, repeated ids included."""
        return self._starts[-1]

    def lots(self) -> Iterator[Checked]:
        if not self.rows:
            return
        with connect_duckdb(self._scratch) as duck:
            duck.execute(f"SET memory_limit = '{SORT_MEMORY}'")
            duck.read_parquet([str(path) for path in self._scratch.glob("*.log")]).create_view("log")
            duck.execute(_REPEATED)
            order = "row_index" if self._width is None else "day, row_index"
            size = LABELS_AT_ONCE if self._width is None else batch_rows(self._width)
            for lot in duck.sql(f"{_LAST_OF_EACH_ID} ORDER BY {order}").to_arrow_reader(size):
                lot = lot.sort_by("row_index")
                log = pa.table(lot).select(self._schema.names).cast(self._schema)
                yield Checked(log, None if self._width is None else self._cells(lot["row_index"].to_numpy()))

    def _cells(self, rows: Ints) -> Cells:
        """`rows` is ascending."""
        parts = []
        for number, chosen in enumerate(np.split(rows, np.searchsorted(rows, self._starts[1:-1]))):
            if len(chosen):
                with pa.memory_map(str(self._scratch / f"{number}.cells")) as file:
                    parts.append(Cells.from_bytes(file.read_buffer()).take(chosen - self._starts[number]))
        return Cells.concat(parts)
