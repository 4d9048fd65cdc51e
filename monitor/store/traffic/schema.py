"""The tables that hold ingested traffic.

A model may have more features than a table may have columns, so rows are packed into blocks, each of one day.
"""

from sqlalchemy import Boolean, Column, Date, ForeignKey, Index, Integer, LargeBinary, Table, Text

from monitor.store.results.schema import metadata

traffic_models = Table(
    "traffic_models",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("timezone", Text, nullable=False),  # with the next, the calendar by which the blocks got their days
    Column("naive_is_utc", Boolean, nullable=False),
)

# Narrow, so that finding the changed days reads no rows.
traffic_blocks = Table(
    "traffic_blocks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model_id", Integer, ForeignKey("traffic_models.id"), nullable=False),
    Column("day", Date, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("revision", Integer, nullable=False),  # counts the changes of its rows and labels
    Column("removed", Boolean, nullable=False),  # retention took the rows; this entry keeps the day's stamp
    Index("ix_traffic_blocks_day", "model_id", "day"),
    sqlite_autoincrement=True,
)


def _block_content(name: str) -> Table:
    key = Column("block_id", Integer, ForeignKey("traffic_blocks.id", ondelete="CASCADE"), primary_key=True)
    return Table(name, metadata, key, Column("content", LargeBinary, nullable=False))


traffic_logs = _block_content("traffic_logs")  # ids, times and labels; apart, since late labels rewrite only these
traffic_cells = _block_content("traffic_cells")  # all other columns

# No foreign keys here or below: checking them would double the time of an ingest.
traffic_ids = Table(
    "traffic_ids",
    metadata,
    Column("model_id", Integer, primary_key=True),
    Column("id", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("block_id", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# Labels that came before their rows.
traffic_early_labels = Table(
    "traffic_early_labels",
    metadata,
    Column("model_id", Integer, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("label", Text, nullable=False),
    Column("received_on", Date, nullable=False),
    sqlite_with_rowid=False,
)

# The days on which a run set rows aside. `version` is empty where the day's rows were not chosen by version.
traffic_bad_rows = Table(
    "traffic_bad_rows",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("rows", Integer, nullable=False),
    Column("day_rows", Integer, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("example", Text, nullable=False),
)
