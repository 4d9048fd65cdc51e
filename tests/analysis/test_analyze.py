"""`analyze` on tables in memory."""

import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor import analyze
from monitor.backtest.running import Options, run_backtest
from monitor.cli.common import to_json
from monitor.errors import InputError
from tests.support.shop import FEATURES, day, model_text, traffic

CASES = traffic(50, 80, swap_from=36).assign(site=lambda frame: np.where(frame.case_id % 3, "north", "<b>south"))
ROLES = {"timestamp": "scored_at", "label": "minutes", "reference": (day(0), day(27))}
COMPARED = ["severity", "kind", "features", "started_on", "opened_on", "resolved_on", "added_loss", "summary"]


@pytest.fixture(scope="module")
def booster():
    import lightgbm

    return lightgbm.Booster(model_str=model_text("regression"))


@pytest.fixture(scope="module")
def result(booster):
    return analyze(booster, CASES, **ROLES, id="case_id", segments=["site"], background_rows=50)


def as_json(frame):
    days = {name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")}
    return json.loads(frame.assign(**days).to_json(orient="records"))


def test_analyze_backtest_and_the_night_agree(result, open_shop):
    shop = open_shop(segments=["site"])
    shop.ingest(CASES)
    shop.run()
    nightly, found = json.loads(to_json(shop.incidents())), as_json(result.incidents)
    assert [each["kind"] for each in nightly if each["severity"] == "page"] == ["swap"]
    assert [list(each) for each in found] == [list(each) for each in nightly]
    assert [[each[key] for key in COMPARED] for each in found] == [[each[key] for key in COMPARED] for each in nightly]

    replayed = json.loads(to_json(run_backtest(shop.project, "shop", Options(trials=0)).pages))
    assert [[each[key] for key in COMPARED[1:]] for each in replayed] == [
        [each[key] for key in COMPARED[1:]] for each in nightly if each["severity"] == "page"
    ]
    series = result.series.assign(day=result.series.day.dt.date).set_index(["day", "feature"]).sort_index()
    pd.testing.assert_frame_equal(series.astype(float), shop.series(), rtol=1e-9)


@pytest.mark.parametrize("library", ["polars", "lazy polars", "arrow", "indexed pandas"])
def test_any_table_gives_the_same(library, booster, result):
    import polars

    rows = {
        "polars": lambda: polars.from_pandas(CASES),
        "lazy polars": lambda: polars.from_pandas(CASES).lazy(),
        "arrow": lambda: pa.Table.from_pandas(CASES),
        "indexed pandas": lambda: CASES.assign(note=[1, "mixed"] * 2000).set_index("scored_at").iloc[::-1],
    }[library]()
    found = analyze(booster, rows, **ROLES, id="case_id", segments="site", background_rows=50)
    pd.testing.assert_frame_equal(found.series, result.series)
    assert list(found.incidents.summary) == list(result.incidents.summary)


def test_performance_is_that_of_the_rows(result, booster):
    errors = booster.predict(CASES[FEATURES].astype({"region": "category", "till": "category"})) - CASES.minutes
    expected = errors.abs().groupby([CASES.scored_at.dt.to_period("W"), CASES.site]).mean()
    found = result.performance(by="site", every="week").sort_values(["start", "segment"])
    np.testing.assert_allclose(found.mae, expected, rtol=1e-5)
    with pytest.raises(InputError, match=r"segments=\['region'\]"):
        result.performance(by="region")


def test_it_shows_itself_and_users_text_stays_text(booster):
    renamed = CASES.assign(region=CASES.region.mask((CASES.region == "NA") & (CASES.index >= 36 * 80), "<i>x"))
    found = analyze(booster, renamed, **ROLES)
    assert "4,000 rows" in repr(found)
    assert "<i>x" in repr(found)
    assert "&lt;i&gt;x" in found._repr_html_()
    assert "<i>" not in found._repr_html_()


def test_progress_is_shown_unless_it_is_turned_off(booster, capsys):
    calm = analyze(booster, traffic(30, 20), **ROLES)
    assert "Explaining days: 25 of 30" in capsys.readouterr().err
    assert calm.incidents.empty
    analyze(booster, traffic(30, 20), **ROLES, progress=False)
    assert capsys.readouterr().err == ""


def test_a_table_without_incidents_has_the_same_columns(booster, result):
    found = analyze(booster, traffic(28, 20), **ROLES)
    assert set(found.incidents.columns) == set(result.incidents.columns)
    assert "nothing was tested" in found.warnings[0]


def test_a_model_that_knows_no_names_reads_the_other_columns():
    from sklearn.linear_model import LinearRegression

    rows = traffic(30, 20)[["scored_at", "age", "unit_price", "minutes"]]
    model = LinearRegression().fit(rows[["age", "unit_price"]].to_numpy(), rows.minutes)
    assert list(analyze(model, rows, **ROLES).series.feature[:2]) == ["age", "unit_price"]
    with pytest.raises(InputError, match="features="):
        analyze(model, rows.assign(more=1), **ROLES)


def test_versions_come_from_a_mapping(booster):
    rows = traffic(40, 20).assign(release=np.repeat([1, 2, 3, 4], 200))
    found = analyze(
        {1: booster, 2: booster, 4: booster}, rows, **ROLES | {"reference": (day(0), day(15))}, version="release"
    )
    assert found.series.day.nunique() == 30
    assert "200 rows were left out. `model` has no version '3'; add it." in found.warnings


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"label": "minuets"}, "no column 'minuets'"),
        ({"timestamp": "at"}, "no column 'at'"),
        ({"segment": "site"}, "did you mean 'segments'"),
        ({"reference": "2022"}, "no range of days"),
        ({"reference": ("2021-01-01", "2021-02-01")}, "no reference rows"),
        ({"source": {"table": "t"}}, "belongs to a project"),
        ({"version": "site"}, "give both, or neither"),
        ({"rows": [1, 2]}, "pandas, polars or Arrow"),
        ({"rows": CASES.head(0)}, "no rows"),
        ({"rows": CASES.drop(columns="age")}, "no column 'age'"),
        ({"rows": CASES.assign(age=["old", *CASES.age[1:]])}, "row 0.*'age'.*old"),
    ],
)
def test_a_mistake_gets_one_sentence(change, sentence, booster):
    with pytest.raises(InputError, match=sentence):
        analyze(**{"model": booster, "rows": CASES, **ROLES, **change})


