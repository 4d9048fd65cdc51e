"""The tables that hold Evidently's drift scores."""

from sqlalchemy import Boolean, Column, Date, Double, ForeignKey, ForeignKeyConstraint, Integer, Table, Text

from monitor.store.results.schema import metadata

# One comparison of the window that ends on `day` with the baseline's reference.
drift_days = Table(
    "drift_days",
    metadata,
    Column("baseline_id", Integer, ForeignKey("baselines.id", ondelete="CASCADE"), primary_key=True),
    Column("day", Date, primary_key=True),
    Column("fingerprint", Text, nullable=False),  # of the window's days; the tests run again when it changes
)

drift_scores = Table(
    "drift_scores",
    metadata,
    Column("baseline_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("subject", Text, primary_key=True),  # input, prediction or shap_loss
    Column("name", Text, primary_key=True),
    Column("method", Text, nullable=False),  # wasserstein, jensenshannon, missing_share or untested
    Column("score", Double),  # null where untested, like threshold
    Column("threshold", Double),
    Column("drifted", Boolean, nullable=False),
    ForeignKeyConstraint(["baseline_id", "day"], ["drift_days.baseline_id", "drift_days.day"], ondelete="CASCADE"),
    sqlite_with_rowid=False,
)
