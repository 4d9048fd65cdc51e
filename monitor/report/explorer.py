"""Every feature's and segment's daily series, packed for the page's script."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from monitor.errors import InputError, MonitorError
from monitor.report import samples
from monitor.report.history import DailyHistory
from monitor.report.packing import packed
from monitor.wording import printable

BY_VALUE_NUMBERS = 600_000  # about 1 MB in the page
HEAT_ROWS = 12
RANGED_COLUMNS = 200
_RANGE = ("median", "min", "max")


def explorer_data(history: DailyHistory) -> dict[str, Any]:
    """Each feature has its SHAP loss. The most telling ones, as many as fit, also have their series by value."""
    columns, room, ranges = [], BY_VALUE_NUMBERS, _daily_ranges(history)
    for name in history.most_telling:
        explained = name in history.shap_loss
        whole = history.shap_loss[name].to_numpy() if explained else np.full(len(history.days), np.nan)
        values, series = [], [whole[None]]
        if room > 0:
            split = history.by_value(name)
            values = [printable(value) for value in split.rows.columns]
            series += [split.rows.to_numpy().T, split.loss.to_numpy().T, split.shap_loss.to_numpy().T]
            room -= 3 * split.rows.size
        column = {
            "name": printable(name),
            "explained": explained,
            "values": values,
            "series": packed(np.vstack(series)),
        }
        if name in history.ranged:
            column["range"] = packed(ranges[name].to_numpy().T) if name in ranges else None
        columns.append(column)
    loud = [name for name in history.most_telling if name in history.shap_loss][:HEAT_ROWS]
    return {
        "days": [day.isoformat() for day in history.days.index],
        "totals": packed(history.days[["rows", "labelled", "loss", "capped_loss"]].to_numpy().T),
        "columns": columns,
        "heat": {"names": list(map(printable, loud)), "series": packed(history.deviations[loud].to_numpy().T)},
    }


def _daily_ranges(history: DailyHistory) -> dict[str, pd.DataFrame]:
    """Each number's daily median, lowest and highest value. The stored sums lack these, so rows are read."""
    names = [name for name in history.most_telling if name in history.ranged][:RANGED_COLUMNS]
    columns, frames = {history.ranged[name] for name in names}, []
    days = _worth_reading(history) if names else []
    # Without the model file or the rows, the page still has the rows by value.
    with suppress(InputError, MonitorError):
        frames = [
            rows.features[[name for name in rows.features if name in columns]]
            .select_dtypes("number")
            .set_axis(rows.log["day"])
            for version, _ in history.served
            if (own := history.served_by(version, days))
            for rows in samples.batches(history, version, own)
        ]
    if not frames:
        return {}
    by_day, calendar = pd.concat(frames).groupby(level=0), pd.DatetimeIndex(history.days.index)
    found = {figure: by_day.agg(figure).reindex(calendar) for figure in _RANGE}
    known = [name for name in names if history.ranged[name] in found["median"]]
    return {name: pd.DataFrame({figure: found[figure][history.ranged[name]] for figure in _RANGE}) for name in known}


def _worth_reading(history: DailyHistory) -> Sequence[date]:
    """All days of a small history. Of a big one, the newest and those around each open page's onset, as many as fit."""
    days, rows = history.days.index, history.days["rows"]
    anchors = [days[-1], *(each.started_on for each in history.incidents if each.is_page and each.is_open)]
    nearest = sorted(days, key=lambda day: min(abs((day - anchor).days) for anchor in anchors))
    cells = rows.loc[nearest].cumsum() * len(history.newest_version.baseline.inputs)
    return sorted(cells.index[cells <= samples.READ_CELLS])
