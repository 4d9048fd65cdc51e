"""Saves a small project of this release on both engines: `python -m tests.upgrades.dumping`.

Run it once for each release, and never change a released folder: later releases must open them all.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from sqlalchemy import inspect

from monitor.cli.common import to_json
from monitor.drift.daily import check_drift
from monitor.operations import actions
from monitor.store.migrating import VERSION_TABLE
from monitor.store.results.series import daily_means
from tests.support.postgres import Postgres, postgres_program
from tests.support.shop import FEATURES, Shop, day, traffic

RELEASES = Path(__file__).parent / "releases"
DAYS, ROWS = 40, 60


def row_counts(database):
    with database.read() as connection:
        tables = set(inspect(connection).get_table_names()) - {VERSION_TABLE}
        return {name: connection.exec_driver_sql(f"SELECT count(*) FROM {name}").scalar() for name in sorted(tables)}


def contents(shop):
    """What a user can see of the project, as JSON values."""
    with shop.project.database.read() as connection:
        series = list(daily_means(connection, "shop", feature="region"))
    rows = shop.rows()
    sums = {"rows": len(rows), "ages": rows.age.sum(), "labels": round(rows.label.astype(float).sum(), 3)}
    return json.loads(to_json({"series": series, "incidents": shop.incidents(), "traffic": sums}))


def live_through(shop, cases):
    """Leaves something in every table that outlasts a run."""
    is_past = cases.scored_at.dt.date < day(DAYS)
    shop.ingest(cases[is_past])
    shop.ingest(cases[~is_past][["case_id", "minutes"]])
    shop.run()
    check_drift(shop.project, "shop")
    [page] = shop.incidents("page")
    actions.acknowledge(shop.project, page["id"], "on-call", "Looking into it.")
    actions.mute(shop.project, page["id"], datetime(2100, 1, 1, tzinfo=UTC), "on-call", "")
    return cases[~is_past].drop(columns="minutes")


def dump(shop):
    if shop.url is None:
        with closing(sqlite3.connect(shop.project.database.place)) as connection:
            return "\n".join(connection.iterdump())
    command = [postgres_program("pg_dump"), "--rows-per-insert=500", "--no-owner", "--no-acl", shop.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    # Without comments and the lines that only psql, or only a newer server, understands.
    return "\n".join(line for line in lines if not line.startswith(("--", "\\", "SET transaction_timeout")))


def main():
    folder = RELEASES / version("shap-loss-monitor")
    folder.mkdir(parents=True, exist_ok=True)
    cases = traffic(days=DAYS + 2, rows=ROWS, swap_from=32)[["case_id", "scored_at", *FEATURES, "minutes"]]
    with Postgres() as server, tempfile.TemporaryDirectory() as scratch:
        for engine, url in {"sqlite": None, "postgres": server.create_database()}.items():
            with closing(Shop(Path(scratch, engine), url)) as shop:
                live_through(shop, cases).to_csv(folder / "next_days.csv", index=False)
                expected = {"contents": contents(shop), "row_counts": row_counts(shop.project.database)}
                (folder / f"{engine}.json").write_text(json.dumps(expected) + "\n")
                (folder / f"{engine}.sql.gz").write_bytes(gzip.compress(dump(shop).encode(), mtime=0))
                for name in ("monitor.yaml", "model.txt"):
                    shutil.copy(shop.folder / name, folder)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
