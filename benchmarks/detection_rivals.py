"""What people watch a model with today. Each returns its pages as (day, features), one when an alarm begins."""

import os

import joblib
import numpy as np
from scipy.stats import t

from benchmarks.detection_worlds import DAYS, REFERENCE_DAYS

_DRIFT_SHARE = 0.5  # of the columns; the preset's default for calling the whole data set drifted
_verdicts = {}


def total_loss_chart(loss, day):
    """A control chart: the day's mean loss is over three standard deviations above that of the reference days."""
    daily = np.bincount(day, loss) / np.bincount(day)
    limit = daily[:REFERENCE_DAYS].mean() + 3 * daily[:REFERENCE_DAYS].std(ddof=1)
    return _beginnings({today: [()] if daily[today] > limit else [] for today in range(REFERENCE_DAYS, DAYS)})


def evidently_preset(features, day):
    """Evidently's DataDriftPreset with its defaults: each finished week against the reference.

    Returns the pages of its verdict on the whole data set, and those of its verdicts on single columns.
    """
    whole, columns = {}, {}
    for today in range(REFERENCE_DAYS + 6, DAYS, 7):
        drifted = _drifted_columns(features[(day > today - 7) & (day <= today)], features[day < REFERENCE_DAYS])
        whole[today] = [tuple(drifted)] if len(drifted) >= _DRIFT_SHARE * features.shape[1] else []
        columns[today] = [(name,) for name in drifted]
    starts = {today for today, _ in _beginnings({today: [()] * len(alarms) for today, alarms in whole.items()})}
    return [(today, whole[today][0]) for today in sorted(starts)], _beginnings(columns)


def _drifted_columns(week, reference):
    """The preset tests each column by itself, so a column that scenarios share is tested once."""
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset

    keys = {name: (name, joblib.hash((week[name], reference[name]))) for name in week}
    # It refuses an empty column. Whoever got that error would look at the column, so it counts as drift.
    _verdicts.update({keys[name]: True for name in week if week[name].isna().all()})
    if new := [name for name in week if keys[name] not in _verdicts]:
        summary, *tests = Report([DataDriftPreset()]).run(week[new], reference[new]).dict()["metrics"]
        assert sum(map(_has_drifted, tests)) == summary["value"]["count"]
        assert summary["config"]["drift_share"] == _DRIFT_SHARE
        _verdicts.update({keys[test["config"]["column"]]: _has_drifted(test) for test in tests})
    return [name for name in week if _verdicts[keys[name]]]


def _has_drifted(test):
    method, threshold = test["config"]["method"], test["config"]["threshold"]
    return test["value"] < threshold if "p_value" in method else test["value"] >= threshold


def shap_monitoring_test(values, names, day):
    """The test of `shap.plots.monitoring`, looked at daily.

    At every 50th row it compares all SHAP loss values before and after by Student's t-test, and marks a feature whose
    smallest p-value is below 0.05 over the number of features. Running sums give the same p-values far sooner.
    """
    sums, squares = np.cumsum(values, axis=0), np.cumsum(values**2, axis=0)
    alarms = {}
    for today in range(REFERENCE_DAYS, DAYS):
        size = int(np.searchsorted(day, today, side="right"))
        cuts = np.arange(50, size - 50, 50)
        left, right = cuts[:, None], size - cuts[:, None]
        before = sums[cuts - 1] / left
        after = (sums[size - 1] - sums[cuts - 1]) / right
        variance = (squares[size - 1] - left * before**2 - right * after**2) / (size - 2)
        with np.errstate(invalid="ignore", divide="ignore"):  # a feature that the model never uses
            largest = (np.abs(before - after) / np.sqrt(variance * (1 / left + 1 / right))).max(axis=0)
        alarms[today] = [(names[k],) for k in np.flatnonzero(2 * t.sf(largest, size - 2) < 0.05 / len(names))]
    return _beginnings(alarms)


def _beginnings(alarms):
    pages, firing = [], []
    for today, now in alarms.items():
        pages += [(today, alarm) for alarm in now if alarm not in firing]
        firing = now
    return pages
