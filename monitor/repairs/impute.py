"""Values were destroyed: overwritten, blurred, or taken from other rows. The other columns say what they were."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.detection.support import Tally
from monitor.incidents.repair import Repair
from monitor.repairs.likelihood import PRICE, Account, Trial
from monitor.repairs.past import Past

_SHARES = (0.1, 0.2, 0.35, 0.6)
_NOISES = (0.25, 0.5, 0.75, 1.0, 1.4, 2.0)  # standard deviations
_SPIKE_Z, _MOST_SPIKES = 2.5, 3
_ALL = 0.95
_MOST_NEW = 50
_EMPTIED = 0.15  # of its usual rows
_SAME_SHARE = 1.5  # a factor
_TOLERANCE = 0.05  # nats a row, by which a name may fit worse than no name


def accounts(trial: Trial) -> Iterator[Account]:
    past, lost = trial.past, Repair("impute", trial.past.columns)
    usual, slack = past.prior @ trial.unchanged, _TOLERANCE * len(trial.values) * trial.worth
    yield from _overwritten(trial, usual)
    anything = np.broadcast_to(trial.shares, trial.unchanged.shape)
    yield Account(lost, trial.fit(anything) - trial.free_price)
    yield Account(
        lost,
        trial.fit(np.broadcast_to(usual, anything.shape)),
        "scrambled",
        allowance=slack * min(past.conditional.usual, 1),
    )
    fits = {share: trial.fit((1 - share) * trial.unchanged + share * usual) for share in _SHARES}
    share = max(fits, key=lambda each: fits[each])
    yield Account(replace(lost, partial=True, share=share), fits[share] - PRICE, "changed", share)
    if past.is_ordered and past.cells.count > 2:
        odd = past.support.outside(trial.values, np.zeros(len(trial.values), int))
        if 0 < odd.mean() < 1:
            wild = np.bincount(trial.bins[odd], minlength=trial.size) / len(odd)
            fit = trial.fit((1 - odd.mean()) * trial.unchanged + wild) - PRICE - np.count_nonzero(wild)
            bounds = float(past.support.low[0]), float(past.support.high[0])
            yield Account(replace(lost, partial=True, sound=bounds), fit, "changed", float(odd.mean()))
        jitter = ndtri((np.arange(len(past.donors)) * 0.618034 + 0.3) % 1 * 0.998 + 0.001) * past.values.std()
        whole = not (trial.known % 1).any()
        blurred = {each: past.donors + each * jitter for each in _NOISES}
        fits = {noise: trial.fit(trial.channel(own.round() if whole else own)) for noise, own in blurred.items()}
        noise = max(fits, key=lambda each: fits[each])
        yield Account(replace(lost, noise=float(f"{noise * past.values.std():.2g}")), fits[noise] - PRICE)


def _overwritten(trial: Trial, usual: Floats) -> Iterator[Account]:
    """Some rows got a null, or one of a few values. They came from anywhere, or from the cells that have emptied."""
    past, tally = trial.past, Tally.of(trial.values[:, None])
    z = past.support.spikes(tally, len(trial.values), np.array([max(trial.worth, 1 / len(trial.values) * 3)]))
    spikes = [
        value
        for k in np.argsort(-z)[:_MOST_SPIKES]
        if z[k] >= max(_SPIKE_Z, z.max() / 2)
        for value in [tally.values[k]]
    ]
    spikes = spikes or tally.values.tolist() * (len(tally.values) == 1 and len(np.unique(trial.rows.day)) > 1)
    is_new = past.support.unseen(tally.values, tally.columns) & past.is_code & (tally.values >= 0)
    is_new &= past.is_text or ~past.support.far(tally.values, tally.columns)
    new = tally.values[is_new][np.argsort(-tally.counts[is_new], kind="stable")[:_MOST_NEW]].tolist()
    for values in ([np.nan], spikes[:1], spikes[: _MOST_SPIKES * (len(spikes) > 1)], new * past.is_text):
        bins = trial.bins_of(np.array(values, dtype=float))
        rise = np.zeros(trial.size)
        rise[bins] = np.maximum(trial.shares - usual, 0)[bins]
        # A value that has merely become commoner overwrites nothing.
        if not rise.any() or (
            rise.sum() < usual[bins].sum() and trial.shares[bins].sum() < _ALL and not np.isnan(values[0])
        ):
            continue
        is_null = bool(np.isnan(values[0]))
        repair = Repair("impute", past.columns, () if is_null else tuple(map(past.text, values)), missing=is_null)
        kind = "missing" if is_null else "stuck" if len(values) == 1 else "changed"
        if not is_null and set(values) <= set(new) and (len(values) > 1 or rise.sum() < _ALL):
            kind = "new_category"
        if kind == "stuck" and not _is_stuck(trial, values[0], float(rise.sum())):
            kind = "changed"
        others = np.ones(trial.size)
        others[bins] = 0
        in_range = np.mean(usual[trial.bins][others[trial.bins] > 0] == 0) < 0.1 if others[trial.bins].any() else False
        movable = trial.unchanged @ others
        left = np.bincount(past.cells.of(trial.values[others[trial.bins] > 0]) + 1, minlength=past.cells.count + 1)[1:]
        emptied = left <= _EMPTIED * past.prior * movable * len(trial.values)
        for sources, price in _sources(past, emptied, movable > 0):
            allowed = _allowed(replace(repair, sources=sources), past)
            share = float(min(rise.sum() / max(past.prior @ (allowed * movable), 1e-9), 1))
            taken = share * allowed[:, None]
            channel = trial.unchanged * (1 - taken * others) + taken * movable[:, None] * rise / rise.sum()
            found = replace(repair, sources=sources, share=round(share, 4), partial=share < 0.995 or bool(sources))
            slack = (_TOLERANCE * len(trial.values) * trial.worth + 1) * (kind != "changed")
            # The values that are left may have moved with the season.
            fit = max(trial.fit(channel), trial.fit(channel, free=True) if in_range else -np.inf)
            yield Account(found, fit - PRICE * len(values) - price, kind, float(rise.sum()), slack)


def _is_stuck(trial: Trial, value: float, rise: float) -> bool:
    """Whether a value's rise can be nothing else: not one day's wrong weekday, nor a common value's new name."""
    past, values = trial.past, trial.values
    if past.is_code and len(np.unique(trial.rows.day)) == 1 and value in past.values and past.is_daily:
        return False
    levels, counts = np.unique(past.values, return_counts=True)
    shares = counts / counts.sum()
    as_common = np.flatnonzero((shares > rise / _SAME_SHARE) & (shares < rise * _SAME_SHARE))
    renamed = any(np.mean(values == levels[k]) < _EMPTIED * shares[k] for k in as_common)
    return bool(np.mean(values == value) >= _ALL or not renamed)


