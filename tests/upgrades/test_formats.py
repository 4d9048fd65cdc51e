"""The migrations leave stored sums and baselines in the one format that the code reads."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import delete, select

from monitor.performance.sums import PerformanceSums, Tally
from monitor.store.results import baselines
from monitor.store.results.performance_schema import performance_sums
from tests.support.shop import Shop, traffic
from tests.upgrades.dumping import RELEASES
from tests.upgrades.test_upgrades import restore


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_migrated_performance_sums_equal_those_measured_anew(engine, tmp_path, request):
    folder = shutil.copytree(RELEASES / "0.2.0", tmp_path / "project")

    def totals():
        with shop.project.database.read() as connection:
            stored = connection.scalars(select(performance_sums.c.sums).order_by(performance_sums.c.day))
            return np.array(
                [group.totals for each in stored for group in PerformanceSums.from_bytes(each).groups.values()]
            )

    with closing(Shop(folder, restore(folder, engine, folder, request), keep_files=True)) as shop:
        migrated = totals()
        with shop.project.database.write() as connection:
            connection.execute(delete(performance_sums))
        shop.run()
        expected = totals()[:28]  # before the fault, whose rows are now repaired
    expected[:, Tally.COVERED : len(Tally)] = np.nan  # that release did not sum the labels
    assert migrated[:28] == pytest.approx(expected, nan_ok=True)


def test_a_default_that_is_spelled_out_keeps_a_baseline_that_has_it(open_shop):
    shop = open_shop(reference_days=5, background_rows=None)
    shop.ingest(traffic(6, 20))
    shop.run()
    shop.change(background_rows=1000)
    assert shop.run() == 0
    with shop.project.database.read() as connection:
        assert len(baselines.of_model(connection, "shop")) == 1
