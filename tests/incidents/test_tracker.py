"""Identity and life cycle, with no rows and no model."""

from dataclasses import replace

import pytest

from monitor.incidents.incident import Harm, Hypothesis, Incident, State
from monitor.incidents.tracker import IncidentTracker

ESTIMATED, CONFIRMED = Harm(0.3, 100, 101, earned=True), Harm(0.3, 100, 101, confirmed=True, earned=True)
REFUTED = Harm(0.0, 100, 103, refuted=True)


def broken(column="age", onset=100, kind="missing", **fields):
    return Hypothesis("input", kind, "input", (column,), onset, onset, **{"sure": True} | fields)


def shifted(*columns, onset=100, direction=1.0):
    kind = "shift" if columns else "model_wide"
    return Hypothesis(kind, kind, "world", columns, onset, onset, vague=True, figures={"direction": direction})


def tracking(*hypotheses, harm=CONFIRMED):
    tracker = IncidentTracker([], near=3, relapse_days=14)
    for each in hypotheses:
        tracker.enter([each], [], each.onset + 1, "1")
        tracker.weigh(len(tracker.incidents) - 1, harm, each.onset + 1)
    return tracker


def mend(tracker, calm, today):
    tracker.review(0, [replace(part, calm=calm, ended=True) for part in tracker.incidents[0].parts], today)


@pytest.mark.parametrize(
    ("harm", "paged"), [(ESTIMATED, 101), (REFUTED, None), (replace(CONFIRMED, earned=False), None)]
)
def test_a_page_needs_harm_that_earns_it(harm, paged):
    [incident] = tracking(broken(), harm=harm).incidents
    assert (incident.paged, incident.is_open) == (paged, True)


def test_a_page_that_no_longer_does_harm_is_resolved_with_the_harm_that_it_did():
    tracker = tracking(broken())
    tracker.weigh(0, Harm(0.0, 120, 147, refuted=True), 147)
    assert [(each.state, each.resolved, each.harm) for each in tracker.incidents] == [(State.RESOLVED, 147, CONFIRMED)]


@pytest.mark.parametrize(("harm", "resolved"), [(CONFIRMED, None), (REFUTED, 130)])
def test_labels_confirm_or_withdraw_the_same_page(harm, resolved):
    tracker = tracking(broken(), harm=ESTIMATED)
    tracker.weigh(0, harm, 130)
    [page] = tracker.incidents
    assert (page.paged, page.harm, page.resolved, page.state == State.WITHDRAWN) == (
        101,
        harm,
        resolved,
        bool(resolved),
    )


@pytest.mark.parametrize(("calm", "withdrawn"), [(110, False), (100, True)])
def test_a_page_that_shows_on_none_of_its_days_is_withdrawn(calm, withdrawn):
    mend(tracker := tracking(broken()), calm, 114)
    assert [(each.recovered, each.resolved, each.state == State.WITHDRAWN) for each in tracker.incidents] == [
        (calm, 114, withdrawn)
    ]


def test_inputs_that_break_together_are_one_incident_until_the_last_is_mended():
    tracker = tracking(broken("age"), broken("till", 100, "stuck"), broken("region", 101))
    assert [each.columns for each in tracker.incidents] == [("age", "till"), ("region",)]
    age, till = tracker.incidents[0].parts
    tracker.review(0, [replace(age, calm=110, ended=True), till], 114)
    assert tracker.open() == [0, 1]


@pytest.mark.parametrize(
    ("harm", "columns"), [(replace(ESTIMATED, earned=False), ("till", "age")), (CONFIRMED, ("age", "till"))]
)
def test_a_sure_break_is_named_before_a_suspicion_unless_that_has_paged(harm, columns):
    [incident] = tracking(broken("age", sure=False), broken("till"), harm=harm).incidents
    assert incident.columns == columns


@pytest.mark.parametrize(("onset", "started"), [(128, [100]), (129, [100, 129])])
def test_a_fault_that_is_soon_back_is_the_same_incident(onset, started):
    mend(tracker := tracking(broken()), 110, 114)
    tracker.enter([broken(onset=onset)], [], onset + 1, "1")
    assert [each.started for each in tracker.incidents] == started
    assert not any(each.lead.covers(120) for each in tracker.incidents)
    assert len(tracker.open()) == 1


def test_the_days_of_a_closed_incident_do_not_reopen_it():
    mend(tracker := tracking(broken()), 110, 114)
    tracker.enter([broken(onset=102)], [], 115, "1")
    assert tracker.open() == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (broken(kind="swap", values=("1", "4")), broken(onset=120, kind="swap", values=("4", "0"))),
        (broken(), broken(onset=120, kind="stuck")),
        (shifted("till"), shifted("till", onset=120, direction=-1.0)),
    ],
)
def test_another_fault_of_the_same_column_is_another_incident(first, second):
    assert [each.lead for each in tracking(first, second).incidents] == [first, second]


@pytest.mark.parametrize(("onset", "kinds"), [(101, ["units"]), (110, ["model_wide", "units"])])
def test_a_model_wide_page_goes_to_the_input_that_broke_with_it(onset, kinds):
    tracker = tracking(shifted())
    tracker.enter([broken(onset=onset, kind="units")], [0], 111, "1")
    assert [each.lead.kind for each in tracker.incidents] == kinds
    assert tracker.incidents[0].paged == 101


def test_a_break_beside_a_drift_does_not_take_its_id():
    tracker = tracking(drift := replace(shifted("till"), kind="drift"))
    tracker.enter([broken("till", onset=108)], [0], 108, "1")
    assert [each.lead for each in tracker.incidents] == [drift, broken("till", onset=108)]


def test_a_stored_page_keeps_its_id_and_day_whether_or_not_it_is_found_again():
    tracker = tracking(broken(onset=101))
    tracker.adopt(Incident((broken(),), 100, 100, "1", paged=100, id=7))
    tracker.adopt(Incident((broken("till"),), 100, 100, "1", paged=103, id=8))
    assert [(each.id, each.columns, each.paged) for each in tracker.incidents] == [
        (7, ("age",), 100),
        (8, ("till",), 103),
    ]
