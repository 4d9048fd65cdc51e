"""Chooses the few pairs of codes that are worth a trial as a swap."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.selection import Condition
from monitor.stats.feature_slices import MAX_CATEGORIES

Pair = tuple[Condition, ...]  # of two

_ANCHOR_ROWS = 40
_ANCHOR_Z, _PARTNER_Z = 3.0, 1.5


def relabelled(rows: Sample, pair: Pair, where: Flags) -> Sample:
    """The chosen rows with the pair's codes exchanged."""
    first, second = pair
    if first.column != second.column:
        exchanged = {first.column: rows[second.column], second.column: rows[first.column]}
        return rows.with_values(exchanged, where & (rows.meet(first) ^ rows.meet(second)))
    a, b = (rows.codebook.number(side.column, side.values[0]) for side in pair)
    own = rows[first.column]
    return rows.with_values({first.column: np.where(own == a, b, a)}, where & ((own == a) | (own == b)))


def likely_pairs(alarm: Alarm, evidence: Evidence) -> list[Pair]:
    """The pair that best fits the alarm: by the labels for a series of residuals, else by the other inputs."""
    if not alarm.columns or not all(map(evidence.is_code, alarm.columns)):
        return []
    before, after = evidence.before(alarm.onset), evidence.rows(alarm.onset)
    codes = _codes(alarm.columns, before, evidence)
    if len(codes) < 2 or not len(after):
        return []
    old, new = (_members(rows, codes) for rows in (before, after))
    own = np.array([code.column in alarm.columns for code in codes])
    zero = np.array([code.values == ("0",) for code in codes])
    same_column = np.equal.outer(*[np.array([code.column for code in codes], dtype=object)] * 2)
    possible = (old.T @ old == 0) & (own | own[:, None]) & (same_column | ~(zero | zero[:, None]))
    possible &= np.outer(new.any(axis=0), new.any(axis=0))
    fits = _by_labels(codes, possible, after, evidence) if alarm.signal >= Signal.RESIDUAL else []
    found = [*fits, *_by_inputs(codes, possible, (before, old), (after, new), evidence)]
    return list(dict.fromkeys((codes[min(a, b)], codes[max(a, b)]) for a, b in found))


def _codes(columns: tuple[str, ...], before: Sample, evidence: Evidence) -> list[Condition]:
    """A column's commonest values. For a flag, also the flags that are never set together with it."""
    values, counts = np.unique(before[columns[0]][np.isfinite(before[columns[0]])], return_counts=True)
    if len(columns) > 1 or (set(values.tolist()) == {0, 1}):
        is_set = before.values[before[columns[0]] == 1]
        is_flag = ((before.values == 0) | (before.values == 1) | np.isnan(before.values)).all(axis=0)
        apart = np.flatnonzero(is_flag & ~(is_set == 1).any(axis=0) & (before.values == 1).any(axis=0))
        flags = sorted(
            {*columns, *(before.codebook.columns[k] for k in apart[:MAX_CATEGORIES])}, key=before.codebook.columns.index
        )
        numbers = [name for name in flags if not before.codebook.is_category[before.codebook.position[name]]]
        return [Condition(columns[0], ("0",))] * (len(columns) == 1) + [Condition(name, ("1",)) for name in numbers]
    common = values[np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])]
    texts = [before.codebook.text(columns[0], value) for value in common]
    is_category = before.codebook.is_category[before.codebook.position[columns[0]]]
    return [Condition(columns[0], (text,)) for text in (sorted(texts) if is_category else texts)]


def _members(rows: Sample, codes: Sequence[Condition]) -> Floats:
    wanted = [rows.codebook.number(code.column, code.values[0]) for code in codes]
    members: Floats = (rows.values[:, [rows.codebook.position[code.column] for code in codes]] == wanted).astype(float)
    return members


def _by_inputs(
    codes: Sequence[Condition],
    possible: Flags,
    old: tuple[Sample, Floats],
    new: tuple[Sample, Floats],
    evidence: Evidence,
) -> Iterator[tuple[int, int]]:
    relations = evidence.inputs.relations
    kept = [name not in {code.column for code in codes} for name in relations.columns] + [True] * 7
    usual, now = (
        members.T @ np.nan_to_num(evidence.placed(rows)[:, kept]) / (members.sum(axis=0)[:, None] + 1)
        for rows, members in (old, new)
    )
    counts, shares = new[1].sum(axis=0), np.log(old[1].sum(axis=0) + 1)
    fit = counts[:, None] * (now @ usual.T - (usual**2).sum(axis=1) / 2 + shares)
    gain = fit - np.diag(fit)[:, None]  # of calling one code's rows by another's name
    total = np.where(possible, gain + gain.T, 0)
    if total.max() >= evidence.parameters.swap_evidence / 2:
        yield divmod(int(total.argmax()), len(codes))


def _by_labels(
    codes: Sequence[Condition], possible: Flags, after: Sample, evidence: Evidence
) -> Iterator[tuple[int, int]]:
    """The code whose residuals are furthest off is scored as each other code; that one's must be off the other way."""
    rows = evidence.labelled(after)
    if not len(rows):
        return
    scored, members = evidence.score(rows), _members(rows, codes)
    counts, variances = members.sum(axis=0), members.T @ scored.variance + 1e-9
    totals = members.T @ (
        scored.residual - np.median(members.T @ scored.residual / (members.sum(0)[:, None] + 1), 0) * (len(codes) > 4)
    )
    z = totals / np.sqrt(variances)
    anchor, output = divmod(int((np.abs(z) * np.asarray(possible.any(axis=1))[:, None]).argmax()), z.shape[1])
    partners = np.flatnonzero(possible[anchor] & (-np.sign(z[anchor, output]) * z[:, output] >= _PARTNER_Z))
    if abs(z[anchor, output]) < _ANCHOR_Z or not len(partners):
        return
    own = rows.take(members[:, anchor] > 0).thinned(_ANCHOR_ROWS)
    logged = evidence.score(own)
    tried = Sample.concat(
        [relabelled(own, (codes[anchor], codes[k]), np.ones(len(own), bool)) for k in partners.tolist()]
    )
    truer = evidence.score(tried).prediction.reshape(len(partners), len(own), -1)
    calibration = evidence.reference.calibration
    shifts = np.array([calibration.shift(logged.prediction, logged.margin, each)[:, output].mean() for each in truer])
    mine = (totals[anchor, output] - counts[anchor] * shifts / 2) * shifts
    theirs = (-totals[partners, output] - counts[partners] * shifts / 2) * shifts
    for k in np.argsort(-(mine + theirs))[:2].tolist():
        if mine[k] > 0:
            yield anchor, int(partners[k])
