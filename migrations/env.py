"""Alembic's entry point. `Database.migrate` hands it a connection, inside a transaction and under a lock."""

from alembic import context

from monitor.store.migrating import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
