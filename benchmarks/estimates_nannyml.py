"""NannyML's side of benchmarks/estimates.py. It runs in an environment of its own, since NannyML pins old libraries."""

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


def estimate(case, known, chunks):
    """One list for each metric, with a value for each of the chunks."""
    options = {"y_true": "label", "y_pred": "decision", "metrics": case["metrics"], "chunk_number": 10}
    if case["task"] == "regression":
        estimator = nannyml.DLE(feature_column_names=case["features"], **options | {"y_pred": "p0"})
    elif case["task"] == "binary":
        estimator = nannyml.CBPE(y_pred_proba="p0", problem_type="classification_binary", **options)
    else:
        columns = {f"class {k}": f"p{k}" for k in range(case["outputs"])}
        known, *chunks = (
            each.assign(**{name: "class " + each[name].astype(str) for name in ("label", "decision")})
            for each in (known, *chunks)
        )
        estimator = nannyml.CBPE(y_pred_proba=columns, problem_type="classification_multiclass", **options)
    estimator.fit(known.reset_index(drop=True))
    estimator.chunker = nannyml.CountBasedChunker(1)
    results = [estimator.estimate(chunk.drop(columns="label").reset_index(drop=True)).to_df() for chunk in chunks]
    return {name: [float(each[name, "value"].iloc[-1]) for each in results] for name in case["metrics"]}


def main(folder):
    case, rows = json.loads((folder / "case.json").read_text()), pd.read_parquet(folder / "rows.parquet")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))
    chunks = dict(list(rows[rows["chunk"] >= 0].groupby("chunk")))
    refitted = [estimate(case, rows[rows["chunk"] < number], [chunk]) for number, chunk in chunks.items()]
    found = {
        "never": estimate(case, rows[rows["chunk"] < 0], chunks.values()),
        "late": {name: [each[name][0] for each in refitted] for name in case["metrics"]},
    }
    (folder / "nannyml.json").write_text(json.dumps(found))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]))
    else:
        print(Path(nannyml.__file__).parent / "datasets" / "data")
