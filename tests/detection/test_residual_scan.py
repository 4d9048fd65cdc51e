"""The sequential test on the labels."""

from monitor.detection.alarm import Signal
from monitor.detection.residual_scan import Interventions
from tests.support.life import ONSET, ordinal, shop_life


def alarms(rows, last, *faults):
    evidence = shop_life().history(rows, last).evidence()
    found = evidence.recent.scan_of(evidence.reference).alarms(Interventions(frozenset(map(ordinal, faults))))
    return [each for each in found if each.strength >= 1]


def test_a_step_is_told_with_its_rows_onset_and_direction():
    rows = shop_life().frame()
    rows.loc[(rows.day >= ONSET) & (rows.till == "20"), "label"] -= 2
    first = next(each for each in alarms(rows, ONSET + 6) if each.signal == Signal.RESIDUAL)
    assert (str(first.rows), first.onset, first.gradual) == ("till is 20", ordinal(ONSET), False)
    assert first.effect < 0


def test_one_day_however_wild_is_no_alarm():
    rows = shop_life().frame()
    rows.loc[(rows.day == ONSET) & (rows.till == "20"), "label"] += 1e6
    assert alarms(rows, ONSET) == alarms(rows, ONSET + 1) == []


def test_a_known_fault_hides_its_own_course_but_not_a_later_step():
    rows = shop_life().frame()
    rows.loc[(rows.day >= ONSET) & (rows.till == "20"), "label"] += 3
    assert alarms(rows, 90, ONSET) == []
    rows.loc[(rows.day >= 84) & (rows.till == "20"), "label"] += 3
    assert ("till is 20", ordinal(84)) in {(str(each.rows), each.onset) for each in alarms(rows, 90, ONSET)}
