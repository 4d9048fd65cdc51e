"""The commands as a user types them."""

import json
import subprocess
import sys

import pytest

from tests.support.shop import FEATURES, Shop, day, traffic


def monitor(folder, *words, flags=()):
    command = [sys.executable, *flags, "-m", "monitor", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.ingest(traffic(42, 60, swap_from=35))
    shop.run()
    shop.close()
    return shop.folder


def test_json_has_the_documented_keys(folder):
    [incident] = json.loads(monitor(folder, "incidents", "--json").stdout)
    expected = {"model": "shop", "severity": "page", "kind": "swap", "features": ["region"], "values": ["EU", "NA"]}
    assert incident.items() >= (expected | {"started_on": str(day(35)), "resolved_on": None}).items()
    assert incident.keys() >= {"id", "opened_on", "added_loss", "summary"}
    series = json.loads(monitor(folder, "series", "shop", "--json").stdout)
    assert list(series[0]) == ["day", "feature", "rows", "shap_loss", "excess"]
    assert [(row["day"], row["feature"]) for row in series] == [(str(day(n)), f) for n in range(42) for f in FEATURES]
    [status] = json.loads(monitor(folder, "status", "--json").stdout)
    assert (status["open_pages"], status["newest_day"]) == (1, str(day(41)))


def test_names_outside_the_terminal_s_encoding_are_spelled_out(folder, tmp_path, monkeypatch):
    (tmp_path / "monitor.yaml").write_text((folder / "monitor.yaml").read_text().replace('"shop"', '"Z\\u00fcrich"'))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert monitor(tmp_path, "status").stdout.startswith("Z\\xfcrich: never run")


def test_actions_show_in_the_listing(folder):
    assert monitor(folder, "mute", "1", "--for", "3d", "--by", "[bold]night shift").returncode == 0
    assert "muted" in monitor(folder, "incidents").stdout
    assert monitor(folder, "mute", "1", "--off").returncode == 0
    [incident] = json.loads(monitor(folder, "incidents", "--json").stdout)
    assert (incident["muted_until"], incident["actions"][0]["by"]) == (None, "[bold]night shift")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "shpo"], "did you mean 'shop'"),
        (["run", "--until", "3/4/2022"], "like 2022-05-24"),
        (["ack", "99999999999999999999"], "no incident"),
        (["mute", "1"], "how long"),
        (["mute", "1", "--until", "2020-01-01"], "over already"),
        (["--config", "nowhere.yaml", "status"], "no config at nowhere.yaml"),
    ],
)
def test_a_mistake_gets_a_sentence_and_exit_code_2(folder, words, cause):
    done = monitor(folder, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_one_failing_model_fails_the_run_but_not_the_others(folder):
    config = json.loads((folder / "monitor.yaml").read_text())
    config["models"] = {"lost": config["models"]["shop"] | {"model": "lost.txt"}} | config["models"]
    (folder / "two.yaml").write_text(json.dumps(config))
    done = monitor(folder, "run", "--config", "two.yaml")
    assert done.returncode == 2
    assert "lost.txt" in done.stderr
    assert "shop: 0 days done" in done.stdout
    assert "lost: failed" in monitor(folder, "status", "--config", "two.yaml").stdout


@pytest.mark.parametrize("command", ["--help", "incidents", "status"])
def test_quick_commands_import_nothing_heavy(folder, command):
    done = monitor(folder, command, flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pandas", "pyarrow", "numba", "scipy", "alembic", "sklearn", "evidently"})
