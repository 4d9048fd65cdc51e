"""A baseline is not used with a model that now predicts otherwise."""

import sys

import pytest

from monitor.errors import InputError
from monitor.store.results import baselines
from tests.support.shop import day, traffic

CASES = traffic(days=7, rows=20)


def test_a_function_whose_file_has_changed_fails_the_run(open_shop, monkeypatch):
    shop = open_shop(model="priced:predict", features=["age"], reference_days=5)
    (rate := shop.folder / "rate").write_text("1")
    (shop.folder / "priced.py").write_text(
        f"import pathlib\ndef predict(rows): return rows.age * float(pathlib.Path({str(rate)!r}).read_text())"
    )
    monkeypatch.delitem(sys.modules, "priced", raising=False)
    shop.ingest(CASES)
    shop.run(until=day(5))
    rate.write_text("2")
    with pytest.raises(InputError, match="predicts other values than when its baseline was made"):
        shop.run()
    rate.write_text("1")
    assert shop.run() == 1


@pytest.mark.parametrize("pattern", [False, True])
@pytest.mark.parametrize(("spread", "days_again"), [(1, 0), (0.5, 7)])
def test_an_earlier_releases_baseline_is_made_anew_only_if_it_misread_the_model(spread, days_again, pattern, open_shop):
    keys = {"model": "{version}.txt", "roles": {"version": "release"}} if pattern else {}
    shop = open_shop(reference_days=5, **keys)
    shop.ingest(CASES.assign(release="model"))
    shop.run()
    with shop.project.database.write() as connection:
        [record] = baselines.of_model(connection, "shop")
        frozen = baselines.frozen_settings(connection, record.id)
        older = frozen | {"logged_types": {}, "last_steps": {}, "first_predictions": {}}
        older |= {"recheck": "predictions", "prediction_spread": spread * frozen["prediction_spread"]}
        baselines.change(connection, record.id, frozen=older)
    assert (shop.run(), shop.run()) == (days_again, 0)