def test_it_needs_no_database_or_folder(tmp_path):
    code = (
        "import sys, pandas, monitor;"
        "rows = pandas.read_parquet(__import__('io').BytesIO(sys.stdin.buffer.read()));"
        "found = monitor.analyze(lambda x: x.age, rows, timestamp='scored_at', label='minutes', task='regression',"
        "                        reference=('2022-01-10', '2022-02-06'));"
        "print(len(found.series), *{'alembic', 'duckdb', 'evidently', 'matplotlib', 'psycopg2'} & set(sys.modules))"
    )
    table = io.BytesIO()
    traffic(30, 10)[["scored_at", "age", "minutes"]].to_parquet(table)
    said = subprocess.run([sys.executable, "-c", code], input=table.getvalue(), cwd=tmp_path, capture_output=True)
    assert said.stdout.split() == [b"30"], said.stderr
    assert not list(tmp_path.iterdir())


def test_the_report_tells_of_the_page(result, tmp_path):
    text = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "swapped" in text
    assert "<b>south" not in text


def test_rows_that_share_an_id_all_count_and_only_copies_do_not(booster):
    rows = traffic(30, 20).assign(customer=lambda frame: frame.case_id // 4)
    found = analyze(
        booster, pd.concat([rows.head(3).assign(minutes=np.nan), rows, rows.tail(2)]), **ROLES, id="customer"
    )
    assert found.performance()[["rows", "labelled"]].sum().tolist() == [600, 600]
    assert [each[:18] for each in found.warnings if "'customer'" in each] == [
        "5 rows are copies ",
        "420 rows share the",
    ]


def test_a_remedy_is_one_that_analyze_has(booster):
    rows = traffic(30, 20)
    counted = rows.assign(scored_at=rows.scored_at.dt.as_unit("ms").astype("int64"))
    assert analyze(booster, counted, **ROLES, date_format="epoch-ms").series.day.nunique() == 30
    served = booster.predict(rows[FEATURES].astype({"region": "category", "till": "category"}))
    for table, keys, remedy in [
        (counted, {}, "pass `date_format` with"),
        (rows.assign(scored_at="03/04/2022"), {}, "pass date_format='%d/%m/%Y' or"),
        (rows.assign(served=np.exp(served)), {"prediction": "served"}, "`target_transform='log"),
        (rows.assign(served=served + rows["items"]), {"prediction": "served"}, "set `offset` to it"),
        (rows.assign(served=served[::-1]), {"prediction": "served"}, "give a function"),
        (rows.drop(columns="minutes"), {}, "no column 'minutes'"),
    ]:
        with pytest.raises(InputError, match=remedy) as refusal:
            analyze(booster, table, **ROLES, **keys)
        assert not re.search(r"--\w|config|columns\.|`versions`", str(refusal.value))
