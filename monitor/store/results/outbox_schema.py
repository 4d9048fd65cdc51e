"""The tables that hold what people were told: messages, and the reports written for incidents."""

from sqlalchemy import JSON, Column, DateTime, ForeignKey, Index, Integer, Table, Text

from monitor.store.results.schema import metadata

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("incident_id", Integer),  # null for a message on the model's state; it may outlive a notice
    Column("event", Text, nullable=False),  # page, notice, failed or unwatched; or resolved, which ends any of them
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("delivered_to", JSON, nullable=False),  # digests of destinations, never their URLs
    Column("done_at", DateTime(timezone=True)),  # null while some destination lacks it
    Index("ix_outbox_model", "model"),
    sqlite_autoincrement=True,
)

incident_reports = Table(
    "incident_reports",
    metadata,
    Column("incident_id", Integer, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("fingerprint", Text, nullable=False),  # of what the report was written from
    Column("url", Text),  # null without report_url
)
