"""Counts pages on healthy simulated traffic, against the budget. Run it with `make false-pages`."""

import argparse
from datetime import timedelta

from benchmarks.calm_world import FIRST_DAY, CalmWorld, Scenario
from monitor.incidents.incident import Incident
from monitor.incidents.scene import Policy

REFERENCE_DAYS = 90
ALL_TROUBLES = {"weekdays": True, "lingering": 0.5, "heavy_tails": True}
SCENARIOS = {
    "plain": Scenario(),
    "30 rows": Scenario(rows=30),
    "a million rows": Scenario(rows=1_000_000),
    "weekdays": Scenario(weekdays=True),
    "autocorrelated": Scenario(lingering=0.6),
    "heavy tails": Scenario(heavy_tails=True),
    "rare class": Scenario(rare_class=True),
    "all, 30 rows": Scenario(rows=30, **ALL_TROUBLES),
    "all, a million rows": Scenario(rows=1_000_000, weekdays=True, lingering=0.5),
    "all, 2,000 features": Scenario(features=2000, rows=100, **ALL_TROUBLES),
}


def one_year(scenario: Scenario, seed: int, budget: float) -> list[Incident]:
    """The incidents after a new reference. No change counts as too small, so that only the tests hold pages back."""
    world = CalmWorld(scenario, seed)
    watch = world.watch(REFERENCE_DAYS, Policy(budget, min_added_loss=0))
    for offset in range(REFERENCE_DAYS, REFERENCE_DAYS + 365):
        day = FIRST_DAY + timedelta(days=offset)
        watch.step(day, world.sums(day), final=True)
    return watch.ledger.incidents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), metavar="SCENARIO")
    parser.add_argument("--years", type=int, default=20)
    parser.add_argument("--budget", type=float, default=0.25)
    args = parser.parse_args()
    print(f"budget: {args.budget} false pages a year\n| scenario | years | pages | a year | notices a year |")
    for name in args.scenarios:
        found = [each for seed in range(args.years) for each in one_year(SCENARIOS[name], seed, args.budget)]
        pages = sum(each.is_page for each in found)
        rates = f"{pages / args.years:.2f} | {(len(found) - pages) / args.years:.2f}"
        print(f"| {name} | {args.years} | {pages} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
