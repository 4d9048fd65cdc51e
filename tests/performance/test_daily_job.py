"""Performance as the job stores it."""

import json
import shutil
from contextlib import closing

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sqlalchemy import delete, select
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import InputError
from monitor.pipeline.attribute import attribute, merge
from monitor.pipeline.planning import plan
from monitor.store.results import schema
from monitor.store.results.performance import read_performance, served_days
from monitor.store.results.performance_schema import performance_metrics, performance_sums
from tests.support.shop import FEATURES, LABELS, Shop, day, model_text, traffic
from tests.upgrades.dumping import RELEASES
from tests.upgrades.test_upgrades import restore


def shop_rows(days=42, rows=60, **options):
    frame = traffic(days, rows, **options)
    rng = np.random.default_rng(1)
    return frame.assign(site=rng.choice(["north", "south"], len(frame)), size=rng.integers(1, 4, len(frame)))


def predict(kind, frame):
    features = frame[FEATURES].astype({"region": "category", "till": "category"})
    return lightgbm.Booster(model_str=model_text(kind)).predict(features)


def unlabelled(frame, label, since):
    return frame.assign(**{label: frame[label].where(frame.scored_at < pd.Timestamp(day(since)))})


def stored_metrics(shop):
    with shop.project.database.read() as connection:
        found = pd.DataFrame(connection.execute(select(performance_metrics)).mappings())
    return found.set_index(["day", "segment", "value", "metric"]).drop(columns="model").sort_index().astype(float)


def test_weeks_by_segment_are_what_a_group_by_gives(open_shop, database_url, performance):
    frame, shop = shop_rows(), open_shop(database_url, segments=["site", "till"], roles={"weight": "size"})
    shop.ingest(frame)
    frame["predicted"], frame["week"] = predict("regression", frame), frame.scored_at.dt.to_period("W").dt.start_time
    for segment in ("site", "till"):
        entries = performance(shop, by=segment, every="week")
        assert len(entries) == 6 * frame[segment].nunique()
        for entry in entries:
            own = frame[(frame.week == pd.Timestamp(entry.start)) & (frame[segment].astype(str) == entry.segment)]
            arguments, weighted = (own.minutes, own.predicted), {"sample_weight": own["size"]}
            assert entry.rows == entry.labelled == len(own)
            assert entry.metrics == pytest.approx(
                {
                    "loss": sk.mean_squared_error(*arguments, **weighted),
                    "mae": sk.mean_absolute_error(*arguments, **weighted),
                    "rmse": sk.root_mean_squared_error(*arguments, **weighted),
                    "bias": np.average(own.predicted - own.minutes, weights=own["size"]),
                    "wape": (own.predicted - own.minutes).abs() @ own["size"] / (own.minutes.abs() @ own["size"]),
                }
            )
    with pytest.raises(InputError, match="'sight' is no segment of this model; did you mean 'site'"):
        performance(shop, by="sight")


@pytest.mark.parametrize(
    ("kind", "metric", "within"),
    [("regression", "rmse", 0.25), ("binary", "roc_auc", 0.04), ("text", "accuracy", 0.03)],
)
def test_an_estimate_is_near_the_truth_and_uses_no_label_of_its_period(open_shop, performance, kind, metric, within):
    frame, shop = shop_rows(rows=150), open_shop(kind=kind, segments=["site"])
    shop.ingest(unlabelled(frame, LABELS[kind], since=35))
    before = [performance(shop, every="week", by=by)[-1] for by in (None, "site")]
    shop.ingest(frame)
    after = [performance(shop, every="week", by=by)[-1] for by in (None, "site")]
    assert set(before[0].metrics.values()) == {None}
    assert [each.estimated for each in before] == [pytest.approx(each.estimated) for each in after]
    assert before[0].estimated[metric] == pytest.approx(after[0].metrics[metric], abs=within)
    assert before[0].estimated["loss"] == pytest.approx(after[0].metrics["loss"], rel=0.15)


