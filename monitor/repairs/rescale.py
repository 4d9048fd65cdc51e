"""A number was multiplied or shifted, in all rows or in some."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs.conversions import best_share, likely_conversions
from monitor.repairs.likelihood import PRICE, Account, Trial
from monitor.repairs.past import Past, nearest_level

_LEAST_LEVELS = 5  # a flag has no unit
_FITTED_ROWS = 400
_ALL = 0.85  # of a day's rows; above it the rest are those that merely look unconverted
_NUDGES = np.linspace(-0.4, 0.4, 9)  # of a standard deviation
_TOLERANCE = 0.12  # nats a row: a well-known conversion need not also explain the season
_GROSS_TOLERANCE = 1.0  # the same, for a factor that no season comes near
GROSS, _SEASON = np.log(9), np.log(1.7)  # factors, as logarithms
_SEEN_ONCE = 0.05  # of the rows; with fewer such values, a column has few that are new
_FOUR_DIGITS = 5e-4
_ABSURD = 1e100  # such a value has no square


def accounts(trial: Trial) -> Iterator[Account]:
    past, new = trial.past, trial.known[np.abs(trial.known) < _ABSURD]
    if not past.is_ordered or len(np.unique(past.values)) < _LEAST_LEVELS or not new.any():
        return
    # Values beyond the past's range say most, however few they are.
    odd = past.support.outside(new, np.zeros(len(new), int))
    fitted = (
        np.append(new[odd][: _FITTED_ROWS // 20], new[:: len(new) // _FITTED_ROWS + 1])
        if odd.mean() < 0.05
        else new[:: len(new) // _FITTED_ROWS + 1]
    )
    conversions = likely_conversions(past.values, fitted, past.density)
    # A few days' weather has no spread to read a factor off.
    conversions = conversions[: 1 if trial.coarse else None]
    for found in conversions:
        repair = Repair("rescale", past.columns, (), found.factor, found.offset)
        shares = _shares(repair, past, trial.rows)
        repair = replace(repair, partial=bool((shares < _ALL).any()))
        share = float(_struck(repair, past, trial.rows).mean()) if repair.partial else 1.0
        fit = _fit(repair, trial, share) - PRICE * (1 + repair.partial + (not found.is_known))
        tolerance = _GROSS_TOLERANCE if share > _ALL and _keeps_its_shape(repair, past, new) else _TOLERANCE
        yield Account(repair, fit, "units", share, found.is_known * (tolerance * share * len(new) * trial.worth + 1))
    if len(np.unique(new)) < _LEAST_LEVELS or not 0 < new.std() / past.values.std() < _ABSURD:
        return
    for factor in (1.0, float(f"{new.std() / past.values.std():.3g}"))[: 1 if trial.coarse and conversions else 2]:
        offsets = new.mean() - factor * past.values.mean() + _NUDGES * new.std()
        whole = factor == 1 and not (np.append(new, past.values) % 1).any()
        tried = [Repair("rescale", past.columns, (), factor, _rounded(each, new.std(), whole)) for each in offsets]
        fits = [_fit(each, trial, 1.0) - abs(nudge) for each, nudge in zip(tried, _NUDGES, strict=True)]
        if (best := tried[int(np.argmax(fits))]).offset:
            yield Account(best, max(fits) - PRICE * (1 + (factor != 1)))


def apply(repair: Repair, past: Past, rows: Sample, at: Floats) -> tuple[Sample, Flags]:
    values = past.read(rows)
    back = (values - repair.offset) / repair.factor
    back = past.snapped(back) if past.is_code else _as_it_was(back, past)
    struck = _struck(repair, past, rows) if repair.partial else np.isfinite(values) & (back != values)
    return past.write(rows, back, struck), struck


def _as_it_was(back: Floats, past: Past) -> Floats:
    """A value must come back exactly, or a tree takes the wrong branch. The fault may have rounded its factor."""
    rounded = np.round(back, 8)
    back = np.where(np.abs(back - rounded) <= 1e-12 * np.abs(back), rounded, back)
    levels, counts = np.unique(past.values, return_counts=True)
    if len(levels) and np.sum(counts == 1) <= _SEEN_ONCE * counts.sum():
        nearest = nearest_level(levels, back)
        back = np.where((np.abs(nearest - back) <= _FOUR_DIGITS * np.abs(back)) & (back != back.round()), nearest, back)
    return past.snapped(back)


def _keeps_its_shape(repair: Repair, past: Past, new: Floats) -> bool:
    """Whether a large factor brings back the size and leaves the relative spread, which a logarithm shrinks."""
    now, then = (np.quantile(each, [0.1, 0.5]) for each in (new / repair.factor, past.values))  # upper tails vary
    if repair.offset or abs(np.log(repair.factor)) < GROSS or min(now[0], then[0]) <= 0:
        return False
    spreads = np.log([now[1] / now[0], then[1] / then[0]]) + 1e-9
    return bool(np.abs(np.log(now / then)).min() < _SEASON and 1 / 2 < spreads[0] / spreads[1] < 3)


def _shares(repair: Repair, past: Past, rows: Sample) -> Floats:
    """For each row the share of its day's rows that are converted."""
    ratios, shares = past.density.log_ratio(past.read(rows), repair.factor, repair.offset), np.ones(len(rows))
    for day in np.unique(rows.day):
        shares[rows.day == day] = best_share(ratios[rows.day == day][:_FITTED_ROWS])[0]
    return shares


def _struck(repair: Repair, past: Past, rows: Sample) -> Flags:
    shares = _shares(repair, past, rows)
    ratios = past.density.log_ratio(past.read(rows), repair.factor, repair.offset)
    struck: Flags = ratios > np.log((1 - shares) / shares)
    return struck


def _fit(repair: Repair, trial: Trial, share: float) -> float:
    logged = trial.past.donors * repair.factor + repair.offset
    if len(levels := np.unique(trial.known)) > 1:  # the pipeline may have rounded otherwise than we do
        nearest = nearest_level(levels, logged)
        near = 0.3 * repair.factor if trial.past.is_code else 1e-4 * np.abs(logged)
        logged = np.where(np.abs(nearest - logged) <= near, nearest, logged)
    return trial.fit(share * trial.channel(logged) + (1 - share) * trial.unchanged)


def _rounded(offset: float, spread: float, whole: bool) -> float:
    return float(round(offset, 0 if whole else int(1.5 - np.floor(np.log10(spread)))))
