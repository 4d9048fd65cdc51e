"""Each incident's origin. Days whose loss was not that of the logged predictions become due again."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ORIGINS = """
    UPDATE incidents SET origin = CASE
        WHEN kind IN ('missing', 'stuck', 'units', 'swap', 'new_category', 'scrambled', 'input_shift') THEN 'input'
        WHEN kind = 'prediction_mismatch' THEN 'serving'
        WHEN kind = 'worse_version' THEN 'model'
        ELSE 'world'
    END
"""

# A version that inherits its baseline has its days done with its parent's.
OUTDATED = """
    UPDATE {table} SET fingerprint = 'outdated' WHERE ({key}, day) IN (
        SELECT {owner}, d.day FROM days d JOIN baselines b ON b.id = d.baseline_id
        WHERE d.mismatched > 0 AND NOT b.superseded
    )
"""

# Replacing a view keeps its grants. New columns must come last.
INCIDENTS_VIEW = """
    SELECT i.id, i.model, b.version, i.severity, i.kind, i.feature,
           ARRAY(SELECT json_array_elements_text(i.features)) AS features,
           i.started_on, i.opened_on, coalesce(i.resolved_on, m.left_on) AS resolved_on,
           i.added_loss, i.summary, i.acknowledged_by, i.muted_until,
           (SELECT day FROM change_points c WHERE c.incident_id = i.id AND c.kind = 'recovery') AS recovered_on,
           nullif((i.details -> 'segment')::jsonb, 'null') AS segment,
           coalesce((i.details ->> 'confirmed')::boolean, i.added_loss IS NOT NULL) AS confirmed,
           r.url AS report_url, i.origin
    FROM incidents i JOIN baselines b ON b.id = i.baseline_id
    LEFT JOIN models m ON m.name = i.model
    LEFT JOIN incident_reports r ON r.incident_id = i.id
"""


def upgrade() -> None:
    # SQLite adds a column that is not null only with a default.
    op.add_column("incidents", sa.Column("origin", sa.Text(), nullable=False, server_default="world"))
    op.execute(ORIGINS)
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE OR REPLACE VIEW shaploss_incidents AS {INCIDENTS_VIEW}")
    op.execute(OUTDATED.format(table="days", key="baseline_id", owner="coalesce(b.parent_id, b.id)"))
    op.execute(OUTDATED.format(table="performance_days", key="model", owner="b.model"))
