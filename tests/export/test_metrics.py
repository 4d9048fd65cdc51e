import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import delete, event, insert, update

from monitor.export.collector import MOST_FEATURES, Collector
from monitor.export.metrics import HELP
from monitor.store.results import outbox, paging, schema
from monitor.store.results.snapshot import MOST_SEGMENT_VALUES
from monitor.store.traffic.schema import traffic_bad_rows
from tests.support.prometheus import ROOT, Scrape, promtool
from tests.support.results import DAY, add_baseline, add_day, add_drift, add_incident, add_model, add_performance

MIDNIGHT = 1654041600  # of DAY, in UTC
ONE_DAY = timedelta(days=1)


def scrape(database, *names):
    return Scrape(Collector(database, lambda: names or ["m"]).scrape().decode())


def test_every_metric_has_its_value_and_passes_promtool(database):
    ran = datetime(2022, 6, 3, 2, tzinfo=UTC)
    with database.write() as connection:
        days = {"newest_day": DAY + ONE_DAY, "newest_traffic_day": DAY + 4 * ONE_DAY, "overdue_since": DAY - ONE_DAY}
        add_model(connection, "m", last_run_at=ran, last_success_at=ran - ONE_DAY, fidelity=0.97, **days)
        baseline = add_baseline(connection, "m", ["room", "age"])
        add_day(connection, baseline, [3, -1], [1.5, 0.2])
        add_day(connection, baseline, [99, 99], day=DAY + ONE_DAY, rows=80, labelled=20)
        add_drift(connection, baseline, {("input", "room"): 0.05, ("input", "age"): 0.3, ("shap_loss", "age"): None})
        impact = {"rows": 70, "flipped": 9, "cost": 12.5, "unit": "EUR", "estimated": True}
        incident = str(add_incident(connection, "m", baseline, ["room"], acknowledged_by="somebody", impact=impact))
        add_performance(connection, "m")
        add_performance(connection, "m", DAY + ONE_DAY, measured=False)
        connection.execute(update(schema.days).filter_by(day=DAY).values(refused_fingerprint="smaller"))
        bad = {"day": DAY, "rows": 3, "day_rows": 30, "failed": True, "example": ""}
        connection.execute(insert(traffic_bad_rows).values(model="m", version="", **bad))
        outbox.add(connection, "m", int(incident), "page", "", "")
        paging.save(connection, "m", paging.PagingState(urls=3, missing_urls=2))
        paging.mark_seen(connection, add_incident(connection, "m", baseline, ["age"], resolved_on=DAY), DAY, True)
    found = scrape(database)

    promtool("check", "metrics", text=found.text)
    assert {sample.name.removeprefix("shaploss_") for sample in found.samples} == set(HELP)
    assert found.state("m") == "ok"
    unlabelled = {s.name.removeprefix("shaploss_"): s.value for s in found.samples if s.labels == {"model": "m"}}
    assert unlabelled == {
        "surrogate_fidelity_ratio": 0.97,
        "last_run_timestamp_seconds": MIDNIGHT + 50 * 3600,
        "last_success_timestamp_seconds": MIDNIGHT + 26 * 3600,
        "newest_day_timestamp_seconds": MIDNIGHT + 86400,
        "judged_day_timestamp_seconds": MIDNIGHT,
        "labels_overdue_since_timestamp_seconds": MIDNIGHT - 86400,
        "drift_day_timestamp_seconds": MIDNIGHT,
        "backlog_seconds": 4 * 86400,
        "rows": 80,
        "label_coverage_ratio": 0.25,
        "loss": 12,
        "reference_loss": 10,
        "rows_set_aside": 3,
        "rows_set_aside_ratio": 0.1,
        "unreadable_dates": 1,
        "shrunken_dates": 1,
        "messages_waiting": 1,
        "pages_undelivered": 0,
        "destinations_missing": 2,
        "performance_day_timestamp_seconds": MIDNIGHT,
        "performance_estimate_includes_harm": 0,
    }
    ends = ("", "_low", "_high", "_estimate")
    assert [found.value(f"performance{end}", metric="mae") for end in ends] == [2, 1.5, 3, 2.5]
    assert found.value("segment_performance_estimate", segment="site", value="south", metric="loss") == 5
    of_room = [found.value(f"feature_{name}", feature="room") for name in ("shap_loss", "excess", "statistic")]
    assert of_room == [3, 1.5, 1.5]  # of the judged day, not of the newest with its few labels
    assert found.value("incident_open", incident=incident, feature="room", severity="page") == 1
    assert (
        found.value("incident_info", kind="swap", started_on="2022-05-29", summary="It broke.", confirmed="true") == 1
    )
    assert found.value("incident_info", origin="input", owner="the owner of the input data") == 1
    assert found.value("incident_added_loss_ratio") == 0.08
    assert found.value("incident_acknowledged") == found.value("incident_info", cause=incident) == 1
    assert [found.value(f"incident_impact_{name}") for name in ("rows", "flipped")] == [70, 9]
    assert found.value("incident_impact_cost", unit="EUR", estimated="true") == 12.5
    assert {sample.labels["name"]: sample.value for sample in found.all("drift_score")} == {"room": 0.05, "age": 0.3}
    assert found.value("drift_drifted_columns", subject="input") == 1
    assert found.value("drift_tested_columns", subject="shap_loss") == 0


