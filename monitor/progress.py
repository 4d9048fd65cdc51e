"""How long work reports on itself."""

import sys
from collections.abc import Iterable, Sequence, Sized
from typing import Protocol, TypeVar

Step = TypeVar("Step")
Lot = TypeVar("Lot", bound=Sized)


class Progress(Protocol):
    """Yields the steps, and may show how far it has come."""

    def __call__(self, steps: Sequence[Step], description: str) -> Iterable[Step]: ...


def silently(steps: Sequence[Step], description: str) -> Iterable[Step]:
    return steps


def shown(steps: Sequence[Step], description: str) -> Iterable[Step]:
    """On stderr: a bar on a terminal; elsewhere, as in a notebook, a line for each quarter of a long job."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(steps, description, console=Console(stderr=True), transient=True)
        return
    quarter = max(len(steps) // 4, 25)
    for done, step in enumerate(steps, start=1):
        yield step
        if done % quarter == 0:
            print(f"{description}: {done} of {len(steps)}", file=sys.stderr)


def in_lots(lots: Sequence[Lot], description: str, progress: Progress) -> Iterable[Lot]:
    """Yields the lots, and reports on the steps in them."""
    steps = [lot if place == 0 else None for lot in lots for place in range(len(lot))]
    return (lot for lot in progress(steps, description) if lot is not None)
