"""The views that dashboards read, on Postgres. docs/metrics.md describes them."""

from alembic import op

revision = "0002"
down_revision = "0001"

# Midnight UTC stands for the day, whatever the model's time zone, so that a chart in UTC shows the right date.
DAY = "d.day, d.day::timestamp AT TIME ZONE 'UTC' AS time"
SERVED_DAYS = "baselines b JOIN days d ON d.baseline_id = b.id AND d.in_force AND NOT b.superseded"

VIEWS = {
    "shaploss_models": """
        SELECT name AS model, state, detail, timezone, newest_day, judged_through, overdue_since,
               last_run_at, last_success_at
        FROM models
    """,
    "shaploss_days": f"""
        SELECT b.model, b.version, {DAY}, d.final, d.rows, d.labelled,
               d.labelled::float8 / nullif(d.rows, 0) AS label_coverage,
               d.weight, d.loss, b.reference_loss, d.mismatched
        FROM {SERVED_DAYS}
    """,
    "shaploss_feature_days": f"""
        SELECT b.model, b.version, {DAY}, f.name AS feature, d.rows, d.weight, b.reference_loss,
               x.shap_loss, f.reference_shap_loss, x.expected, x.excess, x.shap, x.missing, x.unseen, x.statistic
        FROM {SERVED_DAYS}
        JOIN feature_days x ON x.baseline_id = d.baseline_id AND x.day = d.day
        JOIN features f ON f.baseline_id = x.baseline_id AND f.feature = x.feature
    """,
    "shaploss_value_days": f"""
        SELECT b.model, b.version, {DAY}, f.name AS feature, s.label AS value, x.rows, x.shap_loss, x.excess
        FROM {SERVED_DAYS}
        JOIN slice_days x ON x.baseline_id = d.baseline_id AND x.day = d.day
        JOIN slices s ON s.baseline_id = x.baseline_id AND s.slice = x.slice
        JOIN features f ON f.baseline_id = s.baseline_id AND f.feature = s.feature
    """,
    "shaploss_features": """
        SELECT b.model, b.version, f.name AS feature, f.reference_shap_loss, b.reference_start, b.reference_end
        FROM baselines b JOIN features f ON f.baseline_id = b.id AND NOT b.superseded
    """,
    "shaploss_drift": f"""
        SELECT b.model, b.version, {DAY}, x.subject, x.name, x.method, x.score, x.threshold, x.drifted
        FROM {SERVED_DAYS}
        JOIN drift_scores x ON x.baseline_id = d.baseline_id AND x.day = d.day
    """,
    "shaploss_incidents": """
        SELECT i.id, i.model, b.version, i.severity, i.kind, i.feature,
               ARRAY(SELECT json_array_elements_text(i.features)) AS features,
               i.started_on, i.opened_on, i.resolved_on, i.added_loss, i.summary, i.acknowledged_by, i.muted_until,
               (SELECT day FROM change_points c WHERE c.incident_id = i.id AND c.kind = 'recovery') AS recovered_on
        FROM incidents i JOIN baselines b ON b.id = i.baseline_id
    """,
}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for name, query in VIEWS.items():
            op.execute(f"CREATE VIEW {name} AS {query}")
