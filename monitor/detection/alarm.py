"""A series that has moved, told by name."""

from dataclasses import dataclass
from enum import IntEnum

from monitor.incidents.selection import Condition


class Signal(IntEnum):
    """What a series measures. Those up to RELATION exist for each column; those from RESIDUAL on need labels."""

    MISSING = 0  # the share of nulls
    REPEATED = 1  # the share of the day's commonest value
    NOVEL = 2  # the share of values that the reference lacks
    HIGH = 3  # the largest magnitudes
    LOW = 4  # the smallest, zero aside
    RISE = 5  # of the mean
    FALL = 6
    RELATION = 7  # how badly the other columns and the weekday predict this one
    RUN = 8  # for how many days a column has had one value
    VOLUME = 9
    RESIDUAL = 10  # the mean residual of a run of slices, less that of the day's other rows
    EXCESS = 11  # a feature's excess SHAP loss: how far its SHAP values point away from the labels
    LEVEL = 12  # the mean residual of all rows
    SLOPE = 13  # the excess of all features together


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
