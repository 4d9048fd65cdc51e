"""Whether to retrain: what each remedy would have gained on the newest rows, and the one advice that follows."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from monitor.wording import day_words, listed, percent

Advice = Literal["nothing", "recalibrate", "retrain", "roll back", "mend the data"]


@dataclass(frozen=True)
class Outlook:
    """Each gain is a share of the loss of the days from `first` to `last`, and was fitted on the days before them."""

    advice: Advice
    first: int = 0
    last: int = 0
    recalibration: float | None = None  # None where too few days have labels
    refit: float | None = None
    rollback: float | None = None  # on the rows of the version that serves now
    earlier_version: str = ""  # to roll back to

    @property
    def advice_words(self) -> str:
        words = {"nothing": "do nothing", "roll back": f"roll back to version {listed([self.earlier_version])}"}
        return words.get(self.advice, self.advice)

    def __str__(self) -> str:
        """Begins in lower case, and ends in the advice."""
        ending = f"advice: {self.advice_words}"
        if self.refit is None or self.recalibration is None:
            return f"too few days have labels to try a refit on; {ending}"
        gains = f"a refit on earlier rows would have removed {_share(self.refit)} of the loss, a recalibration "
        gains += _share(self.recalibration)
        if self.advice == "roll back" and self.rollback is not None:
            gains += f", the version before {_share(self.rollback)}"
        first, last = (day_words(date.fromordinal(day)) for day in (self.first, self.last))
        return f"from {first} to {last} {gains}; {ending}"


def _share(gain: float) -> str:
    return percent(gain) if gain >= 0.01 else "none"
