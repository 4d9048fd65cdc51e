"""The ways in which labels break on their way to the monitor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from monitor.backtest.fault import Fault, a_share, as_labels
from monitor.backtest.predicting import predictions_of
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows

_UNIT_FACTOR = 10
_DEFAULTED = 0.3


def label_faults(scorer: Scorer) -> Iterator[Fault]:
    labels, classes = scorer.baseline.sample.log["label"].dropna(), scorer.explainer.classes
    if classes:
        default = str(labels.mode().iloc[0])
    else:
        default = f"{0 if scorer.explainer.loss.accepts(np.zeros(1))[0] else labels.astype(float).min():g}"
        yield Fault(
            "label_units",
            f"labels times {_UNIT_FACTOR}",
            relabel=lambda rows: as_labels(rows.log["label"].astype(float) * _UNIT_FACTOR),
        )
    yield Fault(
        "label_default",
        f"{_DEFAULTED:.0%} of labels become {default}",
        strikes=a_share(_DEFAULTED),
        relabel=lambda rows: pd.Series(default, rows.log.index, dtype=object),
    )
    yield Fault("label_join", "other rows' labels", relabel=_of_other_rows)
    yield Fault("label_copy", "labels copied from the predictions", relabel=lambda rows: _predicted(scorer, rows))


def _of_other_rows(rows: Rows) -> pd.Series:
    """Each labelled row gets the label of the next on its day. The rows come in a random order."""
    known = rows.log.dropna(subset="label")
    moved = known["label"].astype(object).groupby(known["day"]).transform(lambda own: np.roll(own, -1))
    return moved.reindex(rows.log.index).astype(object)


def _predicted(scorer: Scorer, rows: Rows) -> pd.Series:
    own, classes = predictions_of(scorer, rows), scorer.explainer.classes
    if not classes:
        return as_labels(own[:, 0])
    return pd.Series(np.array(classes, dtype=object)[scorer.served_predictions.decided(own)], dtype=object)
