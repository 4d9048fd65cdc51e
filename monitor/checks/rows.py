"""Holds a sample of the newest rows against the model and its reference."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np

from monitor.baseline.logged_predictions import MAX_DIFFERING, explain_difference
from monitor.checks.check_result import CheckResult
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows
from monitor.wording import WITHOUT_LABELS

SAMPLE_ROWS = 5000
EXPLAINED_ROWS = 8
NAMES_SHOWN = 5


def row_findings(scorer: Scorer, first: date, last: date) -> Iterator[CheckResult]:
    rows = scorer.sample(first, last, SAMPLE_ROWS)
    rows = rows.take(scorer.served(rows))
    if not len(rows):
        yield CheckResult("ok", "predictions", f"It scored no rows from {first} to {last}, so none were compared.")
        return
    few = rows.take(np.arange(min(EXPLAINED_ROWS, len(rows))))
    scorer.explainer.attribute(few.features, few.log["label"])
    yield _predictions(scorer, rows)
    yield from _columns(scorer, rows)
    yield _labels(scorer, last) if scorer.settings.columns.label else CheckResult("ok", "labels", WITHOUT_LABELS)


def _predictions(scorer: Scorer, rows: Rows) -> CheckResult:
    logged = scorer.logged(rows)
    own = scorer.score(rows).prediction
    count = int(np.isfinite(logged).sum())
    if not count:
        fix = "fill that column" if scorer.settings.columns.prediction else "name it in columns.prediction"
        message = f"No prediction is logged, so nothing shows that this model is the one that served; log it and {fix}."
        return CheckResult("warning", "predictions", message)
    differing = scorer.differing(logged, own)
    if scorer.deployment.surrogates:
        told = (
            f"Of {count:,} recent rows with a logged prediction, {differing.sum():,} look like a fault of the service."
        )
        return CheckResult("warning" if differing.any() else "ok", "predictions", told)
    if not differing.any():
        return CheckResult("ok", "predictions", f"Those logged for {count:,} recent rows are the model's own.")
    row = int(differing.argmax())
    return CheckResult(
        "error" if differing.sum() > MAX_DIFFERING * count else "warning",
        "predictions",
        f"The logged predictions of {differing.sum():,} of {count:,} recent rows differ from the model's own (row "
        f"{rows.log['id'][row]}: logged {logged[row]:.6g}, the model gives {own[row].max():.6g}). "
        + explain_difference(scorer.explainer, rows, logged, scorer.settings, scorer.traffic.other_numbers),
    )


def _columns(scorer: Scorer, rows: Rows) -> Iterator[CheckResult]:
    reference = scorer.baseline.sample.features
    if empty := [name for name, values in reference.items() if values.isna().all()]:
        message = f"The reference has no value at all for {_listed(empty)}; check that the right columns are logged."
        yield CheckResult("warning", "columns", message)
    if gone := [name for name, values in rows.features.items() if values.isna().all() and name not in empty]:
        yield CheckResult("warning", "columns", f"Recent rows have no value for {_listed(gone)}; mend the feed.")
    # Codes where the model knows names, or the other way round, make every row look like a new category.
    for column in (each for each in scorer.baseline.inputs if each.categories):
        values = rows.features[column.name].dropna()
        strange = values[~values.isin(column.categories)]
        if len(strange) > len(values) / 2:
            yield CheckResult(
                "warning",
                "columns",
                f"{len(strange) / len(values):.0%} of the values of {column.name!r} are unknown to the model (logged: "
                f"{_listed(list(strange.unique()))}; trained on: {_listed(list(column.categories))}); "
                "log them as they were spelled in training.",
            )


def _labels(scorer: Scorer, newest: date) -> CheckResult:
    wait = scorer.settings.labels_final_after_days
    last = newest - timedelta(days=wait)
    labels = scorer.sample(last - timedelta(days=6), last, SAMPLE_ROWS).log["label"]
    if labels.empty:
        return CheckResult("ok", "labels", f"There are no rows in the week to {last}, the newest whose labels are due.")
    share = float(labels.notna().mean())
    told = f"In the week to {last}, {share:.0%} of rows have a label"
    if share >= 0.5:
        return CheckResult("ok", "labels", f"{told}.")
    return CheckResult(
        "warning", "labels", f"{told}; load the rest, or if they come later, raise labels_final_after_days."
    )


def _listed(names: list[object]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more