def _sources(past: Past, emptied: Flags, movable: Flags) -> Iterator[tuple[tuple[str, ...], float]]:
    """The cells that overwritten rows may have come from, by their first values, and the price of saying so."""
    yield (), 0.0
    if (emptied & movable).any() and not emptied.all():
        changes = np.count_nonzero(np.diff(emptied)) * 2.0 if past.is_ordered else np.inf
        yield tuple(map(past.text, past.cells.points[emptied])), min(changes, 0.7 * len(emptied)) + 1


def _allowed(repair: Repair, past: Past) -> Floats:
    allowed = np.isin(np.arange(past.cells.count), past.cells.of(past.numbers(repair.sources)))
    return 1.0 * (allowed if allowed.any() else ~allowed)


def apply(repair: Repair, past: Past, rows: Sample, at: Floats) -> tuple[Sample, Flags]:
    values = past.read(rows)
    if repair.missing or repair.values:
        suspect = np.isnan(values) if repair.missing else np.isin(values, past.numbers(repair.values))
    elif repair.sound:
        suspect = (values < repair.sound[0]) | (values > repair.sound[1])
    else:
        suspect = np.isfinite(values)
    if not suspect.any() or not past.cells.count:
        return rows, suspect
    logged, chances = values[suspect], past.conditional.chances(rows.take(suspect))
    own, cells = np.arange(len(logged)), past.cells.of(logged)
    weights, natural = chances * _allowed(repair, past) * repair.share, np.zeros(len(logged))
    if repair.noise:
        centres = np.bincount(past.donor_cells, past.donors) / np.bincount(past.donor_cells)
        weights *= np.exp(-np.minimum(((logged[:, None] - centres) / repair.noise) ** 2 / 2, 200))
    elif repair.missing:
        natural += past.missing_share
    elif repair.values:
        same = past.donors.searchsorted(logged, side="right") - past.donors.searchsorted(logged)
        natural = chances[own, cells] * same / len(past.donors) / past.prior[cells]
        weights[own, cells] = np.maximum(weights[own, cells] - natural, 0)
    elif repair.partial and not repair.sound:
        natural = np.where(cells >= 0, chances[own, cells] / past.prior[cells], 1) * (1 - repair.share)
    # A row whose value may be its own keeps it as often as that is likely.
    kept = natural / (natural + weights.sum(axis=1) + 1e-300)
    drawn = past.drawn(weights, np.clip((at[suspect] - kept) / (1 - kept + 1e-12), 0, 1))
    struck, new = suspect.copy(), values.copy()
    struck[suspect], new[suspect] = (
        1 - kept >= min(1 / 3, np.mean(1 - kept) / 2),
        np.where(at[suspect] < kept, logged, drawn),
    )
    changed = suspect & (new != values) & ~np.isnan(new)
    return replace(past.write(rows, new, changed), guessed=rows.guessed | struck), struck
