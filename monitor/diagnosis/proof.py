"""When a break of the inputs counts as proved: by the inputs alone, or with the labels."""

import numpy as np

from monitor.detection.alarm import Signal
from monitor.diagnosis.accounts import RELATED, Verdict, label_signal
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_model import LabelModel
from monitor.incidents.incident import Hypothesis
from monitor.repairs.likelihood import Account
from monitor.repairs.past import Past
from monitor.repairs.rescale import GROSS

_NEW_VALUES = 0.4  # of the rows; beyond it, unseen values in the midst of a number's range are no new customers'
_RETAINED = 0.4  # of what the other columns said of this one; with more left, the relation has merely aged
_INTACT = 0.9  # of the same; with more left, the relation holds
_GROWN_TAIL = 0.15  # of the rows; a season can carry this many beyond the old values
_ALL = 0.9  # of the rows
_NEW_CROWD = 4.0  # times its share of the rows, at which a segment is new customers
_CALENDAR_LEVELS = 5  # a flag may meet its first holiday, but a weekday has no exceptions
_EACH_WAY = 0.2  # of the rows
_FAR_MOVE = 1.2  # standard deviations of the ranks, which all but leaves the old range
_GROSS_ROWS = 1.5  # nats by which the struck rows' labels fit worse than usual


def inputs_prove(fault: Hypothesis, verdict: Verdict, past: Past, evidence: Evidence) -> bool:
    """Whether no state of the world would give these values, so that it may page before labels come."""
    account, column, limit = verdict.account, past.columns[0], evidence.parameters.evidence
    signal, strength = fault.figures.get("alarm_signal"), fault.figures.get("alarm", 0)
    if is_new_crowd(fault, evidence):
        return False
    if strength >= 1 and signal in (Signal.MISSING, Signal.FAR):
        return True
    if evidence.is_seasonal(column) or (
        account.kind == "new_category" and not (_is_exact(account) or account.repair.sources)
    ):
        return False  # new months and new codes come all the time; only a renaming is surely a fault
    if strength < 1 and evidence.is_clumped(column):  # a heat wave may double a temperature, but does no more
        is_gross = account.kind == "units" and (account.repair.offset or abs(np.log(account.repair.factor)) > GROSS)
        return bool(
            is_gross and signal == Signal.OUTSIDE and fault.figures["rise"] > _ALL and verdict.by_inputs >= limit
        )
    if strength < 1:
        return strength > 0 and _is_exact(account) and verdict.by_inputs >= 2 * limit
    if signal == Signal.RELATION:
        return _relation_proves(verdict, strength, past, evidence)
    return _values_prove(fault, verdict, past, evidence)


def _values_prove(fault: Hypothesis, verdict: Verdict, past: Past, evidence: Evidence) -> bool:
    """For an alarm on the column's own values."""
    account, column, limit = verdict.account, past.columns[0], evidence.parameters.evidence
    signal, rise = fault.figures["alarm_signal"], fault.figures["rise"]
    if signal == Signal.UNSEEN and past.is_ordered and rise >= _NEW_VALUES and not evidence.is_clumped(column):
        return True
    is_named = _is_exact(account) or bool(account.repair.values)
    if not is_named and (evidence.is_aggregate(column) or (signal == Signal.SPIKE and evidence.is_clumped(column))):
        return False  # groups go their own way, and the weather repeats itself
    if signal == Signal.MOVED:  # one day's move within the old range may be an echo of the weather
        lasts = abs(rise) >= _FAR_MOVE and evidence.age(fault.onset) > 0
        return verdict.by_inputs >= limit and (account.kind == "units" or lasts)
    is_slight = signal == Signal.SPIKE or rise < _GROWN_TAIL
    if is_slight and signal == Signal.RECURRING:
        return False  # regular customers come back
    is_told = past.conditional.usual > RELATED or (signal == Signal.SPIKE and account.repair.action == "impute")
    if is_slight and is_told and verdict.retained > _INTACT and not (is_named or account.repair.sound):
        return False  # it goes with the other columns as well as ever, and a tail or a value has grown
    return verdict.by_inputs >= limit / 2


