"""Finds the one raw column from which each output of a transformation is made, by probing it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.models.cells import Cells
from monitor.models.column_types import Types

PROBE_ROWS = 2048
PROBE_CELLS = 2**21
UNKNOWN = -1


def probed_sources(transform: Callable[[Cells], Cells], rows: Cells, types: Types) -> Ints | None:
    """For each output its input, or `UNKNOWN` if it never varied. None if an output mixes columns or rows."""
    sources = None
    for probe in _probes(rows, types):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = _sources(transform, probe)
        except Exception:  # the user's own code, which may refuse gaps or odd values
            if sources is None:
                return None
            continue
        if found is None or (sources is not None and ((found != sources) & (found >= 0) & (sources >= 0)).any()):
            return None
        sources = found if sources is None else np.maximum(sources, found)
    return sources


def with_guesses(sources: Ints, outputs: Sequence[str], inputs: Sequence[str]) -> Ints:
    """Gives an output that never varied to the input in its name, or else to that of both its neighbours."""
    sources, known = sources.copy(), np.flatnonzero(sources != UNKNOWN)
    for k in np.flatnonzero(sources == UNKNOWN).tolist():
        own = outputs[k].replace(" ", "_").rpartition("__")[2]
        named = [j for j, name in enumerate(inputs) if f"{own}_".startswith(f"{name.replace(' ', '_')}_")]
        after = np.searchsorted(known, k)
        if named:
            sources[k] = max(named, key=lambda j: len(inputs[j]))
        elif 0 < after < len(known) and sources[known[after - 1]] == sources[known[after]]:
            sources[k] = sources[known[after]]
    return sources


def _sources(transform: Callable[[Cells], Cells], probe: Cells) -> Ints | None:
    """Some columns are taken from the next row: an output must then be wholly its own row's, or wholly the next's.

    Those columns are the ones with a bit set in their number, so the outcomes spell the number of the source.
    """
    own = _comparable(transform(probe))
    donors, theirs = np.roll(probe.values, 1, axis=1), np.roll(own, 1, axis=1)
    few = slice(0, len(probe) // 8)
    if not _equal(_comparable(transform(probe.take(few))), own[:, few]).all():
        return None
    sources, columns = np.zeros(len(own), int), np.arange(len(probe.values))[:, None]
    for bit in range((len(columns) - 1).bit_length()):
        mixed = _comparable(transform(replace(probe, values=np.where(columns >> bit & 1, donors, probe.values))))
        moved = _equal(mixed, theirs)
        if not (moved | _equal(mixed, own)).all():
            return None
        sources |= moved.astype(int) << bit
    sources[_equal(own, theirs)] = UNKNOWN
    return sources if sources.max() < len(columns) else None


def _probes(rows: Cells, types: Types) -> Iterator[Cells]:
    """Each column's values shuffled apart; then the same with what the rows may lack."""
    rng, count = np.random.default_rng(0), int(np.clip(PROBE_CELLS // len(rows.values), 128, PROBE_ROWS))
    usual = np.array([rng.permutation(np.resize(rng.permutation(np.unique(own)), count)) for own in rows.values])
    yield replace(rows, values=usual)
    odd = rng.random(usual.shape) < 0.3
    yield replace(rows, values=np.where(odd, np.nan, usual))
    far = replace(rows, values=usual.copy())
    for k in range(len(usual)):
        if k in types and types[k].texts:
            far = far.with_levels(k)
            levels = tuple(dict.fromkeys([*far.levels[k], *types[k].texts]))
            given = [*far.given(k), *levels[len(far.levels[k]) :]]
            far = replace(far, levels={**far.levels, k: levels}, originals={**far.originals, k: given})
            far.values[k] = rng.permutation(np.resize(rng.permutation(len(levels)), count))
        elif k not in far.levels:
            far.values[k] = np.where(
                odd[k], usual[k] * rng.choice([-3, 0, 3, 100], count) + rng.integers(0, 2, count), usual[k]
            )
    yield far


def _comparable(cells: Cells) -> Floats:
    """A category's position differs between batches, so its hash stands for it."""
    values = cells.values.copy()
    for k, levels in cells.levels.items():
        values[k] = cells.looked_up(k, np.array([hash(level) for level in levels], dtype=float), np.nan)
    return values


def _equal(first: Floats, second: Floats) -> Flags:
    return np.asarray(np.isclose(first, second, rtol=1e-9, atol=0, equal_nan=True).all(axis=1))
