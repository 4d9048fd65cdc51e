"""What must hold of each diagnosis in the registry."""

from dataclasses import replace
from functools import cache

import pytest

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.registry import DIAGNOSES
from monitor.incidents.records import from_state, record_of, to_state
from monitor.incidents.selection import Condition
from monitor.incidents.sentence import WHEN
from tests.diagnosis.claims import check_claims
from tests.diagnosis.scenarios import SCENARIOS
from tests.support.life import ONSET, ordinal, pages_of, shop_life
from tests.support.shop import day

every_diagnosis = pytest.mark.parametrize("name", SCENARIOS)
_SLICES = {"age": Condition("age", low=70), "till": Condition("till", ("20",)), "urgent": Condition("urgent", ("1",))}


def incident_of(name, number):
    [incident] = [
        each
        for each in SCENARIOS[name].replayed.by_day[number]
        if each.lead.origin == SCENARIOS[name].origin and (each.is_page or each.lead.kind == name)
    ]
    return record_of(incident)


@cache
def healthy_evidence():
    return shop_life().history(shop_life().frame(), ONSET + 9).evidence()


def test_each_diagnosis_has_a_scenario():
    found = {
        each.lead.diagnosis for scenario in SCENARIOS.values() for each in scenario.replayed.by_day[scenario.end - 1]
    }
    assert found == DIAGNOSES.keys()


@every_diagnosis
def test_it_is_found_with_its_kind_features_and_onset(name):
    scenario = SCENARIOS[name]
    found = incident_of(name, scenario.end - 1)
    assert (found["severity"], found["origin"], found["kind"]) == (scenario.severity, scenario.origin, scenario.kind)
    assert set(found["features"]) == scenario.features
    assert (found["started_on"], found["resolved_on"]) == (day(ONSET), None)
    assert found["opened_on"] <= day(ONSET + scenario.opens_within)
    assert " since 11 March 2022" in found["summary"]
    assert len(pages_of(scenario.replayed.incidents)) == (scenario.severity == "page")


@every_diagnosis
def test_a_restart_in_mid_fault_changes_nothing(name):
    scenario = SCENARIOS[name]
    eve, whole = scenario.end - 3, scenario.replayed
    assert whole.by_day[eve]
    assert from_state(to_state(whole.by_day[eve])) == whole.by_day[eve]
    restarted = scenario.history.replay(eve + 1, scenario.end, state=whole.state(eve))
    assert restarted.incidents == whole.on(scenario.end)


@every_diagnosis
def test_it_resolves_after_recovery_and_then_speaks_of_the_past(name):
    scenario = SCENARIOS[name]
    found = incident_of(name, scenario.end + scenario.closes_within)
    assert found["resolved_on"]
    assert found["resolved_on"] >= day(scenario.end)
    assert " from 11 March 2022 to " in found["summary"]
    assert not [
        word for word in (" since ", " is at ", " has ", " have ", "Withdrawn", WHEN) if word in found["summary"]
    ]


@pytest.mark.parametrize("name", [name for name, each in SCENARIOS.items() if each.severity == "page"])
def test_its_sentence_is_true_while_it_lasts_and_afterwards(name):
    scenario = SCENARIOS[name]
    for today in (scenario.end - 1, scenario.end + scenario.closes_within):
        check_claims(scenario.life(), scenario.rows, incident_of(name, today), today)


@pytest.mark.parametrize("name", DIAGNOSES)
def test_healthy_rows_do_not_bear_out_a_false_alarm(name):
    diagnosis, evidence = DIAGNOSES[name], healthy_evidence()
    alarms = [
        Alarm(signal, (column,), ordinal(ONSET), 2.0, effect, rows=rows if signal == Signal.RESIDUAL else None)
        for signal in Signal
        for column, rows in _SLICES.items()
        for effect in ((1e-5, -1e-5) if signal >= Signal.RESIDUAL else (1e-5,))
    ]
    own = [each for each in alarms if each.signal in diagnosis.signals] or alarms[:1]
    assert not any(diagnosis.propose(alarm, replace(evidence, alarms=alarms)) for alarm in own)
