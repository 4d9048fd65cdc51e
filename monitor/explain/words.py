"""A row's values and a loss's name as people read them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from monitor.wording import number


def cell(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else number(value)


def cells(row: Mapping[str, Any], columns: Sequence[str]) -> str:
    """A feature's value. A group of columns is told by those of them that are set."""
    if len(columns) == 1:
        return cell(row[columns[0]])
    shown = {column: cell(row[column]) for column in columns}
    named = [column if text == "1" else f"{column}: {text}" for column, text in shown.items() if text != "0"]
    return ", ".join(named) or "none"


def loss_words(loss_name: str) -> str:
    longer = {"poisson": "Poisson deviance", "gamma": "gamma deviance", "tweedie": "Tweedie deviance"}
    return (longer | {"quantile": "quantile loss"}).get(loss_name, loss_name.replace("_", " "))
