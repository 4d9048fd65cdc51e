"""One file for several models."""

import json

from typer.testing import CliRunner

from monitor.cli.main import app
from tests.support.shop import traffic, write_config


def test_names_and_patterns_and_a_model_that_the_file_does_not_fit(tmp_path):
    config = write_config(tmp_path)
    shop = json.loads(config.read_text())["models"]["shop"]
    models = {"shop_a": shop, "odd": shop | {"segments": ["absent"]}, "shop_b": shop, "x,y": shop}
    config.write_text(json.dumps({"models": models}))
    traffic().to_parquet(tmp_path / "rows.parquet")

    def ingest(names):
        said = CliRunner().invoke(app, ["ingest", names, str(tmp_path / "rows.parquet"), "--json", "--config", config])
        return said, {each["model"]: each["added"] for each in map(json.loads, said.stdout.splitlines())}

    said, added = ingest("shop_a,shop_c")
    assert "no model 'shop_c'" in str(said.exception) and not added
    said, added = ingest("odd,shop_*")
    assert (said.exit_code, added) == (2, {"shop_a": 24, "shop_b": 24})
    assert "Error: odd:" in said.stderr and "'absent'" in said.stderr
    assert ingest("x,y")[1] == {"x,y": 24}
