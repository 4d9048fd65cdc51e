"""The whole detector on simulated years in which nothing breaks."""

from benchmarks.calm_world import Scenario
from benchmarks.false_pages import ALL_TROUBLES, one_year


def test_troubled_but_healthy_years_stay_near_the_budget():
    scenarios = [Scenario(rows=30, **ALL_TROUBLES), Scenario(rows=500, lingering=0.5)]
    years = [one_year(scenario, seed, budget=0.25) for seed, scenario in enumerate(scenarios)]
    pages = sum((found["severity"] == "page").sum() for found in years)
    assert pages <= 2  # half a page is allowed on average; more than two has a chance of 1.4%
