"""Two codes have traded places: two values of a column, or two one-hot columns."""

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.swap_pairs import Pair, likely_pairs, relabelled
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition, Selection
from monitor.incidents.sentence import WHEN
from monitor.wording import listed

_ROW_BOUND, _DAY_BOUND = 4.0, 8.0  # of the evidence that one row, and one side on one day, can give
_RIDGE = 0.05
_EACH_SIDE = 1.5  # evidence; a shift of one value's labels has only one side
_TELLING = 0.3  # the mean log-odds that the other columns give a healthy row's own value
_FULL = 0.6  # of the evidence that a true swap would give
_LOOSENED = 2.0  # times the squared error with which the other columns predicted this one


class Swap(RowDiagnosis):
    """Each value's rows look like the other's, or their labels side with swapping back, and did not before."""

    name, role = "swap", "break"
    signals = (Signal.RELATION, Signal.RISE, Signal.FALL, Signal.RESIDUAL, Signal.EXCESS)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.gradual or evidence.today - alarm.onset >= 2 * evidence.parameters.compared_days:
            return None
        for views in ([evidence], evidence.segments()):
            tried = [self._try(pair, alarm.onset, view) for view in views for pair in likely_pairs(alarm, view)]
            if best := max(filter(None, tried), key=lambda each: each.fit, default=None):
                return self.fit(best, evidence)
        return None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        pair, signal = hypothesis.rows.any_of, np.full(len(rows), np.nan)
        chosen = rows.meet(pair[0]) ^ rows.meet(pair[1])
        if hypothesis.figures.get("seen_in_inputs"):
            signal[chosen] = sum(_input_evidence(pair, evidence.before(hypothesis.onset), rows.take(chosen), evidence))
        elif (chosen := chosen & evidence.counts(rows)).any():
            own = rows.take(chosen).with_version(evidence.pinned(hypothesis))
            residual, expected, variance = _residuals(pair, own, evidence)
            signal[chosen] = ((residual - expected / 2) * expected / variance).sum(axis=1)
        return signal

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        return relabelled(rows, hypothesis.rows.any_of, self.struck(hypothesis, rows))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        who = listed(hypothesis.columns) + (f" values {listed(hypothesis.values)}" if hypothesis.values else "")
        return f"{who} {'looked' if past else 'look'} swapped{place_words(hypothesis)} {WHEN}"

    def _try(self, pair: Pair, onset: int, evidence: Evidence) -> Hypothesis | None:
        everything, most = (evidence.before(onset), evidence.rows(onset)), evidence.parameters.scored_rows
        before, after = (rows.take(rows.meet(pair[0]) ^ rows.meet(pair[1])).thinned(most) for rows in everything)
        if not all(rows.meet(side).any() for side in pair for rows in (before, after)):
            return None
        (by_profile, by_share), healthy = (_input_evidence(pair, everything[0], r, evidence) for r in (after, before))
        looks = healthy[0] + healthy[1]
        noise = DailyMeans.of(looks, before)
        inputs = _total(by_profile + by_share, after, noise.day_variance / max(noise.row_variance, 1e-3))
        sides = [_total(by_profile[after.meet(side)], after.take(after.meet(side)), 0) for side in pair]
        # A mere change of the mix would move the shares too, but not exactly into each other's places.
        mirrored = np.mean(by_profile + by_share) >= -_FULL * noise.mean and min(sides) > -_EACH_SIDE
        if healthy[0].mean() < -_TELLING and by_profile.mean() < -healthy[0].mean() / 4:
            return None  # the other columns tell the two values apart, and do not side with a swap
        labels = [_label_evidence(pair, side, before, after, evidence) for side in pair]
        limit = evidence.parameters.swap_evidence
        weatherlike = evidence.is_clumped(pair[0].column) and not evidence.is_daily(pair[0].column)
        mirrored = mirrored and _others_fit(pair, *everything, evidence)
        in_profiles = mirrored and min(sides) >= _EACH_SIDE and not weatherlike
        in_shares = mirrored and _mirrors_shares(pair, *everything) and not evidence.is_clumped(pair[0].column)
        sure = (in_profiles or in_shares) and inputs >= limit
        total = sum(labels) + (inputs if in_profiles or in_shares else min(inputs, 0))
        if total < limit or inputs <= -limit:
            return None
        by_side = np.add(labels, np.maximum(sides, 0) * (not weatherlike))
        if not sure and not (by_side.min() >= _EACH_SIDE and _loss_is_up(pair, *everything, evidence)):
            return None
        columns = tuple(dict.fromkeys(side.column for side in pair))
        values = tuple(side.values[0] for side in pair) if len(columns) == 1 else ()
        repair = Repair("swap_values" if values else "swap_columns", columns, values)
        figures = {"seen_in_inputs": float(sure or inputs > sum(labels))}
        return self.new(
            columns,
            onset,
            values=values,
            rows=Selection(pair, evidence.segment),
            repair=repair,
            sure=sure or (in_profiles and inputs >= limit / 2),  # half the evidence, and the labels gave the rest
            fit=total,
            figures=figures,
        )


