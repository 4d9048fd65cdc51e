"""The surrogates of models without a file, and how faithful they are."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "surrogate_parts",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("model", "part", name=op.f("pk_surrogate_parts")),
    )
    op.add_column("models", sa.Column("fidelity", sa.Double(), nullable=True))
    op.add_column("models", sa.Column("fidelity_days", sa.Integer(), nullable=True))
