"""What every method returns: a base, and each feature's credit for the way from there to the output."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from rich.console import Group, RenderableType

from monitor.explain.terminal import Printable, credit_table, line
from monitor.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_FEATURES = 12
SERVING = "(serving)"  # beside the features: what the logged prediction loses beyond the model's own


@dataclass(frozen=True, kw_only=True)
class Credit(Printable):
    """An additive explanation: `base` plus all `values` is `output`, the model's prediction or loss."""

    method: str
    of: str  # what the output is, such as "log loss" or "log-odds"
    base: float
    output: float
    values: dict[str, float]
    standard_errors: dict[str, float] | None = None  # None where nothing was sampled
    caveat: str = ""
    _captions: dict[str, str] = field(default_factory=dict, repr=False)  # such as "age = 61"

    def to_dict(self) -> dict[str, Any]:
        fields = {"of": self.of, "base": self.base, "output": self.output, "values": self.values}
        fields |= {"caveat": self.caveat} if self.caveat else {}
        return fields | ({"standard_errors": self.standard_errors} if self.standard_errors else {})

    def as_served(self, loss: float) -> Self:
        """The same credits of a loss, with one more that leads to the loss of the logged prediction."""
        errors = self.standard_errors and self.standard_errors | {SERVING: 0.0}
        caveat = f"{self.caveat} {SERVING} is what the logged prediction loses beyond the model's own.".lstrip()
        values = self.values | {SERVING: loss - self.output}
        return replace(self, output=loss, values=values, standard_errors=errors, caveat=caveat)

    def plot(self) -> "Figure":
        from monitor.explain.plots.waterfall import waterfall

        return waterfall(self.base, self._steps(), unit=self.of, title=self._title())

    def __rich__(self) -> RenderableType:
        errors = [self.standard_errors[name] for name in self._largest()] if self.standard_errors else []
        return Group(
            line(self._title(), "bold"),
            credit_table("feature", self._steps(), errors),
            *map(line, filter(None, [self.caveat])),
        )

    def _title(self) -> str:
        return f"{self.method}: the {self.of} is {number(self.output)}, from a base of {number(self.base)}"

    def _largest(self) -> list[str]:
        return largest(self.values, SHOWN_FEATURES)

    def _steps(self) -> list[tuple[str, float]]:
        return steps(self.values, SHOWN_FEATURES, self._captions)


def largest(values: dict[str, float], count: int) -> list[str]:
    """The names of the largest values by size, without those that are zero but for rounding."""
    ranked = sorted(values, key=lambda name: -abs(values[name]))[:count]
    return [name for name in ranked if abs(values[name]) > 1e-9 * abs(values[ranked[0]])]


def steps(
    values: dict[str, float], count: int, captions: dict[str, str] | None = None, always: Sequence[str] = ()
) -> list[tuple[str, float]]:
    """The largest values, and those of `always`, under their captions; then all others as one."""
    shown = list(dict.fromkeys([*largest(values, count), *always]))
    rest = [value for name, value in values.items() if name not in shown]
    named = [((captions or {}).get(name, name), values[name]) for name in shown]
    if len(shown) < count or not any(rest):
        return named
    return [*named, (f"{len(rest):,} other feature{'s' * (len(rest) > 1)}", sum(rest))]
