"""Runs the migrations. Alembic is imported only when there is something to do."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from monitor.errors import InputError

# Not Alembic's default name, which Airflow or the user's own application may hold in the same database.
VERSION_TABLE = "monitor_schema_version"


def folder() -> Path:
    """A wheel holds the migrations inside the package; a checkout has them at its top."""
    packaged = Path(__file__).parent / "migrations"
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "migrations"


def revisions() -> list[str]:
    """Oldest first. A migration's file name begins with its revision."""
    return sorted(path.name.partition("_")[0] for path in (folder() / "versions").glob("[0-9]*.py"))


def is_current(connection: Connection, place: str) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    known = revisions()
    if found is not None and found not in known:
        raise InputError(
            f"The database at {place} was written by a newer release (schema {found}, while this release knows "
            f"{known[-1]}); upgrade shap-loss-monitor."
        )
    return found == known[-1]


def upgrade(connection: Connection) -> None:
    """Apply what is missing, inside the connection's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder()).replace("%", "%%"))
    command.upgrade(config, "head")
