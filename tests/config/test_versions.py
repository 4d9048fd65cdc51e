"""Dated, listed and pattern versions answer the same questions."""

from datetime import date

import pandas as pd
import pytest

from monitor.config.settings import ModelSettings
from monitor.errors import InputError

MARCH, MAY = ({"start": f"2022-{month}-01", "end": f"2022-{month}-28"} for month in ("03", "05"))
LOG = pd.DataFrame({"day": pd.to_datetime(["2022-03-31", "2022-04-01", "2022-06-01"]), "version": ["c", None, "a"]})


def versions(model="a.txt", column=None, later=()):
    columns = {"timestamp": "at", "label": "y", "version": column}
    given = {"task": "regression", "columns": columns, "reference": MARCH, "version": "a", "versions": later}
    return ModelSettings(model=model, **given).versions


def test_dates_give_a_day_to_the_version_that_began_last():
    b = {"name": "b", "model": "b.txt", "from": "2022-04-01"}
    dated = versions(later=[b, {"name": "c", "model": "c.txt", "from": "2022-05-01", "reference": MAY}])
    assert dated.of_rows(LOG).tolist() == ["a", "b", "c"]
    assert [dated.line_of(name) for name in "abcd"] == ["a", "a", "c", None]
    assert dated.line_may_serve("a", date(2022, 4, 1)) and not dated.may_serve("a", date(2022, 4, 1))
    assert not dated.picked_for("a") and not dated.lines_share_days


def test_a_column_shares_a_day_among_the_lines():
    later = [{"name": "b", "model": "b.txt", "reference": MAY}, {"name": "c", "model": "c.txt"}]
    listed = versions(column="release", later=later)
    assert listed.of_rows(LOG).tolist() == ["c", "", "a"]
    assert (listed.picked_for("a"), listed.picked_for("b"), listed.lines_share_days) == (["a"], ["b", "c"], True)
    assert (listed.source_of("c"), listed.reference_of("c").start) == ("c.txt", date(2022, 5, 1))
    assert not listed.may_found("c", "b")
    with pytest.raises(InputError, match="no version 'd'"):
        listed.source_of("d")


def test_a_pattern_has_one_line_for_any_version():
    found = versions("models/{version}.txt", "release")
    assert (found.line_of("z"), found.source_of("z"), found.may_found("z", "a")) == ("a", "models/z.txt", True)
    assert not found.listed and not found.picked_for("a")
    with pytest.raises(InputError, match="cannot be part of a file's name"):
        found.source_of("../z")
