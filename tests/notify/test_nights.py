"""From rows to a message with its report, through `monitor run`."""

import base64

import pandas as pd
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.notify.sending import send_messages
from monitor.project.project import Project
from tests.support.shop import day, traffic


def test_a_page_carries_its_report_which_follows_the_incident(open_shop, hook):
    frame, shop = traffic(75, 120), open_shop(report_folder="reports", attach_report=True)
    frame.loc[frame.scored_at.between(pd.Timestamp(day(38)), pd.Timestamp(day(45))), "age"] = 85

    def night(last, command="notify"):
        shop.ingest(frame[frame.scored_at < pd.Timestamp(day(last + 1))])
        shop.run()
        return CliRunner().invoke(app, [command, "--config", str(shop.folder / "monitor.yaml")])

    assert night(42, "run").exit_code == 0
    [page], [message] = shop.incidents("page"), [each for each in hook.received if each["type"] == "failure"]
    report = shop.folder / "reports" / f"shop-incident-{page['id']}.html"
    [attachment] = message["attachments"]
    assert base64.b64decode(attachment["base64"]) == report.read_bytes()
    written = report.stat().st_mtime_ns
    assert night(42).exit_code == 0
    assert report.stat().st_mtime_ns == written

    shop.change(report_url="https://reports.example.com/shop/")
    assert night(74).exit_code == 0
    assert report.stat().st_mtime_ns > written
    [ended] = [each for each in hook.received if each["title"] == f"Resolved: shop, incident {page['id']}"]
    assert f"Report: https://reports.example.com/shop/{report.name}" in ended["message"]


def test_a_message_names_the_report_and_attaches_no_rows_by_default(desk, hook):
    config = desk.project.folder / "monitor.yaml"
    config.write_text(config.read_text().replace('"task"', '"report_folder": ".", "task"'))
    (report := desk.project.folder / f"m-incident-{desk.open()}.html").write_text("<html>rows</html>")
    with Project.open(config) as project:
        send_messages(project, ["m"])
    [message] = hook.received
    assert message["attachments"] == [] and f"Report: {report}" in message["message"]


def test_a_page_goes_out_when_its_report_cannot_be_written(open_shop, hook):
    frame, shop = traffic(42, 120), open_shop(report_folder="model.txt/reports")
    frame.loc[frame.scored_at >= pd.Timestamp(day(38)), "age"] = 85
    shop.ingest(frame)
    shop.run()
    result = CliRunner().invoke(app, ["notify", "--config", str(shop.folder / "monitor.yaml")])
    assert (result.exit_code, "correct `report_folder`" in result.output) == (1, True)
    assert [each["type"] for each in hook.received].count("failure") == 1
