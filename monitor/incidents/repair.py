"""A change to the inputs that would undo a fault."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Repair:
    """What to do to which columns."""

    action: Literal["swap_values", "swap_columns", "rename", "recode", "rescale", "remap", "impute"]
    columns: tuple[str, ...]  # for `swap_columns`, each holds what belongs in the next, and the last in the first
    values: tuple[str, ...] = ()  # to swap; or each logged code, followed by its true one; or those to impute
    factor: float = 1.0  # the fault made factor × value + offset of the true value
    offset: float = 0.0
    partial: bool = False  # only some rows need it, and no condition on the columns tells which
    points: tuple[tuple[float, float, float], ...] = ()  # to remap: logged values, and the range of their true ones

    # To impute. Without `values`, `missing` or `sound`, any value may be a wrong one.
    missing: bool = False
    sound: tuple[float, ...] = ()  # the range within which values are left alone
    sources: tuple[str, ...] = ()  # the cells that the true values lay in, by their first values; empty for all
    share: float = 1.0  # of those cells' rows that were struck
    noise: float = 0.0  # the standard deviation of what was added to the true value

    @property
    def guesses(self) -> bool:
        """Whether it may have to guess a true value, so that one row has several repaired forms."""
        return self.action in ("impute", "remap")

    @property
    def read(self) -> tuple[str, ...]:
        """The column, or the block of flags, whose past the repair goes by."""
        return self.columns[:1] if self.action == "swap_columns" else self.columns

    @property
    def recoding(self) -> dict[str, str]:
        """The right value for each wrong one."""
        if self.action == "swap_values":
            return dict(zip(self.values, self.values[::-1], strict=True))
        return dict(zip(self.values[::2], self.values[1::2], strict=True))
