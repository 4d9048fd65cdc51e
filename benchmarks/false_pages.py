"""Counts pages on healthy simulated traffic, against the budget. Run it with `make false-pages`."""

import argparse
from datetime import timedelta

import pandas as pd

from benchmarks.calm_world import FIRST_DAY, CalmWorld, Scenario
from monitor import analyze

REFERENCE_DAYS = 90
ALL_TROUBLES = {"weekdays": True, "lingering": 0.5, "heavy_tails": True}
SCENARIOS = {
    "plain": Scenario(),
    "30 rows": Scenario(rows=30),
    "weekdays": Scenario(weekdays=True),
    "autocorrelated": Scenario(lingering=0.6),
    "heavy tails": Scenario(heavy_tails=True),
    "rare class": Scenario(rare_class=True),
    "all, 30 rows": Scenario(rows=30, **ALL_TROUBLES),
    "all, 5,000 rows": Scenario(rows=5000, **ALL_TROUBLES),
    "all, 200 features": Scenario(features=200, rows=100, **ALL_TROUBLES),
}


def one_year(scenario: Scenario, seed: int, budget: float) -> pd.DataFrame:
    """The incidents after a new reference. No change counts as too small, so that only the tests hold pages back."""
    world = CalmWorld(scenario, seed)
    return analyze(
        world.model,
        world.traffic(REFERENCE_DAYS + 365),
        timestamp="scored_at",
        label="label",
        reference=(FIRST_DAY, FIRST_DAY + timedelta(days=REFERENCE_DAYS - 1)),
        false_pages_per_year=budget,
        min_added_loss=0,
        progress=False,
    ).incidents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), metavar="SCENARIO")
    parser.add_argument("--years", type=int, default=2)
    parser.add_argument("--budget", type=float, default=0.25)
    args = parser.parse_args()
    print(f"budget: {args.budget} false pages a year\n| scenario | years | pages | a year | notices a year |")
    for name in args.scenarios:
        found = pd.concat([one_year(SCENARIOS[name], seed, args.budget) for seed in range(args.years)])
        pages = (found["severity"] == "page").sum()
        rates = f"{pages / args.years:.2f} | {(len(found) - pages) / args.years:.2f}"
        print(f"| {name} | {args.years} | {pages} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