def _input_evidence(pair: Pair, before: Sample, rows: Sample, evidence: Evidence) -> tuple[Floats, Floats]:
    """A row's log-odds of having the other value: by a linear discriminant of the other columns, and a priori."""
    relations, own = evidence.inputs.relations, {side.column for side in pair}
    flags = [name for name in relations.columns if len(own) > 1 and _excludes(before, pair, name)]
    kept = [name not in own and name not in flags for name in relations.columns] + [True] * 7
    groups = [np.nan_to_num(evidence.placed(before)[before.meet(side)][:, kept]) for side in pair]
    if min(map(len, groups)) < 2:
        return np.zeros(len(rows)), np.zeros(len(rows))
    means, sizes = [group.mean(axis=0) for group in groups], np.array(list(map(len, groups)))
    centred = np.vstack([group - mean for group, mean in zip(groups, means, strict=True)])
    # Few rows make any two means differ, so the covariance is drawn towards the identity.
    ridge = _RIDGE + centred.shape[1] / sizes.min()
    weights = np.linalg.solve(centred.T @ centred / len(centred) + ridge * np.eye(sum(kept)), means[1] - means[0])
    # What two groups of this size differ by anyway says nothing of later rows.
    luck = 1.5 * sum(kept) * np.sum(1 / sizes) / (1 + ridge)
    weights *= max(1 - luck / max(float(weights @ (means[1] - means[0])), 1e-9), 0)
    odds = (np.nan_to_num(relations.scores(rows)[:, kept]) - (means[0] + means[1]) / 2) @ weights
    sign = np.where(rows.meet(pair[0]), 1.0, -1.0)
    return np.clip(sign * odds, -_ROW_BOUND, _ROW_BOUND), sign * np.log(sizes[1] / sizes[0])


def _excludes(rows: Sample, pair: Pair, column: str) -> bool:
    """Whether a column is of the pair's one-hot block."""
    return not rows[column][rows.meet(pair[0]) | rows.meet(pair[1])].any()


def _others_fit(pair: Pair, before: Sample, after: Sample, evidence: Evidence) -> bool:
    """Whether the other values' rows still go with the other columns. Once one is scrambled, some pair will mirror."""
    relations = evidence.inputs.relations
    old, new = (relations.surprise(rows.take(~(rows.meet(pair[0]) | rows.meet(pair[1])))) for rows in (before, after))
    return not np.any((new - old)[np.array(relations.columns) == pair[0].column] > np.log(_LOOSENED))


def _mirrors_shares(pair: Pair, before: Sample, after: Sample) -> bool:
    old, new = (np.array([rows.meet(side).mean() for side in pair]) for rows in (before, after))
    luck = 2 * np.sqrt(old[::-1] / len(after))
    return bool(np.all(np.abs(new - old[::-1]) <= np.minimum(0.15 * np.ptp(old) + luck, 0.3 * np.ptp(old))))


def _residuals(pair: Pair, rows: Sample, evidence: Evidence) -> tuple[Floats, Floats, Floats]:
    """The rows' residuals, the residuals that a swap would give them, and their variances."""
    logged, mended = evidence.score(rows), evidence.score(relabelled(rows, pair, np.ones(len(rows), bool)))
    expected = evidence.reference.calibration.shift(logged.prediction, logged.margin, mended.prediction)
    return logged.residual, expected, np.maximum(logged.variance + np.abs(expected) / 2 * (logged.variance < 1), 1e-3)


def _label_evidence(pair: Pair, side: Condition, before: Sample, after: Sample, evidence: Evidence) -> float:
    """The log-likelihood ratio of a swap from one side's labels, beyond the bias that this side had before."""
    own, earlier = (evidence.labelled(rows.take(rows.meet(side))) for rows in (after, before))
    if not len(own):
        return 0.0
    residual, expected, variance = _residuals(pair, own, evidence)
    clumping = 0.0
    if len(earlier):
        old = evidence.score(earlier).residual
        residual = residual - old.mean(axis=0)
        noise = DailyMeans.of(old[:, np.abs(expected).sum(axis=0).argmax()], earlier)
        variance = variance * max(noise.row_variance / variance.mean(), 1)
        clumping = noise.day_variance / variance.mean()
    return _total(((residual - expected / 2) * expected / variance).sum(axis=1), own, clumping)


def _loss_is_up(pair: Pair, before: Sample, after: Sample, evidence: Evidence) -> bool:
    """By a good part of what swapping back would gain, and more than the other rows'.

    A model that is out of season, or a column that is scrambled, gains from many a swap.
    """
    old, new = (evidence.scored(rows) for rows in (before, after))
    was, now = (each.rows.meet(pair[0]) ^ each.rows.meet(pair[1]) for each in (old, new))
    if not was.any():
        return True
    own = new.rows.take(now)
    gain = new.loss[now].mean() - evidence.score(relabelled(own, pair, np.ones(len(own), bool))).loss.mean()
    rise = new.loss[now].mean() - old.loss[was].mean()
    elsewhere = new.loss[~now].mean() - old.loss[~was].mean() if not (now.all() or was.all()) else 0.0
    return bool(0 < gain / 3 <= rise and elsewhere < rise / 2)


def _total(evidence: Floats | Flags, rows: Sample, clumping: float) -> float:
    """The rows' evidence added up, with what they share within a day counted once."""
    daily = DailyMeans.of(evidence, rows)
    return float(np.clip(daily.means * daily.counts / (1 + clumping * daily.counts), -_DAY_BOUND, _DAY_BOUND).sum())
