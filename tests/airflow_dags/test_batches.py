from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.pipeline.batches import pack
from monitor.pipeline.planning import Work


def work(model, days, rows, shards=1):
    fixed = {"model": model, "baseline_id": 1, "in_force": True, "rows": rows, "fingerprint": "", "shards": shards}
    return [
        Work(day=date(2020, 1, 1) + timedelta(days=day), shard=shard, **fixed)
        for day in range(days)
        for shard in range(shards)
    ]


def test_a_night_gives_one_task_for_each_model_and_shard():
    batches = pack([work("small", 1, 50), work("idle", 0, 0), work("big", 1, 2100, shards=3)], 1000, 1024)
    assert [[(item.model, item.shard) for item in batch] for batch in batches] == [
        [("small", 0)], [("big", 0)], [("big", 1)], [("big", 2)],
    ]  # fmt: skip


def test_a_first_run_over_years_of_small_days_takes_a_few_tasks():
    assert len(pack([work("small", 1000, 200)], 1_000_000, 1024)) == 10


def test_a_first_run_over_years_of_big_days_fits_the_limit():
    assert 500 < len(pack([work("big", 1000, 3_000_000, shards=3)], 1_000_000, 1024)) <= 1024


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5000)), max_size=5), st.integers(5, 50))
def test_all_work_is_packed_once_and_models_are_never_mixed(sizes, most):
    by_model = [work(str(k), days, rows, 1 + rows // 1000) for k, (days, rows) in enumerate(sizes)]
    batches = pack(by_model, 1000, most)
    assert len(batches) <= most
    assert [item for batch in batches for item in batch] == [item for own in by_model for item in own]
    assert all(len({item.model for item in batch}) == 1 for batch in batches)


def test_more_models_than_tasks_is_refused():
    with pytest.raises(InputError, match="max_map_length"):
        pack([work(name, 1, 1) for name in "abc"], 1000, 2)
