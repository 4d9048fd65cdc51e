"""Tries a recalibration, a refit and the version before on the newest labelled days, which none was fitted to.

The monitor cannot run the user's training. Its refit is boosted trees on what the recalibrated model still gets wrong.
"""

from contextlib import suppress

import numpy as np

from monitor.arrays import Floats
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.recalibration import best_step
from monitor.diagnosis.scoring import Scored, VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.outlook import Advice, Outlook

_TRIED_DAYS, _LEAST_DAYS = 14, 3  # batches, on each side
_LEAST_ROWS, _ENOUGH_ROWS = 30, 2000  # to fit on; with less than enough, two more weeks are taken
_COLUMNS, _OUTPUTS, _LEVELS = 100, 5, 250
_ROUNDS = 3  # for a classifier, whose residuals say little of how far to go
_SURE = 2.0  # standard errors
_NEARLY = 2 / 3  # of a refit's gain, for which a recalibration will do


def outlook(evidence: Evidence) -> Outlook:
    """The gains are of rows with their known breaks repaired. An open page of a fault decides the advice."""
    pressing = pressing_fault(evidence)
    advice: Advice | None = None if not pressing else "roll back" if pressing.origin == "model" else "mend the data"
    old = pressing.values[1] if pressing and pressing.origin == "model" else _version_before(evidence)
    evidence = evidence.given([each for each in evidence.known if each.origin in ("input", "label")])
    if not (sides := _earlier_and_later(evidence)):
        return Outlook(advice or "nothing", earlier_version=old)
    earlier, later = sides
    fitted, recalibrated = _recalibrated(earlier, later, evidence)
    refitted = recalibrated
    for _ in range(_ROUNDS if evidence.reference.calibration.classifies else 1):
        steps = _boosted(evidence.score_at(earlier, fitted), evidence.score_at(later, refitted), evidence)
        fitted, refitted = fitted + steps[0], refitted + steps[1]
    (recalibration, helps), (refit, refit_helps) = (_gain(later, each, evidence) for each in (recalibrated, refitted))
    rollback, old_helps = None, False
    if old and len((own := later.take(later.rows.version == evidence.day.version)).loss):
        with suppress(VersionUnavailableError):
            rollback, old_helps = _gain_of(own, evidence.score(own.rows.with_version(old)).loss, evidence)
    if not advice and old_helps and rollback and rollback >= _NEARLY * max(refit, recalibration):
        advice = "roll back"
    if not advice and helps and (recalibration >= _NEARLY * refit or not refit_helps):
        advice = "recalibrate"
    days = int(later.rows.day.min()), int(later.rows.day.max())
    return Outlook(advice or ("retrain" if refit_helps else "nothing"), *days, recalibration, refit, rollback, old)


def pressing_fault(evidence: Evidence) -> Hypothesis | None:
    """That of an open page which no training would mend. Broken data comes before a bad version."""
    starts, near = [start for start, end in evidence.paged if end > evidence.today], evidence.parameters.near_onset
    faults = (each for each in evidence.lasting if each.origin != "world")
    paged = [each for each in faults if any(abs(each.onset - start) <= near for start in starts)]
    return min(paged, key=lambda each: each.origin == "model", default=None)


def _version_before(evidence: Evidence) -> str:
    served = [evidence.recent.predecessor, *(each[0].version for each in evidence.recent.measured.values())]
    old = next((version for version in reversed(served) if version != evidence.day.version), "")
    return old if old and evidence.can_score(old) else ""


