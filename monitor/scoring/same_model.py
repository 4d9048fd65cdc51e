"""Notices a model that has changed where its hash cannot see it, as in a file that a function loads."""

import numpy as np

from monitor.attribution.explainer import LossExplainer
from monitor.baseline.frozen import Baseline
from monitor.baseline.last_steps import tolerance
from monitor.errors import InputError
from monitor.traffic.rows import Rows

KEPT_ROWS = 16


def first_predictions(explainer: LossExplainer, sample: Rows) -> list[float]:
    """For a baseline to keep. Of a model that answers at random there are none."""
    first, again = (_predictions(explainer, sample) for _ in range(2))
    return first if first == again else []


def require_same_predictions(explainer: LossExplainer, version: str, baseline: Baseline) -> None:
    kept = np.array(baseline.first_predictions.get(version, ()))
    found = _predictions(explainer, baseline.sample) if len(kept) else kept
    if len(found) != len(kept) or (np.abs(found - kept) > tolerance(kept, baseline.prediction_spread)).any():
        raise InputError(
            f"Version {version!r} predicts other values than when its baseline was made, so a file or a module that "
            "it uses has changed; restore that and give the new model a version of its own, or change `reference`."
        )


def _predictions(explainer: LossExplainer, sample: Rows) -> list[float]:
    return list(explainer.score(sample.features.head(KEPT_ROWS)).prediction.ravel().tolist())
