"""The shop's traffic with logged predictions, for a monitor that is not given the model."""

import numpy as np
import pandas as pd

from monitor import analyze
from tests.support.shop import FEATURES, START, day, own_predictions, traffic

REFERENCE_DAYS = 28
WITHOUT_MODEL = {"model": None, "features": FEATURES, "roles": {"prediction": "served"}}


def served(days=42, rows=120, kind="regression", **options):
    """With the column `number`, which counts the days."""
    frame = traffic(days, rows, **options)
    return frame.assign(served=own_predictions(kind, frame), number=np.arange(len(frame)) // rows)


def analyzed(frame, **keywords):
    given = {"features": FEATURES, "task": "regression", "prediction": "served", "label": "minutes"} | keywords
    reference = (START, day(REFERENCE_DAYS - 1))
    return analyze(given.pop("model", None), frame, timestamp="scored_at", reference=reference, progress=False, **given)


def pages(result):
    found = result.incidents[result.incidents.severity == "page"]
    return [(each.origin, each.kind, each.features, pd.isna(each.resolved_on)) for each in found.itertuples()]
