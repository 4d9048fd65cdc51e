from pathlib import Path

from monitor.config.loading import load_config
from tests.support.demo import run_monitor

CHECKOUT = Path(__file__).parents[2]


def test_it_writes_a_valid_config_and_the_files_of_the_stack(tmp_path):
    assert run_monitor("init", cwd=tmp_path).returncode == 0
    assert list(load_config(tmp_path / "monitor.yaml").settings.models) == ["my_model"]
    for name in (
        "dags/shap_loss_daily.py",
        "prometheus/rules.yml",
        "grafana/model.json",
        "docs/runbooks.md",
        "docs/runbooks.html",
    ):
        assert (tmp_path / name).read_bytes() == (CHECKOUT / name).read_bytes()
    assert not (tmp_path / "grafana" / "source").exists()


def test_the_options_that_the_config_suggests_are_valid(tmp_path):
    text = (CHECKOUT / "monitor" / "starter" / "monitor.yaml").read_text()
    for key in ("prediction", "source", "timezone", "labels_final_after_days", "groups", "false_pages_per_year"):
        assert f"# {key}:" in text
        text = text.replace(f"# {key}:", f"{key}:")
    (tmp_path / "monitor.yaml").write_text(text)
    assert load_config(tmp_path / "monitor.yaml").settings.models["my_model"].source.table == "serving.cases"


def test_it_fills_gaps_and_overwrites_nothing(tmp_path):
    run_monitor("init", tmp_path)
    (tmp_path / "monitor.yaml").write_text("mine")
    (tmp_path / "prometheus" / "rules.yml").unlink()
    lines = run_monitor("init", tmp_path).stdout.splitlines()
    assert (tmp_path / "monitor.yaml").read_text() == "mine"
    assert [line.split()[0] for line in lines if not line.startswith("already")] == ["kept", "wrote"]
    assert (tmp_path / "prometheus" / "rules.yml").exists()


def test_a_file_in_place_of_the_folder_gets_one_sentence(tmp_path):
    (tmp_path / "taken").touch()
    done = run_monitor("init", tmp_path / "taken")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