def test_a_quantile_model_gets_its_coverage(open_shop, performance):
    frame, shop = shop_rows(), open_shop(loss="quantile", loss_parameter=0.9, roles={"weight": "size"})
    frame["minutes"] -= 5
    shop.ingest(frame)
    covered = frame.minutes <= predict("regression", frame)
    for entry in performance(shop, every="month"):
        own = frame.scored_at.dt.month == entry.start.month
        assert entry.metrics["coverage"] == pytest.approx(np.average(covered[own], weights=frame["size"][own]))
        assert entry.intervals["coverage"][0] < entry.metrics["coverage"] < entry.intervals["coverage"][1]
        assert entry.estimated["coverage"] is None


def test_the_loss_model_follows_a_move_to_harder_rows(open_shop, performance):
    frame = shop_rows(rows=150)
    frame["minutes"] += np.random.default_rng(2).normal(0, 15, len(frame)) * frame.urgent
    frame = frame[(frame.scored_at < pd.Timestamp(day(35))) | frame.urgent]
    shop = open_shop()
    shop.ingest(frame)
    *reference, usual, hard = performance(shop, every="week")
    assert hard.metrics["mae"] > 1.8 * usual.metrics["mae"]
    assert hard.estimated["mae"] == pytest.approx(hard.metrics["mae"], rel=0.12)
    assert hard.estimated["wape"] == pytest.approx(hard.metrics["wape"], rel=0.12)
    assert {each.estimated["mae"] for each in reference} == {None}  # the loss model was fitted on those labels


def test_probabilities_are_calibrated_on_recent_labels(open_shop, performance):
    frame = shop_rows(rows=150)
    frame["late"] &= np.random.default_rng(2).random(len(frame)) < 0.4
    shop = open_shop(kind="binary", threshold=0.3)
    shop.ingest(frame)
    first, *_, last = performance(shop, every="week")
    assert first.estimated["precision"] > 2 * first.metrics["precision"]
    assert last.estimated["precision"] == pytest.approx(last.metrics["precision"], abs=0.04)


def test_a_break_that_pages_without_labels_is_in_the_estimate_before_and_after_they_come(open_shop, performance):
    frame, shop = shop_rows(rows=120), open_shop(labels_final_after_days=7)
    frame.loc[frame.scored_at >= pd.Timestamp(day(38)), "age"] = 85
    shop.ingest(unlabelled(frame, "minutes", since=35))
    before = performance(shop, every=None, since=day(38))[0]
    shop.ingest(frame)
    after = performance(shop, every=None, since=day(38))[0]
    assert after.metrics["rmse"] > 2 * performance(shop, every="week")[-2].metrics["rmse"]
    for entry in (before, after):
        assert entry.includes_harm
        assert entry.estimated["rmse"] == pytest.approx(after.metrics["rmse"], rel=0.2)


def test_night_by_night_stores_what_one_run_does(open_shop, database_url, performance):
    frame, settings = shop_rows(days=36, rows=30), {"kind": "binary", "segments": ["site"]}
    nightly, once = open_shop(database_url, **settings), open_shop(**settings)
    for last in (31, 33):
        nightly.ingest(unlabelled(frame[frame.scored_at < pd.Timestamp(day(last))], "late", since=last - 2))
        performance(nightly)
    for shop in (nightly, once):
        shop.ingest(frame)
        performance(shop)
    pd.testing.assert_frame_equal(stored_metrics(nightly), stored_metrics(once), check_like=True)
    assert len(stored_metrics(once)) == 36 * 3 * 8


def test_labels_that_come_early_do_not_calibrate_and_odd_segment_values_are_stored(
    open_shop, postgres_url, performance
):
    frame, shop = shop_rows(), open_shop(postgres_url, kind="binary", segments=["site"], labels_final_after_days=10)
    odd = "'\"; " + np.random.default_rng(0).bytes(4000).hex()
    frame["site"] = frame.site.replace({"south": odd}).where(frame.urgent)
    shop.ingest(unlabelled(frame, "late", since=33))
    without = performance(shop, by="site")[-3:]
    shop.ingest(frame.assign(late=frame.late.where((frame.scored_at < pd.Timestamp(day(33))) | (frame.late == 1))))
    assert [each.estimated for each in performance(shop, by="site")[-3:]] == [each.estimated for each in without]
    assert {each.segment for each in without} == {"north", "(missing)", odd[:200]}


