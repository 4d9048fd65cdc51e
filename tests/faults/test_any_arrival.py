"""The results depend on the rows alone, not on how and when they came."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.pipeline.attribute import attribute, merge
from monitor.pipeline.daily import run_model
from monitor.pipeline.detect import detect
from monitor.pipeline.planning import plan
from monitor.pipeline.status import status_of
from monitor.scoring import scorer
from monitor.traffic import to_frame
from tests.support.shop import assert_same_results, day, traffic


def run_in_shards(shop, shard_rows, rng):
    planned = plan(shop.project, "shop", shard_rows=shard_rows)
    attribute(shop.project, [planned.work[k] for k in rng.permutation(len(planned.work))])
    merge(shop.project, planned)
    detect(shop.project, planned)


def test_any_order_batches_shards_and_late_labels_end_in_the_same_series(open_shop, swapped, undisturbed):
    @settings(max_examples=4)
    @given(st.integers(0, 2**16), st.sampled_from([None, 50, 119]), st.sampled_from([300, 10**6]), st.booleans())
    def check(seed, shard_rows, batch_cells, labels_apart):
        rng, shop = np.random.default_rng(seed), open_shop()
        lot = (rng.permutation(42)[np.arange(len(swapped)) // 120] + (rng.random(len(swapped)) < 0.2)) % 3
        files = [swapped[lot == k].sample(frac=1, random_state=seed) for k in range(3)]
        if labels_apart:
            labels = swapped[["case_id", "minutes"]].sample(frac=1, random_state=seed)
            files = [*(file.drop(columns="minutes") for file in files), labels.iloc[:800], labels.iloc[800:]]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(scorer, "BATCH_CELLS", batch_cells)
            for k in rng.permutation(len(files)):
                shop.ingest(files[k])
                run_in_shards(shop, shard_rows, rng)
        pd.testing.assert_frame_equal(shop.series(), undisturbed.series(), rtol=1e-6, atol=1e-6)
        assert [page["features"][0] for page in shop.incidents("page") if not page["resolved_on"]] == ["region"]

    check()


def test_a_source_table_in_shards_gives_the_results_of_a_file(
    open_shop, postgres_url, swapped, undisturbed, monkeypatch
):
    monkeypatch.setattr(to_frame, "MAX_BATCH_ROWS", 256)
    shop = open_shop(postgres_url, source={"table": "cases"})
    shop.create_cases(swapped.sample(frac=1, random_state=0))
    run_in_shards(shop, 70, np.random.default_rng(0))
    assert_same_results(shop, undisturbed)


def test_corrections_are_found_in_recent_days_of_a_source_and_older_ones_on_request(open_shop, postgres_url, swapped):
    shop = open_shop(postgres_url, source={"table": "cases", "recheck_days": 3}, labels_final_after_days=2)
    shop.create_cases(swapped)
    shop.run()
    before = shop.series()
    assert shop.run() == 0
    shop.sql("UPDATE cases SET minutes = minutes + 1 WHERE scored_at::date IN (%s, %s)", day(30), day(37))

    def changed():
        return sorted({key[0] for key in before.index[(shop.series() != before).any(axis=1)]})

    assert (shop.run(), changed()) == (1, [day(37)])
    assert (run_model(shop.project, "shop", since=day(0)), changed()) == (1, [day(30), day(37)])


@pytest.mark.parametrize("swap_from", [None, 62])
def test_labels_that_trickle_in_over_30_days_with_positives_last(swap_from, open_shop, postgres_url):
    """Until then each day looks far better than the model expects. That must not page, and a real swap must."""
    cases, source = traffic(days=100, rows=150, seed=1, swap_from=swap_from), {"table": "cases", "labels": "outcomes"}
    rng = np.random.default_rng(0)
    delay = np.where(cases.late == 1, rng.integers(20, 31, len(cases)), rng.integers(0, 15, len(cases)))
    scored_on = np.arange(len(cases)) // 150
    shop = open_shop(postgres_url, kind="binary", source=source, labels_final_after_days=30)
    shop.create_cases(cases.head(0))
    shop.sql("ALTER TABLE cases DROP late; CREATE TABLE outcomes (case_id bigint PRIMARY KEY, late int)")
    reached, states = -1, {}
    for today in [40, 56, 57, 58, 59, 60, 67, 74, 81, 88, 95, 99]:
        shop.insert("cases", cases[(reached < scored_on) & (scored_on <= today)].drop(columns="late"))
        shop.insert(
            "outcomes", cases[(reached < scored_on + delay) & (scored_on + delay <= today)][["case_id", "late"]]
        )
        shop.run(day(today))
        reached, states[today] = today, status_of(shop.project)[0]["state"]
        assert (swap_from and today > swap_from) or shop.incidents("page") == []
    assert [page["features"][0] for page in shop.incidents("page")] == (["region"] if swap_from else [])
    assert states[40] != "ok"
    stored = shop.sql("SELECT day, final, labelled FROM days ORDER BY day")
    assert [final for _, final, _ in stored] == [True] * 70 + [False] * 30
    known = np.bincount(scored_on, scored_on + delay <= 99)
    assert [labelled for _, _, labelled in stored] == known.tolist()
