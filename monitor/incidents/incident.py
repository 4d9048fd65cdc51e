"""An incident as the detector keeps it. Days are ordinals; features, slices and series go by number."""

from dataclasses import dataclass, field
from typing import Literal

# Users see "exchanged", two whole columns of numbers that traded places, as a swap.
Kind = Literal[
    "swap", "exchanged", "stuck", "missing", "units", "new_category", "shift", "drift", "model_wide",
    "input_shift", "volume", "prediction_mismatch",
]  # fmt: skip

BREAKS: tuple[Kind, ...] = ("exchanged", "stuck", "missing", "units", "new_category")  # seen in the inputs themselves
SHIFTS: tuple[Kind, ...] = ("shift", "drift", "model_wide")  # seen only in the labels
SEEN_WITHOUT_LABELS: tuple[Kind, ...] = (*BREAKS, "input_shift", "volume", "prediction_mismatch")


@dataclass(frozen=True)
class Repair:
    """A change to the inputs that would undo a fault."""

    action: Literal["swap_values", "swap_columns", "rename", "rescale"]
    columns: tuple[str, ...]
    values: tuple[str, ...] = ()  # to swap; or each new name, followed by its old one
    factor: float = 1.0  # the fault made factor × value + offset of the true value
    offset: float = 0.0

    @property
    def old_names(self) -> dict[str, str]:
        """By new name; empty unless values were renamed."""
        return dict(zip(self.values[::2], self.values[1::2], strict=True)) if self.action == "rename" else {}


@dataclass
class Incident:
    """One cause."""

    kind: Kind
    features: list[int]  # at fault, most to blame first
    started: int
    noticed: int
    signature: list[tuple[int, float]]  # the series in which it shows, each with its deviation
    slices: list[int] = field(default_factory=list)  # its rows are those in any of these; none: all rows
    values: list[str] = field(default_factory=list)
    size: float = 0.0  # a share of rows, a factor or a shift of the residual, as its kind calls for
    paged: int | None = None
    recovered: int | None = None
    resolved: int | None = None
    relapsed: int | None = None  # the onset of its latest return
    added_loss: float | None = None
    echoes: list[int] = field(default_factory=list)
    repair: Repair | None = None
    repaired_share: float | None = None  # of the added loss
    example_ids: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return self.resolved is None

    @property
    def is_page(self) -> bool:
        return self.paged is not None

    @property
    def spell_started(self) -> int:
        return self.relapsed or self.started
