"""Writes the files in this folder: small models, and what the releases that saved them predict.

Run it in an environment of its own, with
    xgboost==1.7.6 lightgbm==3.3.5 catboost==1.2 scikit-learn==1.5.2 skops==0.10.0 "numpy<2" "pandas<2.2"
and once more with scikit-learn==1.8.0 and skops==0.13.0, which adds to the files.
"""

import json
import zipfile
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import sklearn
import skops.io
import xgboost
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
rows = pd.DataFrame({"age": rng.normal(size=600).round(3), "room": rng.choice(list("abcde"), 600)})
rows["dose"] = rng.normal(size=600).round(3)
number = rows.age * (rows.room > "b") + np.sin(2 * rows.dose) + (rows.room == "a") + rng.normal(0, 0.3, 600) + 1
flag, three = (number > 1.5).astype(int), np.digitize(number, [0.6, 1.8])
rows.loc[::7, "age"] = np.nan
typed, full = rows.astype({"room": "category"}), rows[["dose"]].assign(age=rows.age.fillna(0))
margins = {}
earlier = json.loads((HERE / "margins.json").read_text()) if (HERE / "margins.json").exists() else {}

for name, model, labels in (
    []
    if earlier
    else [
        ("regression.json", xgboost.XGBRegressor(early_stopping_rounds=2, learning_rate=0.9, n_estimators=12), number),
        ("binary.ubj", xgboost.XGBClassifier(n_estimators=4, booster="dart", rate_drop=0.5, base_score=0.3), flag),
        ("multiclass.ubj", xgboost.XGBClassifier(n_estimators=2), three),
    ]
):
    model.set_params(max_depth=3, tree_method="hist", enable_categorical=True)
    model.fit(typed[:500], labels[:500], eval_set=[(typed[500:], labels[500:])], verbose=False)
    model.save_model(HERE / (name := f"xgboost-{xgboost.__version__}-{name}"))
    margins[name] = model.predict(typed, output_margin=True)

for objective, labels in [] if earlier else [("regression", number), ("binary", flag)]:
    booster = lightgbm.train(
        {"objective": objective, "num_leaves": 6, "verbose": -1}, lightgbm.Dataset(typed, labels), 4
    )
    booster.save_model(str(HERE / (name := f"lightgbm-{lightgbm.__version__}-{objective}.txt")))
    margins[name] = booster.predict(typed, raw_score=True)

if not earlier:
    model = catboost.CatBoostClassifier(4, depth=3, max_ctr_complexity=1, verbose=0, allow_writing_files=False)
    model.fit(rows, flag, cat_features=["room"])
    model.save_model(str(HERE / (name := f"catboost-{catboost.__version__}.cbm")))
    margins[name] = model.predict(rows, prediction_type="RawFormulaVal")

columns = compose.make_column_transformer(
    (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["room"]), (impute.SimpleImputer(), ["age", "dose"])
)
for name, model, frame, labels in [
    (
        "histogram",
        ensemble.HistGradientBoostingRegressor(max_iter=3, max_depth=3, categorical_features=["room"]),
        typed,
        number,
    ),
    ("forest", ensemble.RandomForestClassifier(2, max_depth=4, random_state=0), rows[["age", "dose"]], flag),
    ("boosting", ensemble.GradientBoostingRegressor(n_estimators=2, random_state=0), full, number),
    ("linear", linear_model.LogisticRegression(), full, three),
    ("pipeline", pipeline.make_pipeline(columns, linear_model.Ridge()), rows, number),
]:
    model.fit(frame, labels)
    name = f"scikit-learn-{sklearn.__version__}-{name}.skops"
    skops.io.dump(model, HERE / name, compression=zipfile.ZIP_DEFLATED)
    margin = getattr(model, "decision_function", model.predict)(frame)
    margins[name] = model.predict_proba(frame)[:, 1] if "forest" in name else margin

rows[:30].to_csv(HERE / "rows.csv", index=False)
(HERE / "margins.json").write_text(
    json.dumps(earlier | {name: margin[:30].tolist() for name, margin in margins.items()})
)
