"""Baselines that versions inherit, days that are kept or incomplete, and models that have left the config."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # In SQL, because Alembic adds a foreign key to SQLite only by copying the table.
    op.execute(
        "ALTER TABLE baselines ADD COLUMN parent_id INTEGER CONSTRAINT fk_baselines_parent_id REFERENCES baselines (id)"
    )
    op.add_column("days", sa.Column("unscored", sa.JSON(none_as_null=True)))
    op.add_column("days", sa.Column("refused_fingerprint", sa.Text()))
    op.add_column("shard_sums", sa.Column("unscored", sa.JSON(none_as_null=True)))
    op.add_column("models", sa.Column("left_on", sa.Date()))