def test_shards_and_versions_add_up_to_the_whole(open_shop, performance):
    frame, settings = shop_rows(days=31, rows=40), {"kind": "binary", "segments": ["site"]}
    frame["release"] = np.where((frame.scored_at >= pd.Timestamp(day(29))) & frame.urgent, "b", "a")
    whole, split = open_shop(**settings), open_shop(model="{version}.txt", roles={"version": "release"}, **settings)
    for version in "ab":
        (split.folder / f"{version}.txt").write_text(model_text("binary"), encoding="utf-8")
    for shop in (whole, split):
        shop.ingest(frame)
    planned = plan(split.project, "shop", shard_rows=15)
    attribute(split.project, planned.work)
    merge(split.project, planned)
    with split.project.database.read() as connection:
        assert [each.known for each in served_days(connection, "shop")] == [True] * 33
    for shop in (whole, split):
        performance(shop, detect=shop is whole)
    pd.testing.assert_frame_equal(stored_metrics(split), stored_metrics(whole), check_like=True)


def test_a_database_of_the_first_release_gets_its_performance(tmp_path, request, performance):
    folder = shutil.copytree(RELEASES / "0.1.0", tmp_path / "project")
    with closing(Shop(folder, restore(folder, "sqlite", folder, request), keep_files=True)) as shop:
        with shop.project.database.read() as connection:
            losses = dict(
                connection.execute(select(schema.days.c.day, schema.days.c.loss).filter_by(in_force=True)).all()
            )
            before = read_performance(connection, "shop", shop.project.settings.model_named("shop"))
        assert {each.metrics["loss"] for each in before} == {None}
        assert {each.start: each.metrics["loss"] for each in performance(shop)} == pytest.approx(losses)


def test_days_without_sums_are_filled_in_where_their_rows_still_exist(open_shop, postgres_url, performance):
    shop = open_shop(postgres_url, source={"table": "cases", "recheck_days": 0})
    shop.create_cases(traffic(42, 30))
    whole = performance(shop)
    with shop.project.database.write() as connection:
        connection.execute(delete(performance_sums))
    shop.sql("DELETE FROM cases WHERE case_id < 1001 + 45")
    filled = performance(shop)
    assert [(each.rows, each.metrics["mae"]) for each in filled[:2]] == [(30, None)] * 2
    assert [each.metrics for each in filled[2:]] == [pytest.approx(each.metrics) for each in whole[2:]]
    assert [each.metrics["mae"] is None for each in performance(shop, every="month")] == [True, False]


def test_the_command_marks_estimates(open_shop, performance):
    shop = open_shop(segments=["site"])
    shop.ingest(unlabelled(shop_rows(), "minutes", since=35))
    performance(shop)
    command = ["performance", "shop", "--config", str(shop.folder / "monitor.yaml"), "--every", "week"]
    entries = json.loads(CliRunner().invoke(app, [*command, "--by", "site", "--json"]).stdout)
    assert {(each["start"], each["segment"]) for each in entries[:2]} == {("2022-01-10", s) for s in ("north", "south")}
    order = [(each["start"], -(each["metrics"]["loss"] or each["estimated"]["loss"])) for each in entries]
    assert order == sorted(order) and {each["segment"] for each in entries[::2]} == {"north", "south"}
    assert entries[0]["intervals"]["mae"][0] < entries[0]["metrics"]["mae"] < entries[0]["intervals"]["mae"][1]
    lines = CliRunner().invoke(app, [*command, "--since", str(day(30))]).stdout.splitlines()
    assert [line.count("~") for line in lines] == [0, 0, 5]


def test_a_week_whose_labels_have_only_begun_to_come_shows_its_estimate_too(open_shop, performance):
    shop = open_shop()
    shop.ingest(unlabelled(shop_rows(), "minutes", since=36))
    performance(shop)
    command = ["performance", "shop", "--config", str(shop.folder / "monitor.yaml"), "--every", "week"]
    lines = CliRunner().invoke(app, [*command, "--since", str(day(35))]).stdout.splitlines()
    assert [(line.split()[0], line.count("~")) for line in lines[1:]] == [(str(day(35)), 0), (str(day(35)), 5)]
