"""Reads a page's sentence as a person would, and checks each claim against the raw rows."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from tests.support.shop import START

DAY = r"(\d+ \w+ \d{4})"
SIGNED = r"([+−]?[\d.,]+(?:e[+−]\d+)?)"
_CONDITION = r"(\w+) is (.+?)(?=, since |, from | and \w+ is | since | from )"
_PAST = r" (was|were|looked|seemed|had|drifted|differed) "
_LAG = 7  # days for which a mended fault may still be told in the present tense


def day_number(words):
    return (datetime.strptime(words, "%d %B %Y").date() - START).days


def figure(words):
    return float(words.replace("−", "-").replace(",", ""))


def check_claims(life, rows, page, today):
    """`rows` are the life's healthy ones with one fault put in."""
    rows = rows[rows.day <= today]
    healthy, (what, cost) = life.frame().loc[rows.index], page["summary"].partition("; roll back")[0].rsplit(": ", 1)
    struck = ((rows != healthy) & ~(rows.isna() & healthy.isna())).any(axis=1)
    first, last = _check_days(what, struck.groupby(rows.day).any(), today)
    during, inside = rows.day.between(first, last), _rows_named(what, rows)
    assert struck[during & inside].sum() >= 0.95 * struck[during].sum(), "the fault lies outside the rows named"
    (_broken_labels if page["origin"] == "label" else _CHECKS[page["kind"]])(
        what, life, rows[during & inside], healthy[during & inside]
    )
    if before := re.search(rf"{SIGNED} before\)", what):
        earlier = rows[inside & rows.day.between(first - 28, first - 1)]
        assert figure(before[1]) == pytest.approx(_errors(life, earlier).mean(), abs=0.15)
    _check_cost(cost, life, rows, healthy, during)


def _check_days(what, faulty, today):
    first, last = faulty.index[faulty][[0, -1]]
    if ended := re.search(f" from {DAY} to {DAY}", what):
        assert (day_number(ended[1]), day_number(ended[2])) == (first, last)
        assert last < today
    else:
        assert day_number(re.search(f" since {DAY}", what)[1]) == first
        assert today - last <= _LAG
    assert bool(re.search(_PAST, what.partition(" (")[0] + " ")) == bool(ended)
    return first, last


def _rows_named(what, rows):
    inside = pd.Series(True, rows.index)
    for column, words in re.findall(_CONDITION, what.partition(" where ")[2]):
        if bounds := re.fullmatch(r"(?:(\S+) to )?under (\S+)|(\S+) or more", words):
            low, high = float(bounds[1] or bounds[3] or "-inf"), float(bounds[2] or "inf")
            inside &= rows[column].between(low, high, inclusive="left")
        else:
            inside &= _as_text(rows[column]).isin(words.split(" or "))
    return inside


def _as_text(values):
    return values.astype(str).str.removesuffix(".0")


def _errors(life, rows):
    by_version = [own.label - life.predictions(own, version) for version, own in rows.groupby("version")]
    return pd.concat(by_version).loc[rows.index]


def _share(what):
    told = re.search(r"in (?:about )?([\d.]+)% of rows", what)
    return pytest.approx(float(told[1]) / 100 if told else 1, abs=0.04 if "in about" in what else 0.006)


def _missing(what, life, rows, healthy):
    assert rows[what.split()[0]].isna().mean() == _share(what)


def _stuck(what, life, rows, healthy):
    shares = rows.groupby(_as_text(rows[what.split()[0]])).size() / len(rows)
    assert shares[re.search(r"stuck at ([^ ,]+)", what)[1]] == _share(what)


def _units(what, life, rows, healthy):
    column, factor = what.split()[0], float(re.search(r"\(× (\S+)\)", what)[1])
    assert np.isclose(rows[column], factor * healthy[column], rtol=1e-3).mean() == _share(what)


def _new_category(what, life, rows, healthy):
    column, old, new = re.match(r"(\w+) seem\w+ to call (\S+) by the new name ([^ ,]+)", what).groups()
    assert rows[column].equals(healthy[column].replace(old, new))


