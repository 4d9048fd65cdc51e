"""Names, values and numbers as people read them."""

from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: str, width: int | None = None) -> str:
    """Users' text on one line, with control characters spelled out, cut in the middle to `width`."""
    line = text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    if width is None or len(line) <= width:
        return line
    # Long names tend to differ at their ends.
    tail = width // 3
    return f"{line[: width - tail - 1]}…{line[-tail:]}"


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, but never an exponent for an everyday size."""
    sign = "+" if signed and value else ""
    digits = ",.0f" if 999.5 <= abs(value) < 1e11 else ".3g"
    return format(value + 0.0, sign + digits).replace("-", "−")


def percent(share: float, signed: bool = False) -> str:
    digits = 1 if 0 < abs(share) < 0.0095 else 0
    return f"{share:{'+' if signed else ''},.{digits}%}".replace("-", "−")


def cell(value: Any) -> str:
    if value is None or value != value:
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


def value_words(label: str) -> str:
    """A bare 0 or 1 beside a chart would be read as a figure."""
    return f"= {label}" if label.removeprefix("-").replace(".", "", 1).isdecimal() else label
