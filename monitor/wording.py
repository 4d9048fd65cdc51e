"""Lists, shares, numbers and dates as people read them."""

import math
from collections.abc import Sequence
from datetime import date

_NAMED = 3
_MAX_LENGTH = 60  # of one name or value
# Not strftime, whose months follow the locale.
_MONTHS = "January February March April May June July August September October November December"


def printable(text: str, width: int | None = None) -> str:
    """Users' text on one line, with control characters spelled out, cut in the middle to `width`."""
    line = text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    if width is None or len(line) <= width:
        return line
    # Long names tend to differ at their ends.
    tail = width // 3
    return f"{line[: width - tail - 1]}…{line[-tail:]}"


def listed(words: Sequence[str], joint: str = "and") -> str:
    """Up to four names in a row; of more, three and a count."""
    short = [printable(word, _MAX_LENGTH) for word in words]
    if len(short) > _NAMED + 1:
        short = [*short[:_NAMED], f"{len(short) - _NAMED} more"]
    return f"{', '.join(short[:-1])} {joint} {short[-1]}" if len(short) > 1 else "".join(short)


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, but never an exponent for an everyday size."""
    sign = "+" if signed and value else ""
    digits = ",.0f" if 999.5 <= abs(value) < 1e11 else ".3g"
    return format(value + 0.0, sign + digits).replace("-", "−")


def rough(value: float) -> str:
    """For a mean of noisy rows, whose third digit is luck."""
    return number(float(f"{value:.2g}"))


def to_scale(value: float, scale: float, signed: bool = False) -> str:
    """With no digit beyond the first of `scale`, such as the half width of an interval."""
    if not (0 < scale < math.inf and 1e-6 < max(abs(value), scale) < 1e11):
        return number(value, signed)
    places = min(-math.floor(math.log10(scale)), 8)
    shown = round(value, places) + 0.0
    return format(shown, f"{'+' if signed and shown else ''},.{max(places, 0)}f").replace("-", "−")


def apart(first: float, second: float, shares: bool = False) -> tuple[str, str]:
    """Two means that are compared, with a further digit only where they would look alike without it."""
    if shares:
        plain = percent(first), percent(second)
        return plain if plain[0] != plain[1] else (f"{first:.1%}", f"{second:.1%}")
    larger = max(abs(first), abs(second))
    if abs(first - second) > 0.1 * larger:
        return rough(first), rough(second)
    return to_scale(first, larger / 100), to_scale(second, larger / 100)


def percent(share: float, signed: bool = False) -> str:
    """A whole percentage, with one decimal below 1%, and two significant digits from 1,000% on."""
    digits, share = 1 if 0 < abs(share) < 0.0095 else 0, float(f"{share:.2g}") if abs(share) >= 10 else share
    return f"{share:{'+' if signed else ''},.{digits}%}".replace("-", "−")


def day_words(day: date) -> str:
    """A date such as 4 May 2022."""
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"


def days_words(first: date, last: date) -> str:
    """A range such as 4 to 17 May 2022, which names nothing twice."""
    if first == last:
        return day_words(first)
    shared = 0 if first.year != last.year else 1 if first.month != last.month else 2
    return f"{' '.join(day_words(first).split()[: 3 - shared])} to {day_words(last)}"


WITHOUT_LABELS = (
    "The model has no labels, so only its inputs and its serving are watched, and every harm is an estimate. Its real "
    "errors, a change in what the inputs mean, a worse version, and a break that only labels would show cannot be seen."
)
