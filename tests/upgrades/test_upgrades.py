"""The database of every release migrates, opens whole, and carries on."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version

import psycopg2
import pytest

from monitor.operations.ingest import ingest_file
from tests.support.shop import Shop
from tests.upgrades.dumping import RELEASES, contents, row_counts

DROPPED = {"performance_shards": 0}  # tables that a migration has removed, which held nothing between runs


def restore(release, engine, folder, request):
    script = gzip.decompress((release / f"{engine}.sql.gz").read_bytes()).decode()
    if engine == "sqlite":
        with closing(sqlite3.connect(folder / "old.db")) as connection:
            connection.executescript(script)
        return f"sqlite:///{folder / 'old.db'}"
    url = request.getfixturevalue("postgres").create_database(migrated=False)
    with closing(psycopg2.connect(url)) as connection, connection:
        connection.cursor().execute(script)
    return url


def holds(found, expected):
    """A later release may add keys."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == pytest.approx(expected)


def test_this_release_has_its_dumps():
    assert (RELEASES / version("shap-loss-monitor")).is_dir(), "Run python -m tests.upgrades.dumping."


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize("release", sorted(RELEASES.glob("*[0-9]")), ids=lambda path: path.name)
def test_a_released_database_opens_whole_and_carries_on(release, engine, tmp_path, request):
    folder = shutil.copytree(release, tmp_path / "project")
    expected = json.loads((release / f"{engine}.json").read_text())
    with closing(Shop(folder, restore(release, engine, folder, request), keep_files=True)) as shop:
        assert holds(DROPPED | row_counts(shop.project.database), expected["row_counts"])
        assert holds(contents(shop), expected["contents"])
        assert shop.run() == 0

        [before] = shop.incidents("page")
        ingest_file(shop.project, "shop", folder / "next_days.csv")
        assert shop.run() == 2
        assert shop.rows().label.notna().all()  # these labels had been waiting for their rows
        [after] = shop.incidents("page")
        assert after["resolved_on"] is None
        for key in ("id", "opened_on", "acknowledged_by", "muted_until", "actions"):
            assert after[key] == before[key]
