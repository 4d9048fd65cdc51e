"""How the monitor tells faults that it was not built for, in real series, with labels at hand and with none yet.

python -m benchmarks.unforeseen [--worlds stops hotel] [--without-shap-loss]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.detection import WORLDS, without_shap_loss
from benchmarks.detection_cases import first_model, losses, predictions
from benchmarks.real_worlds import World
from benchmarks.unforeseen_faults import FAULTS, Fault, Target
from monitor import analyze

FAULT_DAYS = 8
LEAST_HARM, GROSS_HARM = 0.1, 0.5  # of the reference's loss; the latter on the first day
NAMES = ("missing", "stuck", "units", "swap", "new_category", "scrambled")
_FEW_VALUES = 12


def outcomes(name: str) -> Iterator[dict[str, Any]]:
    world = WORLDS[name]()
    model, rng = first_model(world), np.random.default_rng(0)
    healthy = world.rows[world.rows["day"] >= world.training_days]
    healthy = healthy.assign(prediction=predictions(world, model, healthy))
    reference = healthy[healthy["day"] < world.first_watched]
    ranked = _by_importance(world, model, reference)
    numbers = [each for each in ranked if healthy[each].dtype == float and healthy[each].nunique() > _FEW_VALUES]
    code = next(each for each in ranked if each not in numbers)
    for number, (title, fault) in enumerate(FAULTS.items()):
        onset = world.first_watched + 30 + 3 * number
        clean = healthy[healthy["day"] < onset + FAULT_DAYS]
        after = clean[clean["day"] >= onset]
        target = Target(after, clean[clean["day"].between(onset - 28, onset - 1)], numbers, code, rng)
        column = {"input": numbers[0], "label": "label", "serving": "prediction"}[fault.origin]
        broken = after.assign(**{column: fault.strike(target)})
        if fault.origin == "input":
            broken["prediction"] = predictions(world, model, broken)
        added = (losses(world, broken) - losses(world, after)) / losses(world, reference).mean()
        harm, is_gross = float(added.mean()), added[after["day"] == onset].mean() >= GROSS_HARM
        rows = pd.concat([clean[clean["day"] < onset], broken])
        for labelled in (True, False)[: 1 + (fault.origin != "label")] if abs(harm) >= LEAST_HARM else ():
            pages = _pages(world, model, rows, labelled, onset)
            case = {"world": name, "fault": title, "labelled": labelled, "harm": harm, "gross": is_gross}
            yield case | _marks(pages, fault, column, harm)


def _by_importance(world: World, model: Any, rows: pd.DataFrame) -> list[str]:
    def loss_without(name: str) -> float:
        shuffled = rows.assign(**{name: rows[name].sample(frac=1, random_state=0).array})
        return float(losses(world, rows.assign(prediction=predictions(world, model, shuffled))).mean())

    return sorted(world.features, key=loss_without, reverse=True)


def _pages(world: World, model: Any, rows: pd.DataFrame, labelled: bool, onset: int) -> pd.DataFrame:
    """Those from the onset on, with the days until each."""
    is_reference, at = rows["day"] < world.first_watched, world.first_day + pd.to_timedelta(rows["day"], unit="D")
    found = analyze(
        model,
        rows.assign(scored_at=at, label=rows["label"].where(is_reference | labelled)).drop(columns="day"),
        timestamp="scored_at",
        label="label",
        prediction="prediction",
        reference=(at[is_reference].min(), at[is_reference].max()),
        progress=False,
    ).incidents
    found["delay"] = [(day - world.first_day).days - onset for day in found["opened_on"]]
    return found[(found["severity"] == "page") & (found["delay"] >= 0)].sort_values("delay")


def _marks(pages: pd.DataFrame, fault: Fault, column: str, harm: float) -> dict[str, Any]:
    told = pages.to_dict("records")
    struck = [column] * (fault.origin == "input")

    def is_right(page: dict[str, Any]) -> bool:
        return (
            page["origin"] == fault.origin and not page["withdrawn"] and list(page["features"][: len(struck)]) == struck
        )

    def is_untrue(page: dict[str, Any]) -> bool:
        accuses = page["origin"] == "input" and list(page["features"]) != struck
        return accuses or (page["kind"] in NAMES and page["kind"] not in fault.kinds)

    right = next(filter(is_right, told), None)
    return {
        "paged": bool(told),
        "placed": bool(right),
        "first night": bool(right) and right["delay"] == 0,
        "honest": bool(right) and 0.5 <= (right["added_loss"] or 0) / harm <= 2,
        "untrue": sum(map(is_untrue, told)),
        "extra": max(len(told) - 1, 0),
        "said": told[0]["summary"][:150] if told else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", nargs="+", choices=list(WORLDS), default=list(WORLDS))
    parser.add_argument("--without-shap-loss", action="store_true", help="Raise no alarm on the SHAP loss series.")
    options = parser.parse_args()
    with without_shap_loss(options.without_shap_loss):
        marked = pd.DataFrame([each for name in options.worlds for each in outcomes(name)])
    marked["first night"] &= marked["gross"]
    counted = ["paged", "placed", "honest", "gross", "first night", "untrue", "extra"]
    for by in ("labelled", "fault"):
        groups = marked.groupby(by, sort=False)
        print(pd.concat([groups.size().rename("cases"), groups[counted].sum()], axis=1).to_string(), end="\n\n")
    print(marked[~marked["placed"] | (marked["untrue"] > 0)].drop(columns=counted).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
