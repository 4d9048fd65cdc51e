"""With which repairs of the inputs a day's performance was measured."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("performance_sums", sa.Column("repairs", sa.Text(), nullable=False, server_default=""))
    op.add_column("performance_sums", sa.Column("repaired", sa.Boolean(), nullable=False, server_default=sa.false()))
