"""Labels as people log them, into the targets of a loss."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Floats
from monitor.attribution.losses.base import Loss
from monitor.errors import InputError
from monitor.models.inputs import category_text

FLAGS = {"true": "1", "t": "1", "false": "0", "f": "0"}  # as Python, Excel and Postgres write them


def read_targets(labels: Any, rows: int, loss: Loss, classes: tuple[str, ...] | None, outputs: int) -> Floats:
    """(rows, outputs), NaN where there is no label."""
    if labels is None:
        return np.full((rows, outputs), np.nan)
    column = _column(labels, rows)
    if classes is None:
        return _numbers(column, loss)[:, None]
    codes, distinct = pd.factorize(column)
    known = {FLAGS.get(name.lower(), name): k for k, name in enumerate(classes)}
    known |= {name: k for k, name in enumerate(classes)}
    shares = outputs == 1 and classes == ("0", "1")  # then a label may also be a share, such as 0.25
    found = []
    for text in (category_text(value) for value in distinct.tolist()):
        place = known.get(text, known.get(FLAGS.get(text.strip().lower(), category_text(text.strip()))))
        if place is None and not (shares and _is_share(text)):
            raise InputError(
                f"The label {text!r} is none of the model's classes ({', '.join(classes[:20])}); "
                "correct it, or list the labels under `classes` in the model's order."
            )
        found.append(float(text) if place is None else place)
    places: Floats = np.array([*found, np.nan])[codes][:, None]
    return places if outputs == 1 else np.where(np.isnan(places), np.nan, places == np.arange(outputs))


def _column(labels: Any, rows: int) -> pd.Series:
    if isinstance(labels, pd.Series) and len(labels) == rows:
        return labels
    if np.ndim(labels) == 2 and np.shape(labels)[1] == 1:
        labels = np.asarray(labels)[:, 0]
    if np.shape(labels) != (rows,):
        raise InputError(f"There are {rows} rows, but the labels have the shape {np.shape(labels)}; give one a row.")
    return pd.Series(labels)


def _is_share(text: str) -> bool:
    return bool(0 <= pd.to_numeric(text, errors="coerce") <= 1)


def _numbers(column: pd.Series, loss: Loss) -> Floats:
    values: Floats
    try:
        # Arrow reads text as numbers many times faster than pandas does.
        given = pa.array(column.array, from_pandas=True)
        values = given.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        present = given.is_valid().to_numpy(zero_copy_only=False)
    except (pa.ArrowException, OverflowError):  # the slower way says where
        values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        present = column.notna().to_numpy()
    wrong = present & ~loss.accepts(values)
    if wrong.any():
        label = column.iloc[[wrong.argmax()]].tolist()[0]
        raise InputError(f"The label {label!r} is not {loss.domain}, as the loss {loss.name} needs; correct it.")
    return values
