import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from monitor.errors import InputError
from monitor.store import migrating
from monitor.store.database import open_database
from tests.support.schema import declared_tables


def test_migrated_tables_are_the_declared_ones(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrating.VERSION_TABLE})
        assert compare_metadata(context, declared_tables()) == []


def test_file_names_give_the_order_that_alembic_follows():
    newest_first = ScriptDirectory(str(migrating.folder())).walk_revisions()
    assert [script.revision for script in newest_first][::-1] == migrating.revisions()


def test_a_newer_database_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {migrating.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(InputError, match=r"newer release.*upgrade shap-loss-monitor"):
        database.migrate()


def test_a_current_database_needs_nothing_heavy(database_url):
    code = (
        "import sys, pathlib, monitor.store.bulk; from monitor.store.database import open_database;"
        "open_database(pathlib.Path(), sys.argv[1]).migrate();"
        "print(*{'alembic', 'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, database_url], text=True).strip() == ""


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_several_may_migrate_at_once(engine, request, tmp_path):
    url = request.getfixturevalue("postgres").create_database(migrated=False) if engine == "postgres" else None

    def migrate(_):
        with closing(open_database(tmp_path, url)) as database:
            database.migrate()
            with database.read() as connection:
                return migrating.is_current(connection, database.place)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(migrate, range(4))) == [True] * 4
