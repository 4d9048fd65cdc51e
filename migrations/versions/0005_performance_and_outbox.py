"""Performance by segment, the outbox of messages, and their views."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# Replacing a view keeps its grants. New columns must come last.
VIEWS = {
    "shaploss_models": """
        SELECT name AS model, state, detail, timezone, newest_day, judged_through, overdue_since,
               last_run_at, last_success_at
        FROM models WHERE left_on IS NULL
    """,
    "shaploss_incidents": """
        SELECT i.id, i.model, b.version, i.severity, i.kind, i.feature,
               ARRAY(SELECT json_array_elements_text(i.features)) AS features,
               i.started_on, i.opened_on, coalesce(i.resolved_on, m.left_on) AS resolved_on,
               i.added_loss, i.summary, i.acknowledged_by, i.muted_until,
               (SELECT day FROM change_points c WHERE c.incident_id = i.id AND c.kind = 'recovery') AS recovered_on,
               nullif((i.details -> 'segment')::jsonb, 'null') AS segment,
               coalesce((i.details ->> 'confirmed')::boolean, i.added_loss IS NOT NULL) AS confirmed,
               r.url AS report_url
        FROM incidents i JOIN baselines b ON b.id = i.baseline_id
        LEFT JOIN models m ON m.name = i.model
        LEFT JOIN incident_reports r ON r.incident_id = i.id
    """,
    "shaploss_performance": """
        SELECT model, day, day::timestamp AT TIME ZONE 'UTC' AS time,
               nullif(segment, '') AS segment, CASE WHEN segment <> '' THEN value END AS value,
               metric, rows, labelled, measured, low, high, estimated, includes_harm
        FROM performance_metrics
    """,
}


def upgrade() -> None:
    _create_performance_tables()
    _create_outbox_tables()
    refused = sa.text("refused_fingerprint IS NOT NULL")
    op.create_index("ix_days_refused", "days", ["baseline_id", "day"], postgresql_where=refused, sqlite_where=refused)
    if op.get_bind().dialect.name == "postgresql":
        for name, query in VIEWS.items():
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")


def _create_performance_tables() -> None:
    op.create_table(
        "performance_sums",
        sa.Column("baseline_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("segments", sa.Text(), nullable=False),
        sa.Column("sums", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("baseline_id", "day", name="pk_performance_sums"),
        sa.ForeignKeyConstraint(
            ["baseline_id", "day"],
            ["days.baseline_id", "days.day"],
            name="fk_performance_sums_baseline_id",
            ondelete="CASCADE",
        ),
    )
    op.create_table(
        "performance_shards",
        sa.Column("baseline_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("shards", sa.Integer(), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("sums", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("baseline_id", "day", "shards", "shard", name="pk_performance_shards"),
        sa.ForeignKeyConstraint(
            ["baseline_id"], ["baselines.id"], name="fk_performance_shards_baseline_id", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "performance_days",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("measured", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("model", "day", name="pk_performance_days"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "performance_metrics",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("segment", "value", "metric")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("rows", "labelled")),
        *(sa.Column(name, sa.Double()) for name in ("measured", "low", "high", "estimated")),
        sa.Column("includes_harm", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("model", "day", "segment", "value", "metric", name="pk_performance_metrics"),
        sa.ForeignKeyConstraint(
            ["model", "day"],
            ["performance_days.model", "performance_days.day"],
            name="fk_performance_metrics_model",
            ondelete="CASCADE",
        ),
        sqlite_with_rowid=False,
    )


def _create_outbox_tables() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("incident_id", sa.Integer()),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("event", "title", "body")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("delivered_to", sa.JSON(), nullable=False),
        sa.Column("done_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_outbox"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_outbox_model", "outbox", ["model"])
    op.create_table(
        "incident_reports",
        sa.Column("incident_id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("url", sa.Text()),
        sa.PrimaryKeyConstraint("incident_id", name="pk_incident_reports"),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name="fk_incident_reports_incident_id", ondelete="CASCADE"
        ),
    )
