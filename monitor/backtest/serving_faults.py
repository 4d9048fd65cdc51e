"""The ways in which a service comes to serve something else than the model's prediction for the logged row."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.arrays import Floats
from monitor.backtest.fault import Fault, a_share
from monitor.backtest.predicting import logged_anew
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows

_FALLING_BACK = 0.3


def serving_faults(scorer: Scorer) -> Iterator[Fault]:
    """None if the reference logged no predictions, as nothing could show them; or on a surrogate."""
    if (logged := scorer.baseline.sample.log["prediction"].dropna()).empty or scorer.deployment.surrogates:
        return
    usual = float(logged.quantile(0.5, interpolation="lower"))
    change = f"{_FALLING_BACK:.0%} of predictions are {usual:.4g}"
    yield Fault("fallback", change, strikes=a_share(_FALLING_BACK), serve=lambda rows: np.full(len(rows), usual))
    yield Fault("no_prediction", "no prediction is served", serve=lambda rows: np.full(len(rows), np.nan))


def skews(scorer: Scorer, of_feature: Sequence[Fault]) -> Iterator[Fault]:
    """The service reads a feature in other units, or else stuck, and logs its true value."""
    by_kind = {each.kind: each for each in of_feature}
    misread = by_kind.get("units") or by_kind.get("stuck")
    if misread is None or scorer.baseline.sample.log["prediction"].isna().all() or scorer.deployment.surrogates:
        return

    def serve(rows: Rows) -> Floats:
        return logged_anew(scorer, misread.apply(rows, np.ones(len(rows))))

    yield Fault("skew", f"{misread.change} in the service, but not in the log", misread.columns, serve=serve)
