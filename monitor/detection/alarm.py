"""A series that has moved, told by name."""

from dataclasses import dataclass
from enum import IntEnum

from monitor.incidents.selection import Condition


class Signal(IntEnum):
    """What a series measures. Those up to MOVED exist for each column; those from RESIDUAL on need labels."""

    MISSING = 0  # the share of nulls
    FAR = 1  # of values that no tail of the past would reach, or that are no longer whole
    OUTSIDE = 2  # of values beyond the past's range
    UNSEEN = 3  # of values that the past lacks
    RECURRING = 4  # of values that the batch before had too
    SPIKE = 5  # the largest rise in one value's share
    RELATION = 6  # how badly the other columns and the weekday predict this one
    MOVED = 7  # its mean rank; other customers move that too, so only a far jump proves a break
    DAILY = 8  # no series: what a diagnosis gets that looks every day
    RESIDUAL = 10  # the mean residual of a run of slices, less that of the day's other rows
    EXCESS = 11  # a feature's excess SHAP loss: how far its SHAP values point away from the labels
    LEVEL = 12  # the mean residual of all rows

    @property
    def is_marginal(self) -> bool:
        """Whether it is read off one column's values alone."""
        return self < Signal.RELATION


@dataclass(frozen=True)
class Alarm:
    """A step or ramp from `onset`, a day's ordinal, up to today."""

    signal: Signal
    columns: tuple[str, ...]  # empty for a series of the whole model
    onset: int
    strength: float  # 1 at the limit
    effect: float = 0.0  # in the series' own unit
    gradual: bool = False
    rows: Condition | None = None  # the slices of a RESIDUAL series
    output: int = 0
    usual: float = 0.0  # of a series of shares
