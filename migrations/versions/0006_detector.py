"""The detector's samples of big days, and the last day that release 0.1.0 judged."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "upgraded_models",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("judged_through", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("model", name=op.f("pk_upgraded_models")),
    )
    op.execute("INSERT INTO upgraded_models SELECT name, judged_through FROM models WHERE judged_through IS NOT NULL")
    op.create_table(
        "day_samples",
        sa.Column("baseline_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("sample", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["baseline_id", "day"],
            ["days.baseline_id", "days.day"],
            name=op.f("fk_day_samples_baseline_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("baseline_id", "day", name=op.f("pk_day_samples")),
    )