def _earlier_and_later(evidence: Evidence) -> tuple[Scored, Scored] | None:
    days = [day for day, measured in evidence.recent.measured.items() if all(each.judged for each in measured)]
    tried = min(_TRIED_DAYS, len(days) // 2)
    if tried < _LEAST_DAYS:
        return None

    def scored(own: list[int]) -> Scored:
        rows = evidence.labelled(evidence.rows(own[0], own[-1]))
        rows = rows.take(~rows.guessed).thinned(evidence.parameters.scored_rows)
        return evidence.score(rows).plausible(evidence.absurd_loss)

    earlier, later = scored(days[:-tried][-tried:]), scored(days[-tried:])
    if len(earlier.loss) < _ENOUGH_ROWS:
        earlier = scored(days[:-tried][-2 * tried :])
    return (earlier, later) if min(len(earlier.loss), len(later.loss)) >= _LEAST_ROWS else None


def _recalibrated(earlier: Scored, later: Scored, evidence: Evidence) -> list[Floats]:
    """The margins of both, with an offset for each output and one slope that were fitted on the earlier."""
    margins, centre = [earlier.margin, later.margin], earlier.margin.mean(axis=0)
    directions = [[np.broadcast_to(unit, each.shape) for each in margins] for unit in np.eye(len(centre))]
    for direction in [*directions, [each - centre for each in margins]]:
        step = best_step(earlier, margins[0], direction[0], evidence)
        margins = [margin + step * way for margin, way in zip(margins, direction, strict=True)]
    return margins


def _boosted(earlier: Scored, later: Scored, evidence: Evidence) -> tuple[Floats, Floats]:
    """What to add to the margins of both. Trees are fitted on each half of the days, and scaled on the other half."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import, and seldom needed
    from threadpoolctl import threadpool_limits

    known, unknown, is_category = _inputs(earlier, later, evidence)
    residual = evidence.recent.scorer.model_of(evidence.day.version).loss.residual(earlier.margin, earlier.target)
    residual = np.clip(residual, *np.quantile(residual, [0.005, 0.995], axis=0))
    weight = earlier.rows.weight  # equal ones are left out, which is much quicker
    is_odd = np.unique(earlier.rows.day, return_inverse=True)[1] % 2 == 1
    held_out, added = np.zeros_like(earlier.margin), np.zeros_like(later.margin)
    for half in (is_odd, ~is_odd) if is_odd.any() else ():
        varies = np.array([len(np.unique(column[np.isfinite(column)])) > 1 for column in known[half].T])
        for output in np.argsort(-residual.var(axis=0), kind="stable")[:_OUTPUTS] if varies.any() else ():
            trees = HistGradientBoostingRegressor(
                learning_rate=0.15, max_iter=50, max_leaf_nodes=12, max_bins=255, early_stopping=False, random_state=0
            ).set_params(categorical_features=is_category[varies])
            with threadpool_limits(1):  # a process that has run OpenMP's threads cannot fork
                trees.fit(known[half][:, varies], residual[half, output], weight[half] if np.ptp(weight) else None)
                held_out[~half, output] = trees.predict(known[~half][:, varies])
                added[:, output] += trees.predict(unknown[:, varies]) / 2
    step = max(best_step(earlier, earlier.margin, held_out, evidence), 0)
    return step * held_out, step * added


def _inputs(earlier: Scored, later: Scored, evidence: Evidence) -> tuple[Floats, Floats, np.ndarray]:
    """The model's columns and its first margin, with the commonest values of each category numbered from 0."""
    codebook = evidence.recent.codebook
    chosen = [codebook.position[name] for name in evidence.recent.model_columns[:_COLUMNS]]
    values = np.vstack([np.column_stack([each.rows.values[:, chosen], each.margin[:, 0]]) for each in (earlier, later)])
    values[~np.isfinite(values)] = np.nan
    is_category = np.append(codebook.is_category[chosen], False)
    for column in np.flatnonzero(is_category):
        _, level, counts = np.unique(values[:, column], return_inverse=True, return_counts=True)
        values[:, column] = np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[level], _LEVELS)
    return values[: len(earlier.loss)], values[len(earlier.loss) :], is_category


def _gain(later: Scored, margin: Floats, evidence: Evidence) -> tuple[float, bool]:
    return _gain_of(later, evidence.recent.scorer.loss(later.rows, margin, later.target), evidence)


def _gain_of(served: Scored, loss: Floats, evidence: Evidence) -> tuple[float, bool]:
    """The share of the served loss that is gone, and whether that is sure and more than any retraining moves it by."""
    gained = DailyMeans.of(served.loss - loss, served.rows, weighted=True)
    share = gained.mean / max(float(np.average(served.loss, weights=served.rows.weight)), 1e-300)
    return share, share >= evidence.parameters.version_rise / 2 and gained.mean > _SURE * gained.error()
