"""Holds a sample of the newest rows against the model and its reference."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np

from monitor.baseline.logged_predictions import mismatches
from monitor.checks.finding import Finding
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows

SAMPLE_ROWS = 5000
EXPLAINED_ROWS = 8
NAMES_SHOWN = 5


def row_findings(scorer: Scorer, first: date, last: date) -> Iterator[Finding]:
    rows = scorer.sample(first, last, SAMPLE_ROWS)
    rows = rows.take(scorer.served(rows))
    if not len(rows):
        yield Finding("ok", "predictions", f"It scored no rows from {first} to {last}, so none were compared.")
        return
    few = rows.take(np.arange(min(EXPLAINED_ROWS, len(rows))))
    scorer.explainer.attribute(few.features, few.log["label"])
    yield _predictions(scorer, rows)
    yield from _columns(scorer, rows)
    yield _labels(scorer, last)


def _predictions(scorer: Scorer, rows: Rows) -> Finding:
    baseline, logged = scorer.baseline, rows.log["prediction"].to_numpy()
    own = scorer.explainer.score(rows.features, rows.log["label"]).prediction
    count = int(np.isfinite(logged).sum())
    if not count:
        fix = "fill that column" if scorer.settings.columns.prediction else "name it in columns.prediction"
        message = f"No prediction is logged, so nothing shows that this model is the one that served; log it and {fix}."
        return Finding("warning", "predictions", message)
    differing = mismatches(logged, own, baseline.prediction_spread, baseline.calibration.classifies)
    if not differing.any():
        return Finding("ok", "predictions", f"Those logged for {count:,} recent rows are the model's own.")
    row = int(differing.argmax())
    return Finding(
        "error" if differing.sum() > count / 2 else "warning",
        "predictions",
        f"The logged predictions of {differing.sum():,} of {count:,} recent rows differ from the model's own (row "
        f"{rows.log['id'][row]}: logged {logged[row]:.6g}, the model gives {own[row].max():.6g}); if another model "
        "serves now, list it under `versions`, and otherwise log the features as the model got them.",
    )


def _columns(scorer: Scorer, rows: Rows) -> Iterator[Finding]:
    reference = scorer.baseline.sample.features
    if empty := [name for name, values in reference.items() if values.isna().all()]:
        message = f"The reference has no value at all for {_listed(empty)}; check that the right columns are logged."
        yield Finding("warning", "columns", message)
    if gone := [name for name, values in rows.features.items() if values.isna().all() and name not in empty]:
        yield Finding("warning", "columns", f"Recent rows have no value for {_listed(gone)}; mend the feed.")
    # Codes where the model knows names, or the other way round, make every row look like a new category.
    for column in (each for each in scorer.baseline.inputs if each.categories):
        values = rows.features[column.name].dropna()
        strange = values[~values.isin(column.categories)]
        if len(strange) > len(values) / 2:
            yield Finding(
                "warning",
                "columns",
                f"{len(strange) / len(values):.0%} of the values of {column.name!r} are unknown to the model (logged: "
                f"{_listed(list(strange.unique()))}; trained on: {_listed(list(column.categories))}); "
                "log them as they were spelled in training.",
            )


def _labels(scorer: Scorer, newest: date) -> Finding:
    wait = scorer.settings.labels_final_after_days
    last = newest - timedelta(days=wait)
    labels = scorer.sample(last - timedelta(days=6), last, SAMPLE_ROWS).log["label"]
    if labels.empty:
        return Finding("ok", "labels", f"There are no rows in the week to {last}, the newest whose labels are due.")
    share = float(labels.notna().mean())
    told = f"In the week to {last}, {share:.0%} of rows have a label"
    if share >= 0.5:
        return Finding("ok", "labels", f"{told}.")
    return Finding("warning", "labels", f"{told}; load the rest, or if they come later, raise labels_final_after_days.")


def _listed(names: list[object]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more
