"""The graph with its fitted mechanisms: rows as they would have been, and the model's output on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Floats, Ints
from monitor.explain.bins import distinct, is_continuous, is_number
from monitor.explain.case import Case, joined
from monitor.explain.causal.graph import Causes, Graph
from monitor.explain.causal.mechanisms import LevelMechanism, NumberMechanism

MAX_LEVELS_OF_A_NUMBER = 12
MAX_FITTED_ROWS = 4000
BATCHES = 16
PAIRS = 4096
CELLS = 50_000_000

# A node's values in a batch of pairs: numbers if a NumberMechanism makes them, else the pool rows that hold them.
Values = NDArray[Any]
Order = TypeVar("Order")


@dataclass(frozen=True)
class Pairs:
    """Explained rows, each with a background row. Both are places in the pool."""

    rows: Ints
    background: Ints
    luck: Mapping[str, Floats]  # by node: the draws that settle an imagined category


@dataclass(frozen=True)
class Estimate:
    """Mean credit over pairs and orders, with standard errors where those were sampled."""

    base: float
    credit: Floats
    standard_errors: Floats | None


class CausalModel:
    """A structural causal model: the graph, and a mechanism for each derived column."""

    def __init__(self, case: Case, causes: Causes, reference: pd.DataFrame | None, seed: int) -> None:
        self._case, self._seed = case, seed
        self.rng = np.random.default_rng(seed)
        known = case.background if reference is None else case.with_other_columns(reference)
        rows = case.with_other_columns()
        self.graph = Graph(causes, case.columns, known.columns.intersection(rows.columns))
        self._background_rows = min(len(known), len(case.background))
        self._first_row = min(len(known), max(MAX_FITTED_ROWS, self._background_rows))
        needed = [column for columns in self.graph.columns.values() for column in columns]
        self._pool = joined([known[needed].iloc[: self._first_row], rows[needed]])
        self._numbers = {
            name: self._pool[self.graph.columns[name][0]].to_numpy(float, na_value=np.nan)
            for name in self.graph.parents
            if is_continuous(self._pool.iloc[: self._first_row], self.graph.columns[name], MAX_LEVELS_OF_A_NUMBER)
        }
        self._designs = {name: self._design_of(name) for name in self.graph.linked}
        self._mechanisms = {name: self._fit(name) for name in self.graph.parents}

    def _design_of(self, name: str) -> Floats:
        """The node as numbers that a mechanism can read, NaN where it is missing."""
        blocks = []
        for column in self.graph.columns[name]:
            if is_number(self._pool, [column]):
                blocks.append(self._pool[[column]].to_numpy(float, na_value=np.nan))
                continue
            codes, _ = distinct(self._pool, [column])
            common = np.argsort(-np.bincount(codes[: self._first_row]), kind="stable")[:30]
            block = np.column_stack([codes, codes[:, None] == common]).astype(float)
            block[self._pool[column].isna().to_numpy()] = np.nan
            blocks.append(block)
        return np.hstack(blocks)

    def _fit(self, name: str) -> NumberMechanism | LevelMechanism:
        parents = np.hstack([self._designs[parent] for parent in self.graph.parents[name]])
        if name in self._numbers:
            return NumberMechanism(parents, self._numbers[name], self._first_row, self._seed)
        codes, _ = distinct(self._pool, self.graph.columns[name])
        missing = self._pool[list(self.graph.columns[name])].isna().all(axis=1).to_numpy()
        return LevelMechanism(parents, codes, missing, self._first_row, self._seed)

    def observed(self, name: str, rows: Ints) -> Values:
        return self._numbers[name][rows] if name in self._numbers else rows

    def value(self, name: str, parents: Mapping[str, Values], own: Ints, pairs: Pairs) -> Values:
        """The node under these parents, with the own part of the pool rows `own`."""
        values = self.observed(name, own).copy()
        if name not in self._mechanisms:
            return values
        names = self.graph.parents[name]
        given = np.hstack([parents[p][:, None] if p in self._numbers else self._designs[p][parents[p]] for p in names])
        usual = np.hstack([self._designs[parent][own] for parent in names])
        # Under its own parents a row must come out as it was logged, to the last bit.
        other = ((given != usual) & ~(np.isnan(given) & np.isnan(usual))).any(axis=1)
        if other.any():
            values[other] = self._mechanisms[name].imagine(given[other], own[other], pairs.luck[name][other])
        return values

    def outcomes(self, pairs: Pairs, steps: Sequence[Mapping[str, Values]]) -> Floats:
        """The mean output on the background rows, and after each step has changed what the model sees."""
        count = len(steps) + 1
        seen = {name: np.tile(self.observed(name, pairs.background), (count, 1)) for name in self._case.columns}
        for step, changes in enumerate(steps, start=1):
            for name, values in changes.items():
                seen[name][step:] = values
        frame = pd.DataFrame(
            {
                column: values.ravel() if name in self._numbers else self._pool[column].array.take(values.ravel())
                for name, values in seen.items()
                for column in self.graph.columns[name]
            }
        )
        outcomes = self._case.outcome(frame, np.tile(pairs.rows - self._first_row, count))
        return np.asarray(outcomes.reshape(count, -1).mean(axis=1))

    def estimate(
        self,
        play: Callable[[Order, Pairs], tuple[float, Floats]],
        steps: int,
        every_order: Sequence[Order] | None,
        draw: Callable[[], Sequence[Order]],
    ) -> Estimate:
        """Averages the base and credit that `play` gives for one order: over all orders if given, else drawn ones."""
        plays = len(every_order) if every_order else 2
        affordable = CELLS // (steps * self._pool.shape[1] * plays)
        bases, credits, sizes = [], [], []
        for pairs in self._batches(max(affordable, BATCHES), 1 if every_order else BATCHES):
            base, credit = zip(*(play(order, pairs) for order in every_order or draw()), strict=True)
            bases.append(base[0])
            credits.append(np.mean(credit, axis=0))
            sizes.append(len(pairs.rows))
        base_value, mean = float(np.average(bases, weights=sizes)), np.average(credits, axis=0, weights=sizes)
        errors = None if every_order else np.std(credits, axis=0, ddof=1) / np.sqrt(BATCHES)
        return Estimate(base_value, mean, errors)

    def _batches(self, affordable: int, batches: int) -> Iterator[Pairs]:
        """Every explained row equally often and, where that is affordable, every background row too."""
        rows = len(self._case.rows)
        background = min(self._background_rows, affordable)
        wanted = min(affordable, max(PAIRS, rows))
        unit = rows if rows > 1 else background
        places = np.arange(unit * max(wanted // unit, -(-batches // unit)))
        partners = self.rng.permutation(places % background)
        for batch in np.array_split(self.rng.permutation(places), batches):
            luck = {name: self.rng.random((len(batch), 2)) for name in self._mechanisms}
            yield Pairs(self._first_row + batch % rows, partners[batch], luck)
