"""From a CSV file to the pager, through the real job, Postgres, exporter, Prometheus and Alertmanager."""

import time
from contextlib import ExitStack
from datetime import date

import pandas as pd

from monitor.demo.folder import TRAFFIC_FILE, write_project
from monitor.demo.story import Story
from monitor.operations.ingest import ingest_file
from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from monitor.project.project import Project
from tests.support.postgres import Postgres
from tests.support.prometheus import alertmanager, exporter, pager, prometheus
from tests.support.servers import wait_until

STORY = Story(days=130, reference_days=60, swap=range(70, 95), outage=range(0), drift=range(0), trees=60)


def test_the_room_swap_pages_once_and_resolves_once(tmp_path):
    config = write_project(tmp_path, STORY)
    # The same model a second time, whose history is all there and is being backfilled.
    config.write_text(config.read_text().replace("hospital:", "hospital: &same") + "  backfilled: *same\n")
    traffic = pd.read_csv(tmp_path / TRAFFIC_FILE)

    with ExitStack() as servers:
        postgres = servers.enter_context(Postgres())
        url = postgres.create_database(migrated=False)
        project = servers.enter_context(Project.open(config, url))

        def live_through(day):
            traffic[traffic["scored_at"] < str(STORY.date_of(day + 1))].to_csv(tmp_path / "so-far.csv", index=False)
            ingest_file(project, "hospital", tmp_path / "so-far.csv")
            run_model(project, "hospital")

        def open_pages(model):
            found = [each for each in list_incidents(project, model) if each["severity"] == "page"]
            return [each for each in found if each["resolved_on"] is None]

        live_through(82)
        ingest_file(project, "backfilled", tmp_path / TRAFFIC_FILE)
        run_model(project, "backfilled", until=STORY.date_of(82))
        [swap], [_] = open_pages("hospital"), open_pages("backfilled")

        pager_port, received = servers.enter_context(pager())
        exporter_port = servers.enter_context(exporter(config, url, tmp_path / "exporter.log"))
        alertmanager_port = servers.enter_context(alertmanager(tmp_path, pager_port))
        metrics = servers.enter_context(prometheus(tmp_path, exporter_port, alertmanager_port))

        def settle(expression):
            """Until it holds, and whatever that would send has had the time to arrive."""
            wait_until(lambda: metrics.query(expression), expression, pause=0.2)
            time.sleep(2.5)

        [page] = wait_until(lambda: list(received), "the page")
        feature, onset = page["labels"]["feature"], date.fromisoformat(page["annotations"]["summary"][-10:])
        assert feature in ("room_6", "room_13")
        assert page["labels"] == {
            "alertname": "ShapLossFeatureDrift",
            "severity": "page",
            "model": "hospital",
            "incident": str(swap["id"]),
            "cause": str(swap["id"]),
            "feature": feature,
            "origin": "input",
            "kind": "swap",
        }
        assert abs((onset - STORY.date_of(STORY.swap.start)).days) <= 3
        assert page["annotations"]["summary"] == f"{feature} has been harming hospital since {onset}"
        assert page["annotations"]["description"] == swap["summary"]
        assert page["annotations"]["dashboard_url"].endswith(f"-feature?var-model=hospital&var-feature={feature}")

        # More days refine the diagnosis, and the backfill goes on to its end.
        live_through(92)
        run_model(project, "backfilled")
        settle('shaploss_backlog_seconds{model="backfilled"} == 0')
        postgres.stop()
        settle('ALERTS{alertname="ShapLossDatabaseDown"}')
        postgres.start()
        settle("shaploss_database_up == 1")
        assert [alert["status"] for alert in received] == ["firing"]

        live_through(STORY.days)
        wait_until(lambda: len(received) > 1, "the resolution")
        assert not open_pages("hospital")

    assert [(alert["status"], alert["fingerprint"]) for alert in received] == [
        ("firing", page["fingerprint"]),
        ("resolved", page["fingerprint"]),
    ]
