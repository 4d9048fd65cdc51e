"""The repairs that the report makes again, from their stored form."""

import numpy as np
import pandas as pd

from monitor.incidents.repair import Repair
from monitor.traffic.rows import Rows
from monitor.watching.repairing import repaired_exactly


def repaired(features, repair, where=(True, True, True)):
    log = {"id": ["a", "b", "c"], "day": pd.Timestamp("2022-01-10"), "label": None, "prediction": np.nan, "weight": 1.0}
    rows = Rows(features, pd.DataFrame(log))
    return repaired_exactly(rows, repair, np.array(where), rows)


def test_a_name_is_put_back_in_every_column_that_shares_it():
    trips = pd.DataFrame({"origin": ["LHR2", "JFK", None], "dest": ["JFK", "LHR2", "LHR2"]}, dtype="category")
    mended = repaired(trips, Repair("rename", ("origin", "dest"), ("LHR2", "LHR")))
    assert mended.astype(object).fillna("").to_numpy().tolist() == [["LHR", "JFK"], ["JFK", "LHR"], ["", "LHR"]]


def test_values_trade_places():
    rows = pd.DataFrame({"code": [6.0, 13.0, 20.0], "name": pd.Categorical(["6", "13", "20"])})
    mended = repaired(rows, Repair("swap_values", ("code", "name"), ("6", "13")))
    assert mended.to_dict("list") == {"code": [13, 6, 20], "name": ["13", "6", "20"]}


def test_the_flags_of_a_block_are_recoded_in_the_chosen_rows_alone():
    flags = pd.DataFrame(np.eye(3), columns=list("abc"))
    mended = repaired(flags, Repair("recode", tuple("abc"), tuple("abbcca")), where=(True, True, False))
    assert mended.to_numpy().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
