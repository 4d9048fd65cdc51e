"""The tables that hold performance: its sums by version, and its daily metrics by model."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    false,
)

from monitor.store.results.schema import days, metadata

# Lets each scrape count the days that came back smaller without reading all days.
_refused = days.c.refused_fingerprint.is_not(None)
Index("ix_days_refused", days.c.baseline_id, days.c.day, postgresql_where=_refused, sqlite_where=_refused)

performance_sums = Table(
    "performance_sums",
    metadata,
    Column("baseline_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("segments", Text, nullable=False),  # those that were asked for; other segments measure the day anew
    Column("sums", LargeBinary),  # null if the day's rows were gone
    Column("repairs", Text, nullable=False, server_default=""),  # their digest; a change measures the day anew
    Column("repaired", Boolean, nullable=False, server_default=false()),  # whether estimates use repaired rows
    ForeignKeyConstraint(["baseline_id", "day"], ["days.baseline_id", "days.day"], ondelete="CASCADE"),
)

performance_days = Table(
    "performance_days",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("fingerprint", Text, nullable=False),  # of all that the day's metrics were computed from
    Column("measured", Boolean, nullable=False),  # its labels are in, so its metrics will hardly change
    sqlite_with_rowid=False,
)

# For the metrics and the views. Commands read the sums.
performance_metrics = Table(
    "performance_metrics",
    metadata,
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("segment", Text, primary_key=True),  # empty, like value, for all rows
    Column("value", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("rows", BigInteger, nullable=False),
    Column("labelled", BigInteger, nullable=False),
    Column("measured", Double),
    Column("low", Double),
    Column("high", Double),
    Column("estimated", Double),
    Column("includes_harm", Boolean, nullable=False),
    ForeignKeyConstraint(["model", "day"], ["performance_days.model", "performance_days.day"], ondelete="CASCADE"),
    sqlite_with_rowid=False,
)
