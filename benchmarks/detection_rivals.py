"""What people watch a model with today. An alarm pages when it begins, and not again while it stays on."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["DO_NOT_TRACK"] = "1"  # Evidently's telemetry

_NANNYML = Path(__file__).with_name("detection_nannyml.py")
_DRIFT_SHARE = 0.5  # of the columns; the preset's default for calling the whole data set drifted


def rival_alarms(world, cases, nannyml_python):
    """For each case and method, its alarms."""
    _check_against_preset(world, cases["untouched"].rows)
    found = nannyml(world, cases, nannyml_python)
    return {
        name: {"total-loss chart": total_loss_chart(world, case.rows)} | evidently(world, case.rows) | found[name]
        for name, case in cases.items()
    }


def total_loss_chart(world, rows):
    """A control chart: the day's mean loss is over three standard deviations above that of the reference days."""
    daily = rows.groupby("day")["loss"].mean()
    usual, watched = daily[daily.index < world.first_watched], daily[daily.index >= world.first_watched]
    return _as_one({day: [] for day in watched.index}, watched > usual.mean() + 3 * usual.std())


def evidently(world, rows):
    """Evidently's DataDriftPreset with its defaults: each finished week against the reference."""
    reference = rows.loc[rows["day"] < world.first_watched, world.features]
    drifted = {day: _drifted_columns(week[world.features], reference) for day, week in _watched_weeks(world, rows)}
    most = [len(names) >= _DRIFT_SHARE * len(world.features) for names in drifted.values()]
    return {"Evidently, data set": _as_one(drifted, most), "Evidently, any column": _by_column(drifted)}


def nannyml(world, cases, python):
    """Univariate drift; and performance, realised or else estimated, which names the drifted columns as its cause."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, case in cases.items():
            weeks = _whole_weeks(world, case.rows)
            weeks[weeks["week"] >= 0].to_parquet(folder / f"{name}.parquet", index=False)
        weeks[weeks["week"] < 0].to_parquet(folder / "reference.parquet", index=False)  # the same in every case
        told = {"task": world.task, "features": world.features, "cases": list(cases)}
        (folder / "world.json").write_text(json.dumps(told))
        subprocess.run([python, _NANNYML, folder], check=True, stdout=subprocess.DEVNULL)
        alerts = json.loads((folder / "alerts.json").read_text())
    found = {}
    for name, case in cases.items():
        weeks = zip(_watched_weeks(world, case.rows), alerts[name]["drift"], strict=True)
        drifted = {day: list({*names, *_empty_columns(week[world.features])}) for (day, week), names in weeks}
        worse = alerts[name]["performance"]
        found[name] = {"NannyML, any column": _by_column(drifted), "NannyML, performance": _as_one(drifted, worse)}
    return found


def _whole_weeks(world, rows):
    """Week 0 begins on the day after the reference."""
    rows = rows.assign(week=(rows["day"] - world.first_watched) // 7)
    first = world.first_watched + 7 * rows["week"]
    return rows[(first >= rows["day"].min()) & (first + 6 <= rows["day"].max())]


def _watched_weeks(world, rows):
    """Each week's last day, and its rows."""
    weeks = _whole_weeks(world, rows).groupby("week")
    return [(world.first_watched + 7 * number + 6, week) for number, week in weeks if number >= 0]


def _empty_columns(week):
    """Neither tool tests these for drift. Whoever saw that would look at the column, so it counts as drifted."""
    return [name for name in week if week[name].isna().all()]


def _drifted_columns(week, reference):
    """The tests that the preset would choose, without the plots that take most of its time."""
    from evidently.core.datasets import infer_column_type
    from evidently.legacy.calculations.stattests import get_stattest

    def has_drifted(name):
        compared = reference[name].dropna(), week[name].dropna(), infer_column_type(week[name])
        return get_stattest(*compared, None)(*compared, None).drifted

    empty = _empty_columns(week)
    return [name for name in week if name in empty or has_drifted(name)]


def _check_against_preset(world, rows):
    """On the newest week, the whole preset must say what its tests say."""
    from evidently import Report
    from evidently.presets import DataDriftPreset

    week = _watched_weeks(world, rows)[-1][1][world.features]
    reference = rows.loc[rows["day"] < world.first_watched, world.features]
    summary, *tests = Report([DataDriftPreset()]).run(week, reference).dict()["metrics"]
    assert summary["config"]["drift_share"] == _DRIFT_SHARE
    assert {test["config"]["column"] for test in tests if _has_drifted(test)} == set(_drifted_columns(week, reference))


def _has_drifted(test):
    method, threshold = test["config"]["method"], test["config"]["threshold"]
    return test["value"] < threshold if "p_value" in method else test["value"] >= threshold


def _as_one(named, firing):
    """One alarm, which names what `named` has for the day on which it begins."""
    alarms, was_on = [], False
    for (day, features), is_on in zip(named.items(), map(bool, firing), strict=True):
        if is_on and not was_on:
            alarms.append({"severity": "page", "opened": int(day), "closed": None, "features": sorted(features)})
        elif was_on and not is_on:
            alarms[-1]["closed"] = int(day)
        was_on = is_on
    return alarms


def _by_column(drifted):
    """An alarm for each column."""
    return [
        alarm
        for name in sorted(set().union(*drifted.values()))
        for alarm in _as_one(dict.fromkeys(drifted, (name,)), [name in names for names in drifted.values()])
    ]
