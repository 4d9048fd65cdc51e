"""Wide tables of flags that are set in a few rows a week, as a hospital's codes are."""

import numpy as np
import pandas as pd

from monitor.detection.alarm import Signal
from monitor.detection.input_scan import InputScan
from monitor.detection.input_series import InputSeries
from monitor.detection.parameters import Parameters
from monitor.detection.sample import Codebook, Sample

ROWS, REFERENCE_DAYS = 100, 90


def daily_alarms(flags):
    """The alarms of each day after the reference."""
    features = pd.DataFrame(flags, dtype=float).rename(columns="code_{}".format)
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(features.index // ROWS, "D")
    log = pd.DataFrame({"id": features.index.astype(str), "day": days, "label": None, "weight": 1.0})
    rows = Sample.of(Codebook(features, 1), features, log, "")
    reference = rows.take(slice(REFERENCE_DAYS * ROWS))
    scan = InputScan(InputSeries(reference, list(features)[:2]), reference, {}, Parameters())
    for day, sample in rows.take(slice(REFERENCE_DAYS * ROWS, None)).by_day().items():
        scan.take(day, sample, ROWS)
        yield scan.alarms(())


def rare_flags(days, count):
    return np.random.default_rng(0).random((days * ROWS, count)) < np.geomspace(0.00005, 0.01, count)


def test_healthy_flags_are_seldom_worth_a_look():
    assert sum(map(len, daily_alarms(rare_flags(120, 500)))) < 30  # less than one a day


def test_a_rare_flag_that_turns_common_raises_its_alarm_on_the_second_day():
    flags = rare_flags(102, 20)
    flags[100 * ROWS :: 10, [0, 10]] = True
    *_, alarms = daily_alarms(flags)
    risen = {each.columns for each in alarms if each.signal == Signal.RISE and each.strength >= 1}
    assert risen == {("code_0",), ("code_10",)}


def test_a_flag_that_was_set_in_single_rows_for_a_while_is_not_stuck_at_zero():
    flags = rare_flags(160, 3)
    flags[:, 0] = False
    flags[np.arange(95, 120, 4) * ROWS, 0] = True
    assert not [each for alarms in daily_alarms(flags) for each in alarms if each.signal == Signal.RUN]
