"""DuckDB, as the monitor runs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect_duckdb(scratch: Path | None = None, read_only: Path | None = None) -> "DuckDBPyConnection":
    """A DuckDB in memory, or on the file `read_only`. It downloads nothing, and spills to `scratch` or not at all."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    spill = str(scratch / "spill") if scratch else ""
    config: dict[str, Any] = {**offline, "temp_directory": spill, "threads": 1}
    connection = duckdb.connect(read_only or ":memory:", read_only is not None, config)
    connection.execute("SET enable_progress_bar = false")
    return connection
