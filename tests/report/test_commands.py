"""`monitor explain`, `seats` and `report`, called as a user would."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import InputError

ROW, UNLABELLED = "r'7600", "r'8999"
SHOUT = "size\x1b(31m :smile:"


def shop(size, rng):
    rows = pd.DataFrame({"a1": rng.normal(size=size), "a2": rng.normal(size=size), SHOUT: rng.normal(size=size)})
    rows["kind"] = pd.Categorical(rng.choice(["[red]p", "q", "r"], size))
    return rows, rows.a1 + rows.a2 / 2 + 2 * rows[SHOUT] + 3 * (rows.kind == "q") + rng.normal(size=size)


@pytest.fixture(scope="module")
def config(small_project):
    def fault(rows):
        return rows.assign(kind=pd.Categorical(rows.kind.astype(str).replace({"q": "[red]p", "[red]p": "q"})))

    return small_project(shop, fault, per_day=250, labelled=35, causes={"a2": ["a1"]})


@pytest.fixture
def monitor(config):
    def run(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--config", str(config)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


@pytest.fixture(scope="module")
def truth(config):
    row = pd.read_parquet(config.with_name("traffic.parquet")).query("id == @ROW")
    path = config.with_name("model.skops")
    model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    prediction = float(model.predict(row[model.feature_names_in_])[0])
    return {"prediction": prediction, "loss": (prediction - row["y"].item()) ** 2}


@pytest.mark.parametrize(
    ("method", "of"),
    [("loss", "loss"), ("path", "prediction")]
    + [
        (m, of)
        for m in ("shap", "independent", "kernel", "interactions", "flow", "asymmetric")
        for of in ("prediction", "loss")
    ],
)
def test_values_add_up_to_what_the_library_gives(monitor, truth, method, of):
    found = monitor("explain", "m", ROW, "--method", method, "--of", of, "--json")
    assert list(found["values"]) == ["a1", "a2", SHOUT, "kind"]
    assert found["base"] + sum(found["values"].values()) == pytest.approx(truth[of], abs=1e-4)


def test_kernel_shap_equals_tree_shap_and_lime_tells_its_fit(monitor):
    shap, kernel, lime = (monitor("explain", "m", ROW, "--method", m, "--json") for m in ("shap", "kernel", "lime"))
    assert kernel["values"] == pytest.approx(shap["values"], abs=1e-5)
    assert 0 < lime["r2"] < 1 and lime["of"] == "prediction"


@pytest.mark.parametrize(
    "arguments",
    [
        *(["explain", "m", ROW, "--method", method] for method in ("loss", "interactions", "lime", "flow")),
        ["explain", "m", "--incident", 1, "--method", "lime"],
        ["seats", "m"],
    ],
    ids=lambda arguments: "-".join(map(str, arguments)),
)
def test_each_has_a_terminal_view_and_a_plot_in_which_names_stay_text(monitor, arguments, tmp_path):
    shown = monitor(*arguments, "--plot", tmp_path / "plot.svg")
    assert "size\\x1b(31m :smile:" in shown and "\x1b" not in shown
    assert "size\\x1b" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_an_incidents_clusters_and_picked_rows_show_the_swapped_values(monitor, tmp_path):
    clusters = monitor("explain", "m", "--incident", 1, "--json")["clusters"]
    assert {cluster["description"] for cluster in clusters} == {"kind = q", "kind = [red]p", "all other rows"}
    assert "kind = [red]p" in monitor("explain", "m", "--incident", 1, "--plot", tmp_path / "clusters.png")
    assert (tmp_path / "clusters.png").read_bytes().startswith(b"\x89PNG")
    picked = monitor("explain", "m", "--incident", 1, "--method", "lime", "--json")["rows"]
    assert len(picked) == 3 and all(int(row.removeprefix("r'")) >= 7500 for row in picked)


def test_seats(monitor):
    for votes in ("shap", "gain"):
        seats = monitor("seats", "m", "--seats", 20, "--votes", votes, "--json")
        assert sum(seats.values()) == 20 and list(seats) == [SHOUT, "kind", "a1", "a2"]
    assert monitor("seats", "m", "--seats", 20, "--votes", "loss", "--json")["kind"] == 20
    allied = monitor("seats", "m", "--seats", 9, "--alliance", "a=a*", "--exclude", SHOUT, "--json")
    assert set(allied) == {"a", "kind"} and np.ptp(list(allied.values())) == 1
    assert monitor("seats", "m", "--threshold", 0.13, "--json")["a2"] == 0 < monitor("seats", "m", "--json")["a2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "m", "nobody"], "no row with the id 'nobody'"),
        (["explain", "n", ROW], "no model 'n'"),
        (["explain", "m", UNLABELLED], "no label yet"),
        (["explain", "m"], "either the id of a row or --incident"),
        (["explain", "m", ROW, "--method", "path", "--of", "loss"], "only the prediction"),
        (["explain", "m", ROW, "--plot", "x.doc"], r"\.png, \.svg or \.pdf"),
        (["explain", "m", "--incident", 1, "--method", "kernel"], "explains one row"),
        (["seats", "m", "--alliance", "a1,a2"], "is no alliance"),
        (["report", "m", "--incident", 99], "no incident 99"),
        (["report", "m", "--out", "no/such/folder.html"], "a folder that exists"),
    ],
)
def test_mistakes_are_named(monitor, arguments, message):
    with pytest.raises(InputError, match=message):
        monitor(*arguments)


def test_the_words_of_a_text_column(small_project, tmp_path):
    def tickets(size, rng):
        words = ["refund", "thanks", "parcel", "today", "box"]
        rows = pd.DataFrame({"body": [" ".join(rng.choice(words, 3, replace=False)) for _ in range(size)]})
        rows["age"] = rng.normal(size=size)
        return rows, 5.0 * rows.body.str.contains("refund") + rows.age + rng.normal(size=size) / 10

    steps = make_column_transformer((CountVectorizer(), "body"), remainder="passthrough")
    config = small_project(tickets, per_day=20, model=make_pipeline(steps, Ridge(0.01)), background_rows=10)
    logged = pd.read_parquet(config.with_name("traffic.parquet"))
    row = logged.id[logged.body.str.contains("refund")].iloc[-1]
    command = ["explain", "m", row, "--method", "text", "--json", "--plot", tmp_path / "w.svg", "--config", config]
    values = json.loads(CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout)["values"]
    # Every text has three words, so the model fixes only the differences between their weights.
    assert len(values) == 3 and values["refund"] - min(values.values()) == pytest.approx(5, abs=0.1)
    assert "refund" in (tmp_path / "w.svg").read_text(encoding="utf-8")
