"""How long work reports on itself."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Step = TypeVar("Step")


class Progress(Protocol):
    """Yields the steps, and may show how far it has come."""

    def __call__(self, steps: Sequence[Step], description: str) -> Iterable[Step]: ...


def silently(steps: Sequence[Step], description: str) -> Iterable[Step]:
    return steps
