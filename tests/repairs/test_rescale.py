import numpy as np
import pandas as pd

from monitor.incidents.repair import Repair
from monitor.repairs import rescale
from monitor.repairs.past import Past
from tests.support.samples import sample_of


def test_values_that_repeat_come_back_exactly_although_the_fault_rounded_its_factor():
    miles = np.random.default_rng(0).choice([94.0, 746, 1389, 2475, 4983], 600)
    earlier, miles = sample_of(pd.DataFrame({"distance": miles})), np.append(miles[1:], 301)  # a new route
    healthy, broken = (sample_of(pd.DataFrame({"distance": each})) for each in (miles, miles * 1.609))
    past = Past(("distance",), earlier, earlier, [], is_code=False)
    back, struck = rescale.apply(Repair("rescale", ("distance",), factor=1.609344), past, broken, np.zeros(600))
    assert struck.all()
    assert np.array_equal(back["distance"], healthy["distance"])
