import lightgbm
import pytest
from typer.testing import CliRunner

from monitor import analyze
from monitor.cli.main import app
from tests.support.shop import LABELS, day, model_text


@pytest.fixture(scope="session")
def analyzed():
    """`analyzed(rows, kind, **keywords)`: the shop's model, with a reference of 28 days."""

    def analyzed(rows, kind="regression", model=None, **keywords):
        roles = {"id": "case_id", "timestamp": "scored_at", "label": LABELS[kind], "reference": (day(0), day(27))}
        model = model or lightgbm.Booster(model_str=model_text(kind))
        return analyze(model, rows, **roles | keywords, background_rows=20, progress=False)

    return analyzed


@pytest.fixture
def command():
    def command(shop, *words):
        words = [*map(str, words), "--config", str(shop.folder / "monitor.yaml")]
        return CliRunner().invoke(app, words, env={"MONITOR_DATABASE_URL": shop.url}, catch_exceptions=False)

    return command
