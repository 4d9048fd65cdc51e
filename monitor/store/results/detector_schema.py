"""The tables that only the detector reads."""

from sqlalchemy import Column, Date, ForeignKeyConstraint, Integer, LargeBinary, Table, Text

from monitor.store.results.schema import metadata

# A day that is computed again loses its sample with its row of `days`.
day_samples = Table(
    "day_samples",
    metadata,
    Column("baseline_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("format", Integer, nullable=False),
    Column("sample", LargeBinary, nullable=False),  # Parquet: the features by position, then the log
    ForeignKeyConstraint(["baseline_id", "day"], ["days.baseline_id", "days.day"], ondelete="CASCADE"),
)

upgraded_models = Table(
    "upgraded_models",
    metadata,
    Column("model", Text, primary_key=True),
    Column("judged_through", Date, nullable=False),
)
