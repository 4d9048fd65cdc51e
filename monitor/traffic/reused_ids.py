"""Tells ids that start again, which would erase earlier rows, from corrections."""

import logging
from dataclasses import dataclass

from monitor.errors import InputError

MIN_REFUSED_ROWS = 10
MAX_SHARE = 0.1  # of a load, or of a stored day; fewer are taken for retries and corrections

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReusedIds:
    """The rows that a row with the same id, but another time and other values, takes the place of."""

    count: int = 0
    example: tuple[str, ...] | None = None  # the id, the earlier row's day and the later one's

    def __add__(self, other: "ReusedIds") -> "ReusedIds":
        return ReusedIds(self.count + other.count, self.example or other.example)

    def are_many_of(self, rows: int) -> bool:
        return self.count >= MIN_REFUSED_ROWS and self.count > MAX_SHARE * rows

    def refusal(self, column: str) -> InputError:
        return InputError(
            f"{self._sentence()}, which they would erase, so nothing was loaded. If {column!r} starts again in each "
            "file, make it unique or remove columns.id; if these rows correct the earlier ones, pass --replace."
        )

    def warn(self) -> None:
        if self.count:
            logger.warning("%s, and took their place.", self._sentence())

    def _sentence(self) -> str:
        row_id, earlier, later = self.example or ("", "", "")
        return (
            f"{self.count:,} of the rows had the id of an earlier row with another time and other values "
            f"(id {row_id!r}: on {earlier}, and on {later})"
        )
