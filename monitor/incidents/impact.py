"""What an incident has cost, in rows, decisions and money."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from monitor.wording import number, printable, rough


@dataclass(frozen=True)
class Impact:
    """Of one day, or of all of an incident's. None means unknown."""

    rows: int | None = None  # that it struck
    flipped: int | None = None  # a classifier's decisions that differ from the repaired ones
    cost: float | None = None  # of the predictions that were served, less that of the repaired ones
    unit: str | None = None
    estimated: bool = False  # the cost rests in part on rows that have no label
    complete: bool = False  # no day's rows were gone before they were counted
    first_at: str | None = None  # the times of the first and the last struck row, in ISO 8601
    last_at: str | None = None

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        if not (counted := [each for each in parts if each.rows is not None]):
            return cls()
        struck = [each for each in counted if each.rows] or counted
        flipped, costs = [each.flipped for each in struck], [each.cost for each in struck]
        times = sorted((at for each in struck for at in (each.first_at, each.last_at) if at), key=_clock)
        return cls(
            sum(each.rows or 0 for each in struck),
            None if None in flipped else sum(filter(None, flipped)),
            None if None in costs else float(sum(filter(None, costs))),
            struck[-1].unit,
            any(each.estimated for each in struck),
            all(each.complete for each in parts),
            *(times[:1] + times[-1:]),
        )

    def sentence(self, origin: str) -> str:
        """Such as "1,020 predictions struck, 37 decisions flipped, at a cost of 12,400 EUR." Empty if none is known."""
        if not self.rows:
            return ""
        told = ["At least " * (not self.complete) + _counted(self.rows, "prediction") + " struck"]
        if origin == "label":
            return f"The labels of {'at least ' * (not self.complete)}{_counted(self.rows, 'row')} are in doubt."
        if self.flipped is not None:
            told.append(f"{_counted(self.flipped, 'decision')} flipped")
        if self.cost is not None:
            told.append(self.cost_words)
        return ", ".join(told) + "."

    @property
    def cost_words(self) -> str:
        assert self.cost is not None
        amount = f"{(rough if self.estimated else number)(abs(self.cost))} {printable(self.unit or '')}".strip()
        article = "an estimated" if self.estimated else "a"
        return f"at {article} cost of {amount}" if self.cost >= 0 else f"with {article} gain of {amount}"


def _clock(at: str) -> datetime:
    return datetime.fromisoformat(at).replace(tzinfo=None)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
