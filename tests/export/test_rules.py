import re
import subprocess

import pytest
import requests

from docs.runbooks_page import runbooks_page
from monitor.export.metrics import HELP
from tests.support.prometheus import CONFIGS, ROOT, alertmanager, pager, promtool, read_yaml
from tests.support.servers import require_program, wait_until

RULES = [rule for group in read_yaml(CONFIGS / "rules.yml")["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


def test_promtool_accepts_the_config_and_passes_the_rules_tests():
    promtool("check", "config", CONFIGS / "prometheus.yml")
    promtool("test", "rules", *CONFIGS.glob("*_test.yml"))


def test_each_alert_is_tested_for_firing_and_for_silence():
    cases = [
        case for test in read_yaml(CONFIGS / "rules_test.yml")["tests"] for case in test.get("alert_rule_test", ())
    ]
    assert {(case["alertname"], "exp_alerts" in case) for case in cases} == {
        (name, fires) for name in ALERTS for fires in (True, False)
    }


def test_each_alert_links_its_own_runbook_and_a_dashboard_that_exists():
    headings = re.findall(r"^## (ShapLoss\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert headings == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"].endswith(f"#{name.lower()}")
        [dashboard] = re.findall(r"/d/shaploss-(\w+)", rule["annotations"]["dashboard_url"])
        assert read_yaml(ROOT / f"grafana/{dashboard}.json")["uid"] == f"shaploss-{dashboard}"


def test_the_runbooks_page_is_current_and_has_an_anchor_for_each_link():
    page = (ROOT / "docs/runbooks.html").read_text(encoding="utf-8")
    assert page == runbooks_page(), "run `python -m docs.runbooks_page`"
    anchors = set(re.findall(r'<h2 id="(\w+)">', page))
    assert {name.lower() for name in ALERTS} | set(re.findall(r'<a href="#?([^"]*)"', page)) == anchors
    assert read_yaml(CONFIGS / "links.yml")["groups"][0]["rules"][0]["labels"]["runbook_url"].endswith("/runbooks.html")


def test_links_are_not_added_to_every_series_that_prometheus_sends_on():
    config = read_yaml(CONFIGS / "prometheus.yml")
    assert "external_labels" not in config["global"] and "links.yml" in config["rule_files"]


def test_rules_use_only_metrics_that_are_exported():
    used = {name for rule in RULES for name in re.findall(r"shaploss_(\w+)", rule["expr"])}
    assert used <= set(HELP)


def test_only_harm_to_a_model_pages():
    pages = [name for name, rule in ALERTS.items() if rule["labels"]["severity"] == "page"]
    assert pages == [
        f"ShapLoss{name}" for name in ("FeatureDrift", "ModelDrift", "WorseVersion", "Serving", "BrokenLabels")
    ]


@pytest.mark.parametrize(("severity", "receiver"), [("page", "on-call"), ("warning", "team"), ("notice", "nobody")])
def test_alertmanager_routes_by_severity(severity, receiver):
    amtool = require_program("amtool", "prometheus-alertmanager")
    command = [amtool, "config", "routes", "test", f"--config.file={CONFIGS / 'alertmanager.yml'}"]
    assert subprocess.check_output([*command, f"severity={severity}"], text=True).strip() == receiver


def test_alertmanager_groups_the_pages_of_one_cause(tmp_path):
    assert all("incident, cause," in rule["expr"] for rule in ALERTS.values() if rule["labels"]["severity"] == "page")
    labels = [{"model": model, "incident": number, "cause": cause} for model, number, cause in ("a11", "b21", "b33")]
    alerts = [{"labels": {"alertname": "ShapLossFeatureDrift", "severity": "page"} | each} for each in labels]
    with pager() as (pager_port, received), alertmanager(tmp_path, pager_port) as port, requests.Session() as session:
        session.trust_env, url = False, f"http://127.0.0.1:{port}/api/v2/alerts"
        wait_until(lambda: session.post(url, json=alerts).ok, "Alertmanager")
        wait_until(lambda: len(received) >= 3, "the pages")
        groups = session.get(f"{url}/groups").json()
    assert sorted(sorted(each["labels"]["incident"] for each in group["alerts"]) for group in groups) == [
        ["1", "2"],
        ["3"],
    ]
