"""What each page has cost, and which pages of several models have one cause and one message."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("incidents", sa.Column("impact", sa.JSON(none_as_null=True)))
    op.add_column("incidents", sa.Column("cause", sa.Integer()))
    op.add_column("outbox", sa.Column("covers", sa.JSON(none_as_null=True)))
    op.create_table(
        "impact_days",
        sa.Column("incident_id", sa.Integer(), sa.ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("rows_digest", sa.Text(), nullable=False),
        sa.Column("fit_digest", sa.Text(), nullable=False),
        sa.Column("impact", sa.JSON(), nullable=False),
    )