def test_the_docs_list_exactly_the_metrics():
    documented = re.findall(r"^\| `shaploss_(\w+)` \|", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    assert documented == list(HELP)


def test_the_config_decides_which_models_there_are(database):
    with database.write() as connection:
        add_model(connection, "retired")
        add_incident(connection, "retired", add_baseline(connection, "retired", ["a"]), ["a"])
    found = scrape(database, "new")
    assert found.state("new") == "never_run"
    assert {sample.name for sample in found.samples} == {"shaploss_database_up", "shaploss_state"}
    assert "retired" not in found.text


def test_states_are_distinct_and_what_is_unknown_is_left_out(database):
    states = ["warming_up", "no_traffic", "waiting_for_labels", "unwatched", "failed"]
    unknown = dict.fromkeys(("newest_day", "newest_traffic_day", "judged_through", "last_success_at"))
    with database.write() as connection:
        for state in states:
            add_model(connection, state, state=state, **unknown)
        add_model(connection, "unlabelled", state="waiting_for_labels", judged_through=None)
        add_day(connection, add_baseline(connection, "unlabelled", ["a"]), [np.nan], labelled=0)
    found = scrape(database, *states, "unlabelled")
    assert [found.state(name) for name in states] == states
    assert found.value("label_coverage_ratio") == 0
    assert not found.all("loss") + found.all("feature_shap_loss")
    assert not found.all("last_success_timestamp_seconds", model="failed")


def test_series_are_capped_but_features_of_open_incidents_stay(database):
    names = [f"f{k}" for k in range(500)]
    with database.write() as connection:
        add_model(connection, "m")
        baseline = add_baseline(connection, "m", names)
        add_day(connection, baseline, np.zeros(500), np.linspace(0, 1, 500))
        scores = {(subject, name): k / 100 for k, name in enumerate(names) for subject in ("input", "shap_loss")}
        add_drift(connection, baseline, scores | {("prediction", "prediction"): 0.0})
        add_incident(connection, "m", baseline, ["f0", "f1"])
        add_incident(connection, "m", baseline, ["f2"], resolved_on=DAY)
    found = scrape(database)
    exported = {sample.labels["feature"] for sample in found.all("feature_shap_loss")}
    assert exported == {"f0", "f1", *names[2 - MOST_FEATURES :]}
    assert {"f0", "f1", "prediction", "f499"} < {sample.labels["name"] for sample in found.all("drift_score")}
    assert found.value("drift_drifted_columns", subject="input") == 490
    assert len(found.all("incident_open")) == 1
    assert len(found.samples) < 200


def test_series_grow_with_neither_segment_values_nor_versions(database):
    with database.write() as connection:
        add_model(connection, "m")
        for version in range(150):
            add_day(connection, add_baseline(connection, "m", ["a"], f"v{version}"), [1], day=DAY - version * ONE_DAY)
        add_performance(connection, "m", sites=[f"s{k}" for k in range(300)])
    found = scrape(database)
    shown = [sample.labels["value"] for sample in found.all("segment_performance", metric="mae")]
    assert shown == [f"s{299 - k}" for k in range(MOST_SEGMENT_VALUES)]
    assert len(found.samples) < 130


def test_an_incident_tells_its_segment_whether_it_is_confirmed_and_where_its_report_is(database):
    with database.write() as connection:
        add_model(connection, "m")
        details = {"segment": {"site": "south"}, "confirmed": False}
        number = add_incident(connection, "m", add_baseline(connection, "m", ["a"]), ["a"], **details)
        outbox.save_reports(connection, [{"incident_id": number, "fingerprint": "", "url": "https://example.com/1"}])
    told = {"segment": "site is south", "confirmed": "false", "report_url": "https://example.com/1"}
    assert scrape(database).value("incident_info", **told) == 1


def test_versions_that_serve_together_are_weighed_and_others_ignored(database):
    with database.write() as connection:
        add_model(connection, "m")
        main, canary = add_baseline(connection, "m", ["a"]), add_baseline(connection, "m", ["new", "a"], "canary")
        add_day(connection, main, [1], [0.3], rows=300, labelled=300)
        add_day(connection, canary, [7, 5], [0.1, 0.9])
        add_day(connection, add_baseline(connection, "m", ["a"], superseded=True), [1000])
        add_day(connection, add_baseline(connection, "m", ["a"], "next"), [1000], in_force=False)
        add_drift(connection, main, {("input", "a"): 0.02})
        add_drift(connection, canary, {("input", "a"): 0.04})
    found = scrape(database)
    assert found.value("rows") == 400
    assert found.value("feature_shap_loss", feature="a") == 2
    assert found.value("feature_shap_loss", feature="new") == 7
    assert found.value("feature_statistic", feature="a") == 0.9
    assert found.value("drift_score") == 0.02


def test_days_without_traffic_are_no_backlog(database):
    with database.write() as connection:
        add_model(connection, "m", newest_day=DAY - 4 * ONE_DAY)
        add_baseline(connection, "m", ["a"])
    assert scrape(database).value("backlog_seconds") == 0


def test_old_drift_scores_do_not_pass_for_the_present(database):
    with database.write() as connection:
        add_model(connection, "m")
        baseline = add_baseline(connection, "m", ["a"])
        add_day(connection, baseline, [1], day=DAY - 8 * ONE_DAY)
        add_day(connection, baseline, [1])
        add_drift(connection, baseline, {("input", "a"): 0.02}, DAY - 8 * ONE_DAY)
    assert "shaploss_drift" not in scrape(database).text


@pytest.mark.parametrize(("hours", "muted"), [(1, 1), (-1, 0)])
def test_a_mute_counts_until_it_expires(database, hours, muted):
    with database.write() as connection:
        add_model(connection, "m")
        until = datetime.now(UTC) + timedelta(hours=hours)
        add_incident(connection, "m", add_baseline(connection, "m", ["a"]), [], muted_until=until)
    found = scrape(database)
    assert found.value("incident_muted") == muted
    assert found.value("incident_open", feature="") == 1


def test_names_stay_text(database):
    model, names = 'it\'s "50%" \\n\n模型', ['a"} 1\nshaploss_database_up{x="', "%(day)s :day \\", "<b>Größe</b>"]
    with database.write() as connection:
        add_model(connection, model)
        baseline = add_baseline(connection, model, names)
        add_day(connection, baseline, [1, 2, 3])
        add_drift(connection, baseline, {("input", name): 0.2 for name in names})
        add_incident(connection, model, baseline, names, summary=names[0])
    found = scrape(database, model)
    promtool("check", "metrics", text=found.text)
    assert [found.value("feature_shap_loss", model=model, feature=name) for name in names] == [1, 2, 3]
    assert found.value("incident_info", summary=names[0]) == found.value("database_up") == 1


def test_a_scrape_neither_waits_for_a_write_nor_sees_part_of_one(database):
    with database.write() as connection:
        add_model(connection, "m")
        baseline = add_baseline(connection, "m", ["a"])
        add_day(connection, baseline, [1])
    before = scrape(database).text

    def next_run(connection):
        connection.execute(delete(schema.days))
        add_day(connection, baseline, [2])
        add_incident(connection, "m", baseline, ["a"])
        connection.execute(update(schema.models).values(state="no_traffic"))

    with pytest.raises(InterruptedError), database.write() as connection:
        next_run(connection)
        assert scrape(database).text == before
        raise InterruptedError

    committed = []

    @event.listens_for(database.engine, "after_cursor_execute")
    def commit_between_two_queries(_connection, _cursor, statement, *_):
        if "FROM models" in statement and not committed:
            committed.append(True)
            with database.write() as connection:
                next_run(connection)

    assert scrape(database).text == before
    after = scrape(database)
    assert (after.state("m"), after.value("feature_shap_loss"), after.value("incident_open")) == ("no_traffic", 2, 1)
