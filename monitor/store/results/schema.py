"""The tables that hold results. docs/architecture.md says how they relate."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)


def _baseline_key() -> Column[int]:
    return Column("baseline_id", Integer, ForeignKey("baselines.id", ondelete="CASCADE"), primary_key=True)


def _part_of_a_day() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["baseline_id", "day"], ["days.baseline_id", "days.day"], ondelete="CASCADE")


# How each model's last run ended. Times are UTC.
models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("state", Text, nullable=False),  # ok, warming_up, no_traffic, waiting_for_labels, unwatched or failed
    Column("detail", Text, nullable=False),  # the state's cause, in a sentence
    Column("timezone", Text, nullable=False),
    Column("newest_day", Date),  # the newest finished day with traffic
    Column("newest_traffic_day", Date),  # the newest complete day with traffic; later during a backfill
    Column("judged_through", Date),  # the newest day whose labels were good enough to page on
    Column("overdue_since", Date),  # the first of the newest final days that still lack labels
    Column("last_run_at", DateTime(timezone=True), nullable=False),
    Column("last_success_at", DateTime(timezone=True)),
    Column("left_on", Date),  # when a run first found the model missing from the config
    Column("fidelity", Double),  # of its surrogate, if it has one
    Column("fidelity_days", Integer),  # the held-out days behind that
)

surrogate_parts = Table(
    "surrogate_parts",
    metadata,
    Column("model", Text, primary_key=True),
    Column("part", Text, primary_key=True),  # state, memory, base, or a version's correction
    Column("content", LargeBinary, nullable=False),
)

baselines = Table(
    "baselines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("model_hash", Text, nullable=False),
    Column("settings_hash", Text, nullable=False),
    Column("reference_start", Date, nullable=False),
    Column("reference_end", Date, nullable=False),
    Column("first_day", Date),  # set by `accept`: the baseline takes over on this day
    Column("superseded", Boolean, nullable=False),  # a change of the config replaced it
    Column("reference_loss", Double),  # mean loss of the reference days
    Column("warnings", JSON, nullable=False),  # sentences on what is wrong with the reference
    Column("frozen_at", DateTime(timezone=True)),  # null, like the next two, while the reference is incomplete
    Column("frozen", JSON(none_as_null=True)),  # inputs, slices and calibration
    Column("sample", LargeBinary),  # Parquet; the background is its first rows
    Column("policy_hash", Text),  # of the settings with which the days were last judged
    Column("checked_through", Date),  # the last day of the last finished run
    # Set for a version with no reference of its own, which uses its parent's `frozen` and `sample`.
    Column("parent_id", Integer, ForeignKey("baselines.id")),
)

features = Table(
    "features",
    metadata,
    _baseline_key(),
    Column("feature", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("reference_shap_loss", Double),
)

slices = Table(
    "slices",
    metadata,
    _baseline_key(),
    Column("slice", Integer, primary_key=True),
    Column("feature", Integer, nullable=False),
    Column("label", Text, nullable=False),
)

days = Table(
    "days",
    metadata,
    _baseline_key(),
    Column("day", Date, primary_key=True),
    Column("in_force", Boolean, nullable=False),  # false if the version had no rows, or they only serve as reference
    Column("final", Boolean, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("labelled", BigInteger, nullable=False),
    Column("weight", Double, nullable=False),  # of the labelled rows; weighs means across versions
    Column("loss", Double),  # mean
    Column("mismatched", BigInteger, nullable=False),  # rows whose logged prediction is not the model's
    Column("sums", LargeBinary, nullable=False),
    Column("watch", JSON(none_as_null=True)),  # the detector's state after this day; null until it has run
    Column("unscored", JSON(none_as_null=True)),  # by version, why its rows of this day could not be scored
    Column("refused_fingerprint", Text),  # of the day as it came back with far fewer rows or labels
)

# Daily means, for people and dashboards. The detector reads days.sums.
feature_days = Table(
    "feature_days",
    metadata,
    Column("baseline_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("feature", Integer, primary_key=True),
    Column("shap_loss", Double),  # null without labels, like excess
    Column("expected", Double),
    Column("excess", Double),
    Column("shap", Double),
    Column("missing", BigInteger, nullable=False),
    Column("unseen", BigInteger, nullable=False),
    Column("statistic", Double),  # the feature's strongest evidence as a share of the page threshold
    _part_of_a_day(),
    sqlite_with_rowid=False,
)

# Only slices that had rows, of features that the model uses.
slice_days = Table(
    "slice_days",
    metadata,
    Column("baseline_id", Integer, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("slice", Integer, primary_key=True),
    Column("rows", BigInteger, nullable=False),
    Column("shap_loss", Double),
    Column("excess", Double),
    _part_of_a_day(),
    sqlite_with_rowid=False,
)

# A big day's partial sums, until all of them are there to merge.
shard_sums = Table(
    "shard_sums",
    metadata,
    _baseline_key(),
    Column("day", Date, primary_key=True),
    Column("shards", Integer, primary_key=True),
    Column("shard", Integer, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("sums", LargeBinary, nullable=False),
    Column("unscored", JSON(none_as_null=True)),  # as in `days`
    Column("performance", LargeBinary),  # null if the version had no rows in the shard
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("baseline_id", Integer, ForeignKey("baselines.id"), nullable=False),
    Column("severity", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("feature", Text, nullable=False),  # the first of `features`, or empty
    Column("features", JSON, nullable=False),
    Column("category_values", JSON, nullable=False),
    Column("started_on", Date, nullable=False),
    Column("noticed_on", Date, nullable=False),  # before opened_on if a notice became a page
    Column("opened_on", Date, nullable=False),
    Column("resolved_on", Date),
    Column("added_loss", Double),
    Column("summary", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("acknowledged_by", Text),
    Column("muted_until", DateTime(timezone=True)),
    Column("origin", Text, nullable=False, server_default="world"),  # input, label, serving, model or world
    Column("impact", JSON(none_as_null=True)),  # the total of its `impact_days`
    Column("cause", Integer),  # null unless it shares one with other models' pages
    Index("ix_incidents_model", "model", "resolved_on"),
    sqlite_autoincrement=True,
)

impact_days = Table(
    "impact_days",
    metadata,
    Column("incident_id", Integer, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("day", Date, primary_key=True),
    Column("rows_digest", Text, nullable=False),  # of the rows, labels and costs that it was counted with
    Column("fit_digest", Text, nullable=False),  # of the day's faults and their repairs
    Column("impact", JSON, nullable=False),
)

actions = Table(
    "actions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident_id", Integer, ForeignKey("incidents.id"), nullable=False),
    Column("action", Text, nullable=False),  # ack, mute, unmute or accept
    Column("actor", Text, nullable=False),
    Column("acted_at", DateTime(timezone=True), nullable=False),
    Column("expires_at", DateTime(timezone=True)),
    Column("note", Text, nullable=False),
)

change_points = Table(
    "change_points",
    metadata,
    Column("incident_id", Integer, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, primary_key=True),  # onset or recovery
    Column("day", Date, nullable=False),
)
