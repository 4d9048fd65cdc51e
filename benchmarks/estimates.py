"""Estimates without labels beside NannyML's CBPE and DLE, on the data sets that NannyML ships.

    python -m benchmarks.estimates PYTHON_WITH_NANNYML [CASE ...]

Each figure is the mean absolute error of a metric's estimates over the chunks after the reference. With labels "never",
only the reference has any. With labels "late", each chunk's arrive before the next, and NannyML is fitted anew on all.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from monitor.config.settings import ModelSettings
from monitor.performance.loss_model import LossModel
from monitor.performance.meter import add_up, quantities, row_cells, row_totals
from monitor.performance.periods import PerformanceDay, PerformanceHistory
from monitor.stats.feature_slices import choose_slices
from monitor.stats.slice_index import Slicing

RIVAL = Path(__file__).with_name("estimates_nannyml.py")
OF_CLASSIFIERS = ["roc_auc", "accuracy", "precision", "recall", "f1"]
MONDAY = pd.Timestamp("2018-01-01")


@dataclass
class EstimateCase:
    """`rows` has label, decision, predictions p0…, day, and chunk, which is -1 in the reference."""

    task: str
    rows: pd.DataFrame
    every: str
    features: tuple[str, ...] = ()

    @property
    def metrics(self):
        return ["mae", "rmse"] if self.task == "regression" else OF_CLASSIFIERS

    @property
    def predictions(self):
        return self.rows.filter(regex=r"^p\d$").to_numpy()


def joined(data, *names):
    read = pd.read_csv if names[0].endswith("csv") else pd.read_parquet
    reference, later, labels = (read(data / name) for name in names)
    return reference, later.merge(labels, on="id")


def by_month(reference, later):
    rows = pd.concat([reference, later], ignore_index=True)
    day = pd.to_datetime(rows["timestamp"]).dt.normalize()
    month = day.dt.year * 12 + day.dt.month
    return rows.assign(day=day, chunk=(month - month[len(reference)]).clip(lower=-1))


def by_size(reference, later, size):
    """Chunks of the size that NannyML's own examples use. Each stands for a week of seven equal days."""
    rows = pd.concat([reference, later.head(len(later) // size * size)], ignore_index=True)
    place = np.arange(len(rows)) - len(reference)
    return rows.assign(day=MONDAY + pd.to_timedelta(place * 7 // size, "D"), chunk=np.maximum(place // size, -1))


def binary(rows, label, chance, every):
    rows = rows.assign(label=rows[label].astype(int), p0=rows[chance], decision=(rows[chance] > 0.5).astype(int))
    return EstimateCase("binary", rows[["label", "p0", "decision", "day", "chunk"]], every)


def regression(rows, label, features, every, trained_on=0):
    """With `trained_on`, a LightGBM model is trained on that many first rows, which are then left out."""
    rows = rows.astype(dict.fromkeys(rows[features].select_dtypes(exclude="number"), "str"))
    rows = rows.astype(dict.fromkeys(rows[features].select_dtypes(exclude="number"), "category"))
    if trained_on:
        import lightgbm

        past, rows = rows.head(trained_on), rows.iloc[trained_on:].reset_index(drop=True)
        options = {"objective": "regression", "num_threads": 1, "verbose": -1, "seed": 0}
        rows["y_pred"] = lightgbm.train(options, lightgbm.Dataset(past[features], past[label])).predict(rows[features])
    rows = rows.assign(label=rows[label], p0=rows["y_pred"])
    return EstimateCase("regression", rows[["label", "p0", "day", "chunk", *features]], every, tuple(features))


def cases(data):
    """The first four are real data. NannyML ships no real regression, so two are made from its real tables."""
    parts = ("reference", "analysis", "analysis_gt")
    housing = by_month(*joined(data, *(f"california_housing_{part}.csv" for part in parts)))
    yield "housing", binary(housing, "clf_target", "y_pred_proba", "month")
    census = by_size(*joined(data, *(f"employment_MA_{p}.pq" for p in (*parts[:2], "analysis_target"))), 5000)
    yield "census", binary(census, "employed", "predicted_probability", "week")
    features = ["HouseAge", "AveRooms", "AveBedrms", "Population", "AveOccup", "Latitude", "Longitude"]
    yield "housing income", regression(housing, "MedInc", features, "month", trained_on=2208)
    features = ["SCHL", "MAR", "RELP", "DIS", "ESP", "CIT", "MIG", "MIL", "ANC", "DEAR", "DEYE", "DREM", "SEX", "RAC1P"]
    yield "census age", regression(census[census["chunk"] < 14], "AGEP", features, "week", trained_on=35_000)

    loans = joined(data, *(f"synthetic_car_loan_{part}.csv" for part in (*parts[:2], "analysis_target")))
    yield "car loans (synthetic)", binary(by_size(*loans, 5000), "repaid", "y_pred_proba", "week")
    cards = by_size(*joined(data, *(f"mc_{part}.csv" for part in parts)), 6000)
    chances = cards.filter(like="y_pred_proba_")
    classes = [name.removeprefix("y_pred_proba_") for name in chances]
    cards = cards[["day", "chunk"]].assign(
        label=cards["y_true"].map(classes.index),
        decision=chances.to_numpy().argmax(axis=1),
        **{f"p{k}": chances[name] for k, name in enumerate(chances)},
    )
    yield "credit cards (synthetic)", EstimateCase("multiclass", cards, "week")
    prices = joined(data, *(f"regression_synthetic_{part}.csv" for part in (*parts[:2], "analysis_targets")))
    features = ["car_age", "km_driven", "price_new", "accident_count", "door_count", "fuel", "transmission"]
    yield "car prices (synthetic)", regression(by_size(*prices, 6000), "y_true", features, "week")


def ours(case, labelled):
    """The entries for the chunks, from the logged predictions and the labels of the `labelled` rows."""
    rows, prediction, weights = case.rows, case.predictions, np.ones(len(case.rows))
    labels, reference = rows["label"].to_numpy(), (rows["chunk"] < 0).to_numpy()
    targets = np.eye(prediction.shape[1])[labels] if case.task == "multiclass" else labels[:, None].astype(float)
    targets[~labelled] = np.nan
    loss, forecast, cells = ((prediction - targets) ** 2).sum(axis=1), None, None
    if case.task == "regression":
        sample = rows[reference].sample(min(reference.sum(), 30_000), random_state=0).index  # as a baseline's
        slicing = Slicing([choose_slices(name, rows.loc[sample, [name]]) for name in case.features])
        codes, errors = slicing.codes(rows), quantities(prediction, targets, loss).T
        model = LossModel.fit(codes[sample], len(slicing), prediction[sample, 0], errors[sample], weights[sample])
        forecast = np.where(reference[:, None], np.nan, model.predict(codes, prediction[:, 0]))
    else:
        cells = row_cells(prediction, targets, weights, 0.5)
    columns = row_totals(prediction, targets, loss, weights, forecast)
    by_day = add_up(rows["day"].to_numpy().astype("datetime64[D]"), {}, columns, cells, "squared_error")
    days = [PerformanceDay(day, sums.rows, sums.labelled, True, sums) for day, sums in by_day.items()]
    settings = ModelSettings.model_construct(task=case.task)
    return PerformanceHistory(days, settings, case.every, since=rows["day"][~reference].min().date()).by()


def theirs(case, python):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.rows.drop(columns="day").to_parquet(folder / "rows.parquet")
        told = {"task": case.task, "metrics": case.metrics, "features": case.features}
        (folder / "case.json").write_text(json.dumps(told | {"outputs": case.predictions.shape[1]}))
        subprocess.run([python, RIVAL, folder], check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "nannyml.json").read_text())


def errors(case, rival):
    """For each arrival of labels and each metric, our mean absolute error and NannyML's."""
    reference = (case.rows["chunk"] < 0).to_numpy()
    found = {"never": ours(case, reference), "late": ours(case, np.ones_like(reference))}
    for labels, entries in found.items():
        for name in case.metrics:
            truth = np.array([entry.metrics[name] for entry in found["late"]], dtype=float)
            estimates = np.array([[entry.estimated[name] for entry in entries], rival[labels][name]], dtype=float)
            gaps = np.abs(estimates - truth)
            yield labels, name, *gaps[:, np.isfinite(gaps).all(axis=0)].mean(axis=1)


def main(python, *chosen):
    data = Path(subprocess.check_output([python, RIVAL], text=True).strip())
    print("| data | labels | metric | ours | NannyML | ratio |\n|---|---|---|---|---|---|")
    for name, case in cases(data):
        if not chosen or name in chosen:
            for labels, metric, own, rival in errors(case, theirs(case, python)):
                print(f"| {name} | {labels} | {metric} | {own:.4g} | {rival:.4g} | {own / rival:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
