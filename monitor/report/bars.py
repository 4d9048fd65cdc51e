"""Bar charts and waterfalls."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from monitor.report.exhibit import Bar, Bars
from monitor.wording import printable, to_scale

_LONGEST_NAME = 48


def from_zero(lines: Sequence[tuple[str, float, str, bool]]) -> Bars:
    """Each line is a name, a size, its words, and whether it is to stand out."""
    sizes = [0.0, *(size for _, size, _, _ in lines)]
    low, span = min(sizes), max(sizes) - min(sizes) or 1.0
    return Bars(
        [
            Bar(name, words, (min(size, 0) - low) / span, (max(size, 0) - low) / span, "up" if loud else "plain")
            for name, size, words, loud in lines
        ]
    )


def waterfall(start: float, steps: Sequence[tuple[str, float]], ends: tuple[str, str], title: str = "") -> Bars:
    """From a start to an end, one step a feature."""
    levels = list(accumulate((size for _, size in steps), initial=start))
    low, span = min(levels), max(levels) - min(levels) or 1.0
    places = [(level - low) / span for level in levels]
    scale = span / 30
    middle = [
        Bar(
            printable(name, _LONGEST_NAME),
            to_scale(size, scale, signed=True),
            min(at),
            max(at),
            "up" if size > 0 else "down",
        )
        for (name, size), at in zip(steps, pairwise(places), strict=True)
    ]
    first, last = (
        Bar(name, to_scale(levels[k], scale), places[k], places[k], "level")
        for name, k in zip(ends, (0, -1), strict=True)
    )
    return Bars([first, *middle, last], title)