def _swap(what, life, rows, healthy):
    if values := re.match(r"(\w+) values (\S+) and (\S+) look", what):
        column, a, b = values.groups()
        assert _as_text(rows[column]).equals(_as_text(healthy[column]).replace({a: b, b: a}))
    else:
        a, b = re.match(r"(\w+) and (\w+) look", what).groups()
        assert np.array_equal(rows[[a, b]], healthy[[b, a]])


def _scrambled(what, life, rows, healthy):
    column = what.split()[0]
    assert abs(rows[column].corr(healthy[column])) < 0.15
    assert rows[column].median() == pytest.approx(healthy[column].median(), rel=0.05)


def _labels(what, life, rows, healthy):
    errors = _errors(life, rows)
    assert figure(re.search(f"{SIGNED} on average", what)[1]) == pytest.approx(errors.mean(), rel=0.02)
    assert ("above" if errors.mean() > 0 else "below") in what
    assert np.mean(errors**2) > np.mean(_errors(life, healthy) ** 2)


def _broken_labels(what, life, rows, healthy):
    if "joined to other rows" in what:
        assert abs(rows.label.corr(healthy.label)) < 0.15
    elif factor := re.search(r"\(× (\S+)\)", what):
        assert np.isclose(rows.label, float(factor[1]) * healthy.label).mean() == _share(what)
    else:
        assert (rows.label == figure(what.split()[2])).mean() == _share(what)


def _changed(what, life, rows, healthy):
    ends = re.search(rf"were {SIGNED} to {SIGNED} before, and (?:are now|then) {SIGNED} to {SIGNED}", what).groups()
    before, now = (each[what.split()[0]].quantile([0.05, 0.95]).tolist() for each in (healthy, rows))
    assert list(map(figure, ends[:2])) == pytest.approx(before, abs=0.05 * np.ptp(before))
    assert list(map(figure, ends[2:])) == pytest.approx(now, abs=0.01 * np.ptp(now))


def _served(what, life, rows, healthy):
    assert (np.abs(rows.served - life.predictions(rows)) > 0.01).mean() == _share(what)
    assert set(rows.served) == {figure(re.search(f"they are all {SIGNED}", what)[1])}


def _worse_version(what, life, rows, healthy):
    new, old = re.match(r"Version (\S+) \w+ worse than version (\S+)", what).groups()
    own = rows[rows.version == new]
    losses = [np.mean(_errors(life, own.assign(version=version)) ** 2) for version in (new, old)]
    assert figure(re.search(r"\(([\d,]+)% more", what)[1]) / 100 == pytest.approx(losses[0] / losses[1] - 1, rel=0.02)


def _check_cost(cost, life, rows, healthy, during):
    if days := re.search(f" from {DAY} to {DAY}", cost):
        during = rows.day.between(day_number(days[1]), day_number(days[2]))
    served, usual, reference = (
        np.mean(_errors(life, each) ** 2)
        for each in (rows[during], healthy[during], healthy[healthy.day < life.reference_days])
    )
    if "served" in rows and not rows.served.equals(healthy.served):
        served = np.mean((rows.label - rows.served)[during] ** 2)
    if usually := re.search(rf"usual error of {SIGNED}|against {SIGNED} usually", cost):
        assert figure(usually[1] or usually[2]) == pytest.approx(_errors(life, healthy).abs().mean(), rel=0.2)
    told = figure(re.search(f"{SIGNED}% loss", cost)[1]) / 100
    assert told == pytest.approx((served - usual) / reference, rel=0.25, abs=0.01)


_CHECKS = {
    "missing": _missing,
    "stuck": _stuck,
    "units": _units,
    "new_category": _new_category,
    "swap": _swap,
    "changed": _changed,
    "prediction_mismatch": _served,
    "scrambled": _scrambled,
    "shift": _labels,
    "model_wide": _labels,
    "worse_version": _worse_version,
}