def _relation_proves(verdict: Verdict, strength: float, past: Past, evidence: Evidence) -> bool:
    """For an alarm on how the column goes with the others."""
    column, limit, is_exact = past.columns[0], evidence.parameters.evidence, _is_exact(verdict.account)
    if evidence.is_aggregate(column) and not is_exact and verdict.retained > 0 and not verdict.account.repair.values:
        return False  # a few groups have gone their own way
    is_lost = verdict.retained < _RETAINED
    if evidence.is_daily(column):
        if verdict.is_usual:
            return False  # no holiday is no news, whatever the other columns say
        is_calendar = past.cells.count >= _CALENDAR_LEVELS and past.conditional.is_certain
        if is_lost and strength >= 1.5 and (verdict.mixes_a_day or is_calendar):
            return True
    return verdict.by_inputs >= (limit / 2 if is_lost else limit if is_exact else np.inf)


def _is_exact(account: Account) -> bool:
    return account.kind in ("units", "swap") or account.repair.action in ("rename", "recode")


def is_new_crowd(fault: Hypothesis, evidence: Evidence) -> bool:
    """Whether its rows are those of one group that has come in force, such as a ward with a backlog of its own."""
    within = fault.rows.within
    if not within or not (within.column in evidence.recent.model_columns or evidence.is_aggregate(fault.columns[0])):
        return False
    now, usual = (rows.meet(within).mean() for rows in (evidence.rows(fault.onset), evidence.before(fault.onset)))
    return bool(now >= _NEW_CROWD * usual)


def is_shown(fault: Hypothesis, evidence: Evidence) -> bool:
    """Whether the inputs plainly show something that is worth a notice, although it may be true of the world."""
    plain = fault.kind in ("missing", "stuck", "new_category") and fault.figures["alarm_signal"] < Signal.RELATION
    alarmed = fault.figures["alarm"] >= 1 and fault.figures["by_inputs"] > -evidence.parameters.evidence
    return plain and alarmed and not evidence.is_seasonal(fault.columns[0]) and not is_new_crowd(fault, evidence)


def labels_prove(fault: Hypothesis, past: Past, evidence: Evidence) -> bool:
    """A model that is out of season gains from many a repair, and did so before the onset too."""
    assert fault.repair
    parameters, figures, limit = evidence.parameters, fault.figures, evidence.parameters.evidence
    suspected = figures["alarm"] > 0 and figures["by_inputs"] >= limit / 3
    if evidence.is_seasonal(past.columns[0]) or is_new_crowd(fault, evidence):
        return False
    if not suspected and (fault.fit < limit or figures["by_labels"] < limit / 3):
        return False
    sides = list(evidence.comparable(fault.onset, fault.onset))
    if within := fault.rows.within:
        sides = [each.take(each.rows.meet(within)) for each in sides]
    if not len(sides[0].loss) or not len(sides[1].loss):
        return False
    model = LabelModel(sides[1], evidence.reference.calibration)
    signals, (raised, _) = zip(
        *(label_signal(fault.repair, past, each.rows, model, evidence) for each in sides), strict=True
    )
    after, before = (DailyMeans.of(signal, side.rows) for signal, side in zip(signals, sides, strict=True))
    if not after.rows:
        return False
    struck, alike = np.isfinite(signals[0]), np.isfinite(signals[1]) if before.rows else slice(None)
    fits = [model.log_density(each) for each in sides]
    lost = float(fits[1][alike].mean() - fits[0][struck].mean())
    # Where several inputs of the same rows are broken, no one repair helps; but those rows alone fit badly.
    is_gross = lost >= max(_GROSS_ROWS, limit / after.rows) and figures["alarm_signal"] < Signal.RELATION
    if suspected and is_gross and not struck.all() and fits[1].mean() - fits[0][~struck].mean() < lost / 3:
        return True
    if fault.fit < limit or figures["by_labels"] < limit / 3 or after.mean <= 0:
        return False
    # A repair that helps only the rows that it moves one way has found a shift of their labels.
    ways = [own for way in (raised, ~raised) if len(own := signals[0][struck & way]) >= _EACH_WAY * after.rows]
    if not suspected and min(own.mean() for own in ways) <= 0:
        return False
    if before.rows:
        rise, error = after.rise_from(before)
        # The inputs are a second witness, which no season has swayed.
        both = fault.is_exact and min(figures["by_inputs"], figures["by_labels"]) >= limit / 2
        if before.mean > -after.mean / 4 or rise < (parameters.confirm_z if both else parameters.step_z) * error:
            return False
    return lost >= after.mean / 3 and (len(after.days) >= 2 or suspected)
