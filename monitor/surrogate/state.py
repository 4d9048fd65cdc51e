"""What is known of a model from its logged predictions, and its stored form."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

from monitor.arrays import Floats
from monitor.errors import MonitorError, require_format
from monitor.surrogate.coding import Coding
from monitor.surrogate.fidelity import HeldOutDay

_FORMAT = 1
_STATE = "state"
BASE_PART, MEMORY_PART = "base", "memory"
_USUAL_DAYS = 7
_LEAST_ERROR = 0.002  # of the predictions' variance; a closer fit is no better for any purpose here


@dataclass
class Fit:
    """One version's surrogate: the base, and trees that correct it. Days are ordinals."""

    number: int
    correction: str | None  # the name of its part, which a version that agrees with its predecessor shares
    fitted_on: int
    wait: int = 1  # days, before it may be fitted again
    errors: list[float] = field(default_factory=list)  # squared, on its newest held-out days
    strayed: list[int] = field(default_factory=list)  # the days on which its service was at fault
    is_accepted: bool = False  # a person has called that fault the new normal, so its next day is learned


@dataclass
class State:
    """All but the arrays."""

    key: str  # changes with the settings that shape it
    coding: Coding
    through: int  # the last day that was followed
    variance: float  # of the reference's predictions
    base_error: float  # on its held-out days
    held_out: list[HeldOutDay]
    fits: dict[str, Fit]  # by version, oldest first
    starts: list[tuple[int, str]] = field(default_factory=list)  # without a version column: where each began
    corrections: int = 0
    accepted: int = 0  # the number of accepted faults of the service that it has taken in
    format: int = _FORMAT

    def usual_error(self, fit: Fit) -> float:
        return max(float(np.median(fit.errors[-_USUAL_DAYS:] or self.base_error)), _LEAST_ERROR * self.variance)


class Parts:
    """Named arrays and the state, read when they are needed. `changed` is what to store; None removes a part."""

    def __init__(self, load: Callable[[str], bytes | None] = lambda _: None) -> None:
        self._load = load
        self._arrays: dict[str, Floats] = {}
        self._changed: set[str] = set()

    def __getitem__(self, name: str) -> Floats:
        if name not in self._arrays:
            if (stored := self._load(name)) is None:
                raise MonitorError("Another run has just fitted the surrogate again; run the command again.")
            self._arrays[name] = np.load(io.BytesIO(stored), allow_pickle=False)["array"]
        return self._arrays[name]

    def __setitem__(self, name: str, array: Floats) -> None:
        self._arrays[name] = array
        self._changed.add(name)

    def __delitem__(self, name: str) -> None:
        self._arrays.pop(name, None)
        self._changed.add(name)

    def state(self) -> State | None:
        state = None if (stored := self._load(_STATE)) is None else TypeAdapter(State).validate_json(stored)
        require_format("A surrogate", state.format if state else _FORMAT, _FORMAT)
        return state

    def changed(self, state: State) -> dict[str, bytes | None]:
        found: dict[str, bytes | None] = dict.fromkeys(self._changed)
        for name in self._changed & self._arrays.keys():
            np.savez_compressed(packed := io.BytesIO(), array=self._arrays[name])
            found[name] = packed.getvalue()
        return found | {_STATE: TypeAdapter(State).dump_json(state)}
