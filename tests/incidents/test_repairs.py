import pandas as pd

from monitor.diagnosis.renaming import old_names
from monitor.incidents.repair import Repair, repaired


def test_shares_pair_names_that_are_spelled_unalike():
    new, vanished = {"x1": 0.11, "x2": 0.48}, {"north": 0.5, "south": 0.1, "east": 0.02}
    assert old_names(new, vanished, rows=1000) == {"x1": "south", "x2": "north"}


def test_a_busy_new_value_is_not_a_rare_one_renamed():
    assert old_names({"ward 7": 0.4}, {"ward 1": 0.02}, rows=1000) == {}


def test_a_name_is_put_back_in_every_column_that_shares_it():
    trips = pd.DataFrame({"origin": ["LHR2", "JFK", None], "dest": ["JFK", "LHR2", "LHR2"]}, dtype="category")
    mended = repaired(trips, Repair("rename", ("origin", "dest"), ("LHR2", "LHR")))
    assert mended.astype(object).fillna("").to_numpy().tolist() == [["LHR", "JFK"], ["JFK", "LHR"], ["", "LHR"]]


def test_values_trade_places():
    rows = pd.DataFrame({"code": [6.0, 13.0, 20.0], "name": pd.Categorical(["6", "13", "20"])})
    mended = repaired(rows, Repair("swap_values", ("code", "name"), ("6", "13")))
    assert mended.to_dict("list") == {"code": [13, 6, 20], "name": ["13", "6", "20"]}
