import numpy as np
import pandas as pd

from monitor.repairs import recode
from monitor.repairs.likelihood import Trial
from monitor.repairs.past import Past
from tests.support.samples import sample_of


def test_no_code_is_swapped_with_itself():
    """Labels can speak for a code's own cell, as that also holds the numbers next to it."""
    rows = sample_of(pd.DataFrame({"hour": np.random.default_rng(0).integers(4, size=600).astype(float)}))
    trial = Trial(Past(("hour",), rows, rows, [], is_code=True), rows, 1.0)
    assert "swap" not in [each.kind for each in recode.accounts(trial, np.diag([9.0, 0, 0, 0]))]
