"""One line of what `monitor check` says."""

from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True)
class CheckResult:
    """One outcome of `check`. An `error` is a mistake in the input; a `failure` is anything else that stops a run."""

    level: Literal["ok", "warning", "error", "failure"]
    topic: str
    message: str

    def prefixed(self, words: str) -> Self:
        return replace(self, message=words + self.message)
