"""What a night leaves out so as to start quickly, and what it must not."""

import os
import shutil
import subprocess
import sys

import pytest

from monitor.errors import MonitorError
from monitor.models.readers.lightgbm import SavedBooster
from tests.support.shop import day, traffic

CASES = traffic(days=8, rows=20)
SLOW_TO_IMPORT = "alembic apprise duckdb evidently jinja2 lightgbm matplotlib numba.np.linalg rich scipy.stats sklearn"
NIGHT = f"""
import atexit, sys
from monitor.cli.main import main
atexit.register(lambda: print("imported:", *set({SLOW_TO_IMPORT!r}.split()) & set(sys.modules)))
main()
"""


def test_a_night_imports_nothing_slow_that_it_can_do_without(open_shop):
    shop = open_shop(reference_days=5)
    shop.ingest(CASES)
    shop.run(until=day(6))
    url = shop.project.database.engine.url.render_as_string(hide_password=False)
    night = subprocess.run(
        [sys.executable, "-c", NIGHT, "run"],
        cwd=shop.folder,
        env=os.environ | {"MONITOR_DATABASE_URL": url},
        check=True,
        capture_output=True,
        text=True,
    )
    assert "1 day done" in night.stdout
    assert night.stdout.splitlines()[-1] == "imported:"


@pytest.mark.parametrize("listed", [False, True])
def test_a_version_is_held_against_its_library_before_its_first_day(listed, open_shop, monkeypatch):
    keys = (
        {"version": "model", "versions": [{"name": "next", "model": "next.txt"}]}
        if listed
        else {"model": "{version}.txt"}
    )
    shop = open_shop(reference_days=5, roles={"version": "release"}, **keys)
    shutil.copy(shop.folder / "model.txt", shop.folder / "next.txt")
    shop.ingest(CASES.assign(release=["model"] * 140 + ["next"] * 20))
    shop.run(until=day(5))
    predict = SavedBooster.predict
    monkeypatch.setattr(SavedBooster, "predict", lambda *given, **more: predict(*given, **more) + 1)
    shop.project.explainers.clear()
    assert shop.run(until=day(6)) == 1
    with pytest.raises(MonitorError, match="was misread"):
        shop.run()
