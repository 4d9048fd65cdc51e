"""The whole detector on simulated years in which nothing breaks."""

from benchmarks.calm_world import Scenario
from benchmarks.false_pages import ALL_TROUBLES, one_year


def test_two_troubled_but_healthy_years_raise_no_page():
    """The budget allows half a page in two years. `make false-pages` measures the rate itself."""
    scenarios = [Scenario(rows=30, **ALL_TROUBLES), Scenario(rows=500, lingering=0.5)]
    years = [one_year(scenario, seed, budget=0.25) for seed, scenario in enumerate(scenarios)]
    assert [list(found.summary[found.severity == "page"]) for found in years] == [[], []]
