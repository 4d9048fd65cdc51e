import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingRegressor

from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_model
from monitor.project.project import Project

START, REFERENCE_DAYS, ONSET, DAYS = date(2023, 1, 2), 28, 30, 36


@pytest.fixture(scope="session")
def small_project(tmp_path_factory):
    """Makes and runs a project. `world(size, rng)` gives features and labels; `fault` changes features."""

    def make(world, fault=None, name="m", per_day=100, model=None, inputs=None, labelled=DAYS, url=None, **settings):
        folder, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
        model = model or HistGradientBoostingRegressor(max_iter=30, max_depth=3, learning_rate=0.3)
        rows, labels = world(20 * per_day, rng)
        skops.io.dump(model.fit(rows[inputs or rows.columns], labels), folder / "model.skops")
        rows, labels = world(DAYS * per_day, rng)
        day = np.arange(len(rows)) // per_day
        if fault:
            rows = pd.concat([rows[day < ONSET], fault(rows[day >= ONSET])])
        times = pd.Timestamp(START) + pd.to_timedelta(day, "D")
        log = {"id": [f"r'{k}" for k in range(len(rows))], "at": times, "y": pd.Series(labels).where(day < labelled)}
        pd.concat([rows, pd.DataFrame(log)], axis=1).to_parquet(folder / "traffic.parquet")
        settings = {
            "model": "model.skops",
            "task": "regression",
            "columns": {"id": "id", "timestamp": "at", "label": "y"},
            "reference": {"start": str(START), "end": str(START + timedelta(days=REFERENCE_DAYS - 1))},
            "background_rows": 100,
        } | settings
        config = folder / "monitor.yaml"
        config.write_text(json.dumps({"models": {name: settings}}, ensure_ascii=False), encoding="utf-8")
        with Project.open(config, url) as project:
            ingest_file(project, name, folder / "traffic.parquet")
            run_model(project, name, until=START + timedelta(days=DAYS - 1))
        return config

    return make
