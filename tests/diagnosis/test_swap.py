"""With one row an hour, a few days of two hours are a few rows, and many pairs of hours are tried."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.causes.inputs import InputBreak
from tests.support.life import ONSET, Life, ordinal


@pytest.fixture(scope="module")
def hourly():
    rng, hour = np.random.default_rng(0), np.arange(24 * 200) % 24
    last_week, label = 100 * np.exp(2 * np.sin(hour * np.pi / 30) + rng.normal(0, 0.1, (2, len(hour))))
    rows = pd.DataFrame({"hour": hour * 1.0, "last_week": last_week})
    model = lightgbm.train({"num_leaves": 8, "verbose": -1}, lightgbm.Dataset(rows[2400:], label[2400:]), 40)
    return Life(rows.assign(id=rows.index, day=rows.index // 24, version="1", label=label)[:2400], {"1": model})


@pytest.mark.parametrize(("scrambled", "values"), [(False, ("1", "12")), (True, None)])
def test_two_hours_that_mirror_each_other_are_a_swap_only_if_the_other_hours_fit(hourly, scrambled, values):
    rows = hourly.frame()
    late = rows.day >= ONSET
    if scrambled:
        rows.loc[late, "last_week"] = np.random.default_rng(0).choice(rows.last_week[~late], late.sum())
    for hour, other in ((1, 12), (12, 1)):
        rows.loc[late & (rows.hour == hour), "last_week"] = rows.last_week[~late & (rows.hour == other)].mean()
    evidence = hourly.history(rows, ONSET + 6).evidence(labelled_through=ONSET - 1)
    found = InputBreak().propose(Alarm(Signal.RELATION, ("hour",), ordinal(ONSET), 1.0), evidence)
    assert (found.values if found and found.kind == "swap" else None) == values
