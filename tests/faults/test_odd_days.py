"""Days that look odd are ordinary for the job."""

import json

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.pipeline.status import status_of
from tests.support.shop import FEATURES, LABELS, day, traffic

ROWS = 100


def with_odd_days(label):
    """Each oddity has a day of its own, with healthy days between."""
    cases = traffic(days=58, rows=ROWS).astype({label: float, "age": float})
    days = [cases.iloc[k * ROWS : (k + 1) * ROWS] for k in range(58)]
    absurd = 1e12 if label == "minutes" else np.inf
    changes = [
        lambda rows: rows.head(0),
        lambda rows: rows.head(1),
        lambda rows: rows.assign(age=np.nan, region=None) if label == "minutes" else rows[rows.late == 0],
        lambda rows: rows.assign(region=["Mars <b>100%</b>\n'火星'", *rows.region[1:]]),
        lambda rows: rows.assign(unit_price=[np.inf, -np.inf, 1e300, *rows.unit_price[3:]]),
        lambda rows: rows.assign(**{label: [absurd, *rows[label][1:]]}),
        lambda rows: pd.concat([rows, rows.head(3)]),
        lambda rows: rows.assign(**{label: np.nan}),
    ]
    for number, change in zip(range(30, 54, 3), changes, strict=True):
        days[number] = change(days[number])
    return pd.concat(days, ignore_index=True)


@pytest.mark.parametrize(("kind", "where"), [("regression", "file"), ("regression", "table"), ("binary", "file")])
def test_odd_days_go_through_the_whole_job(kind, where, open_shop, request):
    cases = with_odd_days(LABELS[kind])
    if where == "file":
        shop = open_shop(kind=kind)
        shop.ingest(cases)
        cases = cases.drop_duplicates("case_id")
    else:
        shop = open_shop(request.getfixturevalue("postgres_url"), kind=kind, source={"table": "cases"})
        shop.create_cases(cases.astype({"age": "Int64", "unit_price": str}))
    shop.run(day(57))
    series = shop.series()
    assert series.rows.groupby("day").first().to_dict() == cases.groupby(cases.scored_at.dt.date).size().to_dict()
    assert set(series.index[~np.isfinite(series).all(axis=1)]) == {(day(51), name) for name in FEATURES}
    assert status_of(shop.project)[0]["state"] == "ok"
    json.dumps(shop.incidents(), default=str, allow_nan=False)
    # A whole day of nulls, or of one class, may be worth a page. One odd row never is.
    assert [page for page in shop.incidents("page") if not day(35) <= page["started_on"] <= day(36)] == []


def test_a_column_may_be_added_to_the_source_but_one_that_vanishes_fails_the_model(
    open_shop, postgres_url, swapped, undisturbed
):
    shop = open_shop(postgres_url, source={"table": "cases"})
    shop.create_cases(swapped)
    shop.run(day(30))
    shop.sql("ALTER TABLE cases ADD note json, ADD place point; ALTER TABLE cases RENAME age TO years")
    with pytest.raises(InputError):
        shop.run(day(30))
    [status] = status_of(shop.project)
    assert status["state"] == "failed"
    assert "no column 'age'" in status["detail"]
    shop.sql("ALTER TABLE cases RENAME years TO age")
    shop.run()
    pd.testing.assert_frame_equal(shop.series(), undisturbed.series(), rtol=1e-6, atol=1e-6)
