"""The look at the unfinished day, on real series with a row or a few each hour. Run it with `make bench-hourly`.

Every hour of every day after the reference gets a look, on the untouched series. Then gross breaks are put in, each at
a random hour of its own day, and the looks go on until one pages or the day ends.
"""

import argparse
from dataclasses import replace
from datetime import timedelta

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.real_worlds import World, airports, demand, stops
from monitor import analyze
from monitor.remedies.trying import without_labels
from monitor.remedies.unfinished_day import GROSS_HARM, gross_breaks
from monitor.traffic.rows import Rows
from monitor.watching.driver import Driver

WORLDS = {world.__name__: world for world in (demand, airports, stops)}


def in_world(world: World, days: int, every: int) -> dict[str, list]:
    """The false pages, and each break's hours to its page. A break is put in on every so many days."""
    rows = world.rows[world.rows.day < world.first_watched + days]
    training, objective = rows[rows.day < world.training_days], "binary" if world.task == "binary" else "l2"
    options = {"objective": objective, "verbose": -1, "num_threads": 1, "num_leaves": 15}
    model = lightgbm.train(options, lightgbm.Dataset(training[world.features], training.label), 100)
    rows = rows.assign(at=world.first_day + pd.to_timedelta(rows.day * 24 + rows.hour, "h"))
    reference = [world.first_day + timedelta(days=day) for day in (world.training_days, world.first_watched - 1)]
    result = analyze(model, rows, timestamp="at", label="label", reference=reference, progress=False)
    return looks(result, world.units, world.lost, every)


def looks(result, units: tuple, lost: str, every: int) -> dict[str, list]:
    history = result._findings.days
    watched, scorer, rng = history.watched, history.scorer, np.random.default_rng(0)
    driver, found = Driver([history]), {"days": history.tested[1:], "false": [], "hours": []}
    for number, (_, day) in enumerate(zip(driver.days(), history.tested[1:], strict=False)):
        whole = without_labels(Rows.concat(list(scorer.read_family(day, day))))
        hour = whole.log["at"].dt.hour.to_numpy()
        if false := first_page(driver.detector, watched, day, whole, 0):
            found["false"].append((day, *false))
        elif number % every == 0:
            start, (name, factor) = int(rng.integers(24)), units if number // every % 2 else (lost, np.nan)
            column = whole.features[name]
            broken = column.mask(hour >= start, np.nan if np.isnan(factor) else column * factor)
            struck = replace(whole, features=whole.features.assign(**{name: broken}))
            served, right = (scorer.explainer.score(each.features) for each in (struck, whole))
            loss = scorer.explainer.loss
            added = loss.value(served.margin, right.prediction) - loss.value(right.margin, right.prediction)
            if added.mean() >= GROSS_HARM * history.reference.mean_loss:
                logged = np.where(whole.log["prediction"].isna(), np.nan, served.prediction[:, 0])
                page = first_page(
                    driver.detector, watched, day, replace(struck, log=whole.log.assign(prediction=logged)), start
                )
                found["hours"].append(page[0] + 1 - start if page else np.inf)
    return found


def first_page(detector, watched, day, rows: Rows, first_hour: int) -> tuple[int, str] | None:
    """The last hour that the look had seen, and its words. A look without new rows would say the same."""
    paged = {each.noticed for each in detector.current() if each.is_page and each.is_open}
    hour = rows.log["at"].dt.hour.to_numpy()
    for last in np.unique(hour[hour >= first_hour]).tolist():
        if new := gross_breaks(detector, day, [(watched, rows.take(hour <= last))], lambda it: it.noticed not in paged):
            return last, new[0].lead.present_tense
    return None


def told(name: str, found: dict[str, list]) -> str:
    hours = np.array(found["hours"], dtype=float)
    lines = [
        f"{name}: {len(found['false'])} false pages in {len(found['days'])} days; {np.isfinite(hours).sum()} of "
        f"{len(hours)} gross breaks paged on their day; median hours: {np.median(hours) if len(hours) else '-'}"
    ]
    return "\n".join([*lines, *(f"  {day} at {hour + 1}:00: {words}" for day, hour, words in found["false"])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS), metavar="WORLD")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--every", type=int, default=5)
    args = parser.parse_args()
    for name in args.worlds:
        print(told(name, in_world(WORLDS[name](), args.days, args.every)), flush=True)


if __name__ == "__main__":
    main()
