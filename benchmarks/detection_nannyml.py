"""NannyML's side of benchmarks/detection.py. It runs in an environment of its own, as NannyML pins old libraries."""

import json
import os
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
warnings.simplefilter("ignore")

import nannyml  # noqa: E402
import pandas as pd  # noqa: E402

pd.options.future.infer_string = False  # DLE fails on the text columns of pandas 3

WEEKLY = {"timestamp_column_name": "monday", "chunk_period": "W"}


def read(path):
    rows = pd.read_parquet(path)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))
    monday = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rows["week"], unit="D")
    return rows.assign(monday=monday, decision=(rows["prediction"] > 0.5).astype(int))


def performance_monitors(task, features):
    """The realised performance and the estimated."""
    if task == "regression":
        options = WEEKLY | {"y_true": "label", "y_pred": "prediction", "metrics": ["rmse"]}
        return nannyml.PerformanceCalculator(problem_type=task, **options), nannyml.DLE(features, **options)
    options = WEEKLY | {"y_true": "label", "y_pred": "decision", "y_pred_proba": "prediction", "metrics": ["roc_auc"]}
    options["problem_type"] = "classification_binary"
    return nannyml.PerformanceCalculator(**options), nannyml.CBPE(**options)


def alerts(result, weeks):
    """For each week, the columns or metrics that alert."""
    table = result.filter(period="analysis").to_df().xs("alert", axis=1, level=-1)
    assert len(table) == weeks
    assert table.notna().all(axis=None), "NannyML logs an error and goes on"
    names = table.columns.get_level_values(0)
    return [list(names[row]) for row in table.to_numpy(dtype=bool)]


def main(folder):
    world, reference = json.loads((folder / "world.json").read_text()), read(folder / "reference.parquet")
    drift = nannyml.UnivariateDriftCalculator(world["features"], **WEEKLY)
    realised, estimated = performance_monitors(world["task"], world["features"])
    for each in (drift, realised, estimated):
        each.fit(reference.copy())
    found = {}
    for name in world["cases"]:
        rows = read(folder / f"{name}.parquet")
        weeks, labelled = rows["week"].nunique(), rows["label"].notna().any()
        result = realised.calculate(rows.copy()) if labelled else estimated.estimate(rows.drop(columns="label"))
        found[name] = {"drift": alerts(drift.calculate(rows), weeks), "performance": alerts(result, weeks)}
    (folder / "alerts.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
