"""Deliveries for each recipient, a thread for each message, and what the sending remembers between runs."""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("outbox", sa.Column("thread", sa.Text(), nullable=False, server_default=""))
    op.add_column("outbox", sa.Column("attempts", sa.JSON(), nullable=False, server_default="{}"))
    _keep_threads()
    op.create_table(
        "paging_states",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("urls", sa.Integer(), nullable=False),
        sa.Column("missing_urls", sa.Integer(), nullable=False),
        sa.Column("tested_through", sa.Date()),
        sa.Column("was_ok", sa.Boolean(), nullable=False),
        sa.Column("behind_since", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("model", name="pk_paging_states"),
    )
    op.create_table(
        "seen_pages",
        sa.Column("incident_id", sa.Integer(), nullable=False),
        sa.Column("resolved_on", sa.Date()),
        sa.Column("missed_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("incident_id", name="pk_seen_pages"),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name="fk_seen_pages_incident_id", ondelete="CASCADE"
        ),
    )
    # All that is stored is history, and so is whatever a new detector finds in the stored days.
    op.execute("INSERT INTO seen_pages SELECT id, resolved_on, NULL FROM incidents WHERE severity = 'page'")
    op.execute("""
        INSERT INTO paging_states (model, urls, missing_urls, tested_through, was_ok)
        SELECT name, CASE WHEN name IN (SELECT model FROM outbox) THEN 1 ELSE 0 END, 0, newest_day, state = 'ok'
        FROM models
    """)


def _keep_threads() -> None:
    """Alerts that are open at PagerDuty can be closed only with the key that release 0.2.0 gave them."""
    connection = op.get_bind()
    outbox = sa.table("outbox", *map(sa.column, ("id", "model", "incident_id", "event", "thread")))
    rows = connection.execute(sa.select(outbox).order_by(outbox.c.id)).all()
    # That key served all of an incident's threads, and must now name its newest alone.
    newest = {(row.model, row.incident_id): row.id for row in rows if row.event != "resolved"}
    opened: dict[tuple[str, int | None], int] = {}
    for row in rows:
        subject = row.model, row.incident_id
        if row.event != "resolved":
            opened[subject] = row.id
        key = hashlib.sha256(f"{row.incident_id} {row.model}".encode()).hexdigest()[:32]
        earlier = "" if opened.get(subject) == newest.get(subject) else f"-{opened.get(subject)}"
        connection.execute(outbox.update().filter_by(id=row.id).values(thread=f"shaploss-{key}{earlier}"))
