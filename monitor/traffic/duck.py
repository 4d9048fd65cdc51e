"""DuckDB, as the monitor runs it."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect_duckdb(scratch: Path | None = None) -> "DuckDBPyConnection":
    """An in-memory DuckDB that downloads nothing, and spills to `scratch` or not at all."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    spill = str(scratch / "spill") if scratch else ""
    connection = duckdb.connect(config={**offline, "temp_directory": spill, "threads": 1})
    connection.execute("SET enable_progress_bar = false")
    return connection
