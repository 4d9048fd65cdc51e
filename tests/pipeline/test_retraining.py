"""Versions that a `{version}` path finds, or that are listed without a reference."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from monitor import analyze
from monitor.checks.project import check_model
from monitor.cli.common import to_json
from monitor.drift.daily import check_drift
from monitor.drift.windows import WindowSampler
from monitor.errors import InputError
from monitor.models import loading
from monitor.pipeline import attribute, planning
from monitor.pipeline.detect import detect
from monitor.pipeline.status import status_of
from monitor.project.monitored import load_monitored
from monitor.project.project import Project
from monitor.store.results import baselines
from tests.support.shop import FEATURES, START, assert_same_results, day, traffic

PATTERN = {"model": "models/{version}.txt", "roles": {"version": "release"}}


@cache
def trained(seed, features=tuple(FEATURES)):
    import lightgbm

    past = traffic(1, 3000, seed=seed).assign(items=lambda frame: frame["items"] * 1.0)
    rows = past[list(features)].astype({name: "category" for name in ("region", "till") if name in features})
    options = {"num_leaves": 6, "learning_rate": 0.25, "num_threads": 1, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(rows, past.minutes), 30)


def deploy(shop, *weeks, **options):
    (shop.folder / "models").mkdir(exist_ok=True)
    for week in weeks:
        trained(100 + week % 3, **options).save_model(shop.folder / "models" / f"w{week}.txt")


def weekly(frame):
    return frame.assign(release="w" + ((frame.scored_at - pd.Timestamp(START)).dt.days // 7).astype(str))


def status(shop):
    return status_of(shop.project)[0]


def mean_loss_by_day(shop):
    with shop.project.database.read() as connection:
        found = connection.exec_driver_sql("SELECT day, loss FROM days WHERE rows > 0 ORDER BY day").all()
    return [loss for _, loss in found]


def true_loss_by_day(frame, model_of):
    def loss(rows):
        model = model_of(int(rows.release.iloc[0][1:]))
        features = rows[FEATURES].astype({"region": "category", "till": "category"})[model.feature_name()]
        return np.mean((model.predict(features) - rows.minutes) ** 2)

    return [loss(rows) for _, rows in frame.groupby(frame.scored_at.dt.date)]


def test_each_version_scores_its_own_days_against_one_baseline(open_shop, database_url):
    shop, frame = open_shop(database_url, **PATTERN), weekly(traffic(43, 40))
    deploy(shop, *range(7))
    shop.ingest(frame)
    assert shop.run(day(42)) == 43
    np.testing.assert_allclose(
        mean_loss_by_day(shop), true_loss_by_day(frame, lambda week: trained(100 + week % 3)), 1e-5
    )
    assert (status(shop)["state"], status(shop)["judged_through"]) == ("ok", day(42))  # on the first day of w6
    with shop.project.database.read() as connection:
        root, *children = baselines.of_model(connection, "shop")
    assert [child.parent_id for child in children] == [root.id] * 6
    assert [load_monitored(shop.project, "shop", each).version for each in (day(15), None)] == ["w2", "w6"]
    assert [each for each in check_model(shop.project, "shop") if each.level == "error"] == []
    assert shop.run(day(42)) == 0


def test_analyze_finds_what_the_night_does_across_versions(open_shop):
    shop, frame = open_shop(**PATTERN), weekly(traffic(52, 80, swap_from=38))
    deploy(shop, *range(8))
    shop.ingest(frame)
    shop.run()
    [page] = shop.incidents("page")
    assert (page["kind"], page["resolved_on"]) == ("swap", None)
    roles = {"id": "case_id", "timestamp": "scored_at", "label": "minutes", "version": "release"}
    found = analyze(shop.folder / PATTERN["model"], frame, **roles, reference=(day(0), day(27)), background_rows=50)
    assert list(found.incidents.summary) == [each["summary"] for each in json.loads(to_json(shop.incidents()))]


def test_rows_wait_for_a_file_that_is_missing_or_half_written(open_shop, postgres_url):
    late, punctual = (
        open_shop(postgres_url, source={"table": "cases", "recheck_days": 1}, **PATTERN),
        open_shop(**PATTERN),
    )
    frame = weekly(traffic(40, 40))
    deploy(late, 0, 1, 2, 3)
    deploy(punctual, *range(6))
    late.create_cases(frame.head(0).drop(columns="release"))
    late.sql("ALTER TABLE cases ADD release text")
    late.insert("cases", frame)
    punctual.ingest(frame)
    punctual.run()
    late.run(day(34))
    assert status(late)["state"] == "unwatched"
    assert "w4.txt" in status(late)["detail"]

    deploy(late, 5)
    (late.folder / "models" / "w4.txt").write_text("")
    late.run(day(39))
    assert status(late)["state"] == "ok"
    assert f"7 days from {day(28)} to {day(34)} wait to be scored" in " ".join(status(late)["warnings"])
    deploy(late, 4)
    assert late.run(day(39)) == 7
    assert "wait" not in " ".join(status(late)["warnings"])
    assert_same_results(late, punctual)


def test_a_file_that_is_deleted_or_overwritten_loses_no_result(open_shop):
    shop, frame = open_shop(**PATTERN), weekly(traffic(43, 40))
    deploy(shop, *range(7))
    shop.ingest(frame)
    shop.run()
    before = shop.series()
    for week in (0, 1, 2, 3):
        (shop.folder / "models" / f"w{week}.txt").unlink()
    trained(7).save_model(shop.folder / "models" / "w4.txt")
    shop.change()
    shop.ingest(frame.iloc[[0, 400, 1200]].assign(minutes=50.0))
    shop.run(day(42))
    pd.testing.assert_frame_equal(shop.series(), before)
    assert status(shop)["state"] == "ok"
    assert "w4.txt has changed" in " ".join(status(shop)["warnings"])


@pytest.mark.parametrize(
    ("logged", "sentence"), [("../model", "cannot be part of a file's name"), (None, "no version")]
)
def test_a_logged_version_names_no_file_elsewhere(logged, sentence, open_shop):
    shop, frame = open_shop(**PATTERN), traffic(30, 20).assign(release="w0")
    deploy(shop, 0)
    shop.ingest(frame.assign(release=frame.release.mask(frame.index >= 580, logged)))
    shop.run(day(29))
    assert status(shop)["state"] == "unwatched"
    assert sentence in status(shop)["detail"]


def test_a_version_may_drop_a_feature_but_not_add_one(open_shop):
    shop, frame = open_shop(**PATTERN), weekly(traffic(36, 40))
    fewer = ("urgent", "region", "age", "unit_price")
    deploy(shop, 0, 1, 2, 3)
    deploy(shop, 4, features=fewer)
    deploy(shop, 5, features=(*FEATURES, "items"))
    shop.ingest(frame)
    shop.run(day(35))
    shap_loss = shop.series().shap_loss.unstack()
    assert (shap_loss.loc[day(28) :, "till"] == 0).all()
    np.testing.assert_allclose(shap_loss.region[28:].mean(), shap_loss.region[:28].mean(), rtol=0.25)
    assert status(shop)["state"] == "unwatched"
    assert "Version 'w5' reads 'items'" in status(shop)["detail"]


def test_a_canary_in_shards_gives_the_results_of_whole_days(open_shop, database_url):
    split, whole = open_shop(database_url, **PATTERN), open_shop(**PATTERN)
    frame = traffic(30, 30).assign(release=lambda rows: np.where(rows.index % 30 < 27, "w0", "w1"))
    frame.loc[899, "release"] = "w2"
    for shop in (split, whole):
        deploy(shop, 0, 1)
        shop.ingest(frame)
    whole.run(day(29))
    split.run(day(27))
    planned = planning.plan(split.project, "shop", day(29), shard_rows=11)
    attribute.attribute(split.project, planned.work[::-1])
    attribute.merge(split.project, planned)
    detect(split.project, planned)
    assert_same_results(split, whole)
    assert f"rows of {day(29)} wait to be scored" in status(split)["warnings"][-1]


@pytest.mark.parametrize("by_column", [False, True])
def test_a_listed_version_needs_no_reference_and_may_be_listed_late(by_column, open_shop):
    shop = open_shop(model="models/w0.txt", version="w0", roles={"version": "release"} if by_column else {})
    frame = traffic(36, 40).assign(release=lambda rows: np.where(rows.index < 32 * 40, "w0", "w1"))
    deploy(shop, 0, 1)
    shop.ingest(frame)
    with pytest.raises(InputError, match="'w1'") if by_column else np.errstate():
        shop.run(day(35))
    shop.change(versions=[{"name": "w1", "model": "models/w1.txt"} | ({} if by_column else {"from": day(32)})])
    assert shop.run(day(35)) == 4
    np.testing.assert_allclose(mean_loss_by_day(shop), true_loss_by_day(frame, lambda week: trained(100 + week)), 1e-5)
    assert status(shop)["state"] == "ok"
    assert shop.run(day(35)) == 0


@pytest.mark.parametrize("how", ["pattern", "by date", "by column"])
def test_retired_versions_cost_a_night_no_model_and_no_search(how, open_shop, monkeypatch):
    own = {"model": "models/w0.txt", "version": "w0"}
    listed = [
        {"name": f"w{k}", "model": f"models/w{k}.txt", "reference": {"start": day(7 * k), "end": day(7 * k + 3)}}
        for k in range(1, 5)
    ]
    settings = {
        "pattern": PATTERN,
        "by date": own | {"versions": [each | {"from": each["reference"]["start"]} for each in listed]},
        "by column": own | {"versions": listed, "roles": {"version": "release"}},
    }[how]
    shop, frame = open_shop(reference_days=4, **settings), weekly(traffic(35, 20))
    deploy(shop, *range(5))
    shop.ingest(frame)
    shop.run(day(33))
    shop.run(day(33))
    shop.change()
    opened, searches = [], []
    for owner, name, calls in ((Project, "model", opened), (type(shop.traffic), "stamps", searches)):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, _=original, calls=calls: calls.append(args[-1]) or _(*args))
    monkeypatch.setattr(
        loading, "model_hash", lambda path, folder, _=loading.model_hash: opened.append(path[7:9]) or _(path, folder)
    )
    assert shop.run(day(34)) == 1
    assert set(opened) <= {"w3", "w4"}
    assert len(searches) == 1


def test_versions_come_from_an_mlflow_registry(open_shop, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    import mlflow.lightgbm

    client = mlflow.MlflowClient()
    client.create_registered_model("minutes")

    def register(number):
        mlflow.lightgbm.save_model(trained(100 + number), tmp_path / f"saved-{number}", pip_requirements=[])
        client.create_model_version("minutes", (tmp_path / f"saved-{number}").as_uri())

    shop, frame = open_shop(**PATTERN | {"model": "models:/minutes/{version}"}), traffic(32, 30)
    register(1)
    shop.ingest(frame.assign(release=np.where(frame.index < 900, 1, 2)))
    shop.run(day(31))
    assert status(shop)["state"] == "unwatched"
    assert "has no models:/minutes/2" in status(shop)["detail"]
    register(2)
    assert shop.run(day(31)) == 2
    named = frame.assign(release=np.where(frame.index < 900, "w1", "w2"))
    np.testing.assert_allclose(mean_loss_by_day(shop), true_loss_by_day(named, lambda k: trained(100 + k)), 1e-5)
    assert (status(shop)["state"], shop.project.main_versions("shop")[-1]) == ("ok", "2")


def test_a_drift_test_sees_a_whole_week_on_a_versions_first_day(open_shop, monkeypatch):
    shop = open_shop(reference_days=14, **PATTERN)
    deploy(shop, *range(4))
    shop.ingest(weekly(traffic(22, 20)))
    shop.run(day(21))
    seen, columns = [], WindowSampler.columns
    monkeypatch.setattr(WindowSampler, "columns", lambda *args: seen.extend(found := columns(*args)) or found)
    check_drift(shop.project, "shop")
    assert {len(column.current) for column in seen if column.subject == "input"} == {7 * 20}


def test_a_fault_in_the_labels_pages_although_older_versions_files_are_gone(open_shop):
    shop, frame = open_shop(**PATTERN), weekly(traffic(47, 60, swap_from=44))
    deploy(shop, *range(7))
    shop.ingest(frame)
    shop.run(day(42))
    for path in (shop.folder / "models").glob("w[0-5].*"):
        path.unlink()
    shop.change()
    shop.run(day(46))
    assert [(page["kind"], page["started_on"]) for page in shop.incidents("page")] == [("swap", day(44))]
