"""The tables that hold what people were told: messages, how their sending stands, and incidents' reports."""

from sqlalchemy import JSON, Boolean, Column, Date, DateTime, ForeignKey, Index, Integer, Table, Text

from monitor.store.results.schema import metadata

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("incident_id", Integer),  # null for a message on the model's state; it may outlive a notice
    Column("event", Text, nullable=False),  # page, notice or a state, which open a thread; resolved or replaced
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("delivered_to", JSON, nullable=False),  # digests of recipients, never their URLs
    Column("done_at", DateTime(timezone=True)),  # null while some recipient lacks it
    Column("thread", Text, nullable=False, server_default=""),  # the key of its alert at a paging service
    Column("attempts", JSON, nullable=False, server_default="{}"),  # by digest, of recipients for whom it has failed
    Column("covers", JSON(none_as_null=True)),  # other incidents that a page names, which get no message of their own
    Index("ix_outbox_model", "model"),
    sqlite_autoincrement=True,
)

paging_states = Table(
    "paging_states",
    metadata,
    Column("model", Text, primary_key=True),
    Column("urls", Integer, nullable=False),  # the most that its variable has held
    Column("missing_urls", Integer, nullable=False),  # of those, at the last run
    Column("tested_through", Date),  # a fault that had ended by then is history
    Column("was_ok", Boolean, nullable=False),  # at any time
    Column("behind_since", DateTime(timezone=True)),  # null unless the runs are days behind the traffic
)

seen_pages = Table(
    "seen_pages",
    metadata,
    Column("incident_id", Integer, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("resolved_on", Date),  # the page's, when it was last seen
    Column("missed_at", DateTime(timezone=True)),  # when it was found, if it began and ended between two runs
)

incident_reports = Table(
    "incident_reports",
    metadata,
    Column("incident_id", Integer, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("fingerprint", Text, nullable=False),  # of what the report was written from
    Column("url", Text),  # null without report_url
)
