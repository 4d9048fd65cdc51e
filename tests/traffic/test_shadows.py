"""A shadow model answers the champion's requests, under their ids."""

import pandas as pd
import pytest

from monitor.errors import InputError
from tests.support.shop import traffic

SERVED = traffic(3, 20).assign(v="initial", served=1.0)
SHADOW = SERVED.assign(v="next", served=2.0, scored_at=SERVED.scored_at + pd.Timedelta(seconds=1))


@pytest.fixture
def shop(open_shop):
    return open_shop(roles={"version": "v", "prediction": "served"}, versions=[{"name": "next", "model": "model.txt"}])


def answers(shop):
    return shop.rows().groupby(["version", "prediction"]).size().to_dict()


def test_a_later_load_overwrites_nothing_unless_it_is_a_correction(shop, caplog):
    shop.ingest(SERVED)
    before = shop.stamps()
    outcome = shop.ingest(SHADOW.assign(minutes=0))
    assert (outcome.shadows, outcome.rows, shop.stamps()) == (60, 60, before)
    assert "60 rows answer a request that another version has answered" in caplog.text
    assert shop.ingest(SHADOW, replace=True).replaced == 60
    assert answers(shop) == {("next", 2.0): 60}


@pytest.mark.parametrize("parts", [(SERVED, SHADOW), (SHADOW, SERVED), (SHADOW[:7], SERVED)])
def test_in_one_load_the_champion_s_rows_count_in_any_order(shop, parts):
    outcome = shop.ingest(pd.concat(parts))
    assert (outcome.added, outcome.shadows, outcome.repeated) == (60, sum(map(len, parts)) - 60, 0)
    assert answers(shop) == {("initial", 1.0): 60}


def test_a_canary_s_own_requests_count(shop):
    shop.ingest(pd.concat([SERVED[:50], SHADOW[50:]]))
    assert answers(shop) == {("initial", 1.0): 50, ("next", 2.0): 10}


def test_ids_that_start_again_with_a_new_version_are_no_shadow_s(shop):
    shop.ingest(SERVED)
    later = traffic(3, 20, seed=1).assign(v="next", served=2.0)
    with pytest.raises(InputError, match="had the id of an earlier row"):
        shop.ingest(later.assign(scored_at=later.scored_at + pd.Timedelta(days=3)))


def test_a_version_that_the_config_does_not_know_is_corrected(shop):
    shop.ingest(SERVED.assign(v="typo"))
    assert shop.ingest(SERVED).replaced == 60
