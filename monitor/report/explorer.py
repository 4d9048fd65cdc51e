"""Every feature's and segment's daily series, packed for the page's script."""

import base64
import zlib
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.report.history import DailyHistory
from monitor.wording import printable

BY_VALUE_NUMBERS = 1_200_000  # about 2 MB in the page
HEAT_ROWS = 12


def explorer_data(history: DailyHistory) -> dict[str, Any]:
    """Each feature has its SHAP loss. The most telling ones, as many as fit, also have their series by value."""
    columns, room = [], BY_VALUE_NUMBERS
    for name in history.most_telling:
        explained = name in history.shap_loss
        whole = history.shap_loss[name].to_numpy() if explained else np.full(len(history.days), np.nan)
        values, series = [], [whole[None]]
        if room > 0:
            split = history.by_value(name)
            values = [printable(value) for value in split.rows.columns]
            series += [split.rows.to_numpy().T, split.loss.to_numpy().T, split.shap_loss.to_numpy().T]
            room -= 3 * split.rows.size
        columns.append(
            {"name": printable(name), "explained": explained, "values": values, "series": packed(np.vstack(series))}
        )
    loud = [name for name in history.most_telling if name in history.shap_loss][:HEAT_ROWS]
    return {
        "days": [day.isoformat() for day in history.days.index],
        "totals": packed(history.days[["rows", "labelled", "loss", "capped_loss"]].to_numpy().T),
        "columns": columns,
        "heat": {"names": list(map(printable, loud)), "series": packed(history.deviations[loud].to_numpy().T)},
    }


def packed(series: Floats) -> str:
    """Single precision, deflated, in base64. Fractions keep four digits; like bytes lie together, to shrink more."""
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(series, dtype="<f4").ravel()
    bits = numbers.view("<u4")
    short = np.where(np.isfinite(numbers) & (numbers != np.round(numbers)), (bits + 0x80) & 0xFFFFFF00, bits)
    planes = short.astype("<u4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()
