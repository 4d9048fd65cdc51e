"""A fault that can be put into logged rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.incidents.origins import Origin
from monitor.stats.hash_sampling import uniform_hash
from monitor.traffic.rows import Rows

_BY_ORIGIN: dict[Origin, tuple[str, ...]] = {
    "input": (
        "swap", "missing", "stuck", "units", "new_category", "creep", "scrambled", "offset", "clipped", "rounded",
        "noise", "sentinel", "recoded", "failed_join", "tenth", "segment", "rollout", "one_day",
    ),
    "world": ("shift",),
    "serving": ("skew", "fallback", "no_prediction"),
    "label": ("label_units", "label_default", "label_join", "label_copy"),
}  # fmt: skip
ORIGINS = {kind: origin for origin, kinds in _BY_ORIGIN.items() for kind in kinds}
KINDS = tuple(ORIGINS)

Strikes = Callable[[Rows, Floats], Flags]


@dataclass(frozen=True)
class Fault:
    """What happens to the rows that it `strikes`. Its functions may take each row's progress (0 to 1) into it."""

    kind: str
    change: str
    columns: tuple[str, ...] = ()
    spoil: Callable[[pd.DataFrame, Floats], pd.DataFrame] = lambda own, _: own  # new values for `columns`
    strikes: Strikes = lambda rows, _: np.ones(len(rows), dtype=bool)
    relabel: Callable[[Rows], pd.Series] | None = None  # new labels for all rows
    serve: Callable[[Rows], Floats] | None = None  # new logged predictions for all rows
    days: int | None = None  # that it lasts, if not the whole trial

    @property
    def origin(self) -> Origin:
        return ORIGINS[self.kind]

    def apply(self, rows: Rows, progress: Floats) -> Rows:
        """The rows as they would have been logged, but for the predictions of spoiled inputs. Past 1 it is over."""
        features, log, struck = rows.features.copy(), rows.log, self.strikes(rows, progress) & (progress <= 1)
        for name, values in self.spoil(features[list(self.columns)], progress).items():
            kind = object if isinstance(features[name].dtype, pd.CategoricalDtype) else float
            mixed = values.astype(kind).where(struck, features[name].astype(kind))
            features[name] = mixed.astype("category" if kind is object else float)
        if self.relabel:
            labels = log["label"].astype(object)
            log = log.assign(label=self.relabel(rows).where(struck & labels.notna(), labels))
        if self.serve:
            log = log.assign(prediction=np.where(struck, self.serve(rows), log["prediction"]))
        return Rows(features, log)


def lots(rows: Rows) -> Floats:
    """A number in [0, 1) for each row. Not the leading digits of its hash, by which samples are drawn."""
    return uniform_hash(rows.log["id"]) * 1e6 % 1


def a_share(share: float) -> Strikes:
    return lambda rows, _: lots(rows) < share


def as_labels(numbers: Floats | pd.Series) -> pd.Series:
    return pd.Series(numbers).astype(str).astype(object)
