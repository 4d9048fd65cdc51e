"""How many faults each method pages for, how soon, and how often it pages for nothing.

    python -m benchmarks.detection [--seeds 1 2] [--worlds hospital loans homes] [--keep FOLDER]

The monitor runs with its default settings through its ordinary ingest and run.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import skops.io

from benchmarks import detection_rivals as rivals
from benchmarks import detection_worlds as worlds
from benchmarks.detection_worlds import DAYS, FAULTS, HARMLESS, ONSET, REFERENCE_DAYS, WORLDS
from monitor import LossExplainer
from monitor.operations.ingest import ingest_file
from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from monitor.project.project import Project

BACKGROUND_ROWS = 100  # as many as shap uses


def monitor_pages(world, model, rows):
    """A page counts as naming only its first feature."""
    settings = {
        "model": "model.skops",
        "task": world.task,
        "columns": {"id": "id", "timestamp": "scored_at", "label": "label"},
        "reference": {"start": str(worlds.date_of(0)), "end": str(worlds.date_of(REFERENCE_DAYS - 1))},
    }
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        skops.io.dump(model, folder / "model.skops")
        rows.drop(columns="day").to_parquet(folder / "rows.parquet")
        (folder / "monitor.yaml").write_text(json.dumps({"models": {"world": settings}}))
        with Project.open(folder / "monitor.yaml", f"sqlite:///{folder / 'monitor.db'}") as project:
            ingest_file(project, "world", folder / "rows.parquet")
            run_model(project, "world")
            pages = [each for each in list_incidents(project) if each["severity"] == "page"]
    return {"this monitor": [((page["opened_on"] - worlds.FIRST_DAY).days, page["features"][:1]) for page in pages]}


def rival_pages(world, model, rows):
    features, day = rows[model.feature_names_in_], rows["day"].to_numpy()
    background = features[day < REFERENCE_DAYS].sample(BACKGROUND_ROWS, random_state=0)
    explained = LossExplainer(model, background).explain(features, rows["label"])
    whole, by_column = rivals.evidently_preset(features, day)
    return {
        "total-loss chart": rivals.total_loss_chart(explained.values.sum(axis=1) + explained.base_values, day),
        "Evidently, data set": whole,
        "Evidently, any column": by_column,
        "shap's t-test": rivals.shap_monitoring_test(explained.values, explained.features, day),
    }


def judge(pages, guilty):
    """A page is right if it comes after the onset and names a feature at fault, or names none at all."""
    after = [(day, set(features)) for day, features in pages if day >= ONSET]
    right = [day for day, features in after if not features or features & set(guilty)]
    return {
        "pages": len(pages),
        "delay": min(right) - ONSET + 1 if right else None,
        "named": any(features & set(guilty) for _, features in after),
        "extra": len(after) - bool(right),
    }


def play_world(name, seed, pages_of):
    world, outcomes = WORLDS[name], []
    model = worlds.train(world, seed)
    for scenario in HARMLESS + FAULTS:
        print(f"{pages_of.__name__}: {name}, seed {seed}, {scenario}", file=sys.stderr)
        rows, guilty = worlds.play(world, scenario, seed)
        for method, pages in pages_of(world, model, rows).items():
            outcomes.append(
                {"method": method, "world": name, "seed": seed, "scenario": scenario} | judge(pages, guilty)
            )
    return outcomes


def summary(own):
    faults, years = own[own["scenario"].isin(FAULTS)], (DAYS - REFERENCE_DAYS) / 365
    row = {
        "faults paged": f"{faults['delay'].notna().sum()} of {len(faults)}",
        "feature named": f"{faults['named'].sum()}",
        "extra pages a fault": f"{faults['extra'].mean():.1f}",
    }
    for scenario, title in zip(HARMLESS, ("no change", "harmless mix"), strict=True):
        row[f"false a year: {title}"] = f"{own.loc[own['scenario'] == scenario, 'pages'].mean() / years:.1f}"
    for scenario in FAULTS:
        delay = np.median(faults.loc[faults["scenario"] == scenario, "delay"].astype(float).fillna(np.inf))
        row[f"days: {scenario}"] = f"{delay:g}" if np.isfinite(delay) else "missed"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--worlds", nargs="+", choices=list(WORLDS), default=list(WORLDS))
    parser.add_argument("--keep", type=Path, help="Save each part's outcomes here, and reuse those that are there.")
    options = parser.parse_args()
    outcomes = []
    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for seed in options.seeds:
            for name in options.worlds:
                for pages_of in (monitor_pages, rival_pages):
                    part = folder / f"{pages_of.__name__}-{name}-{seed}.json"
                    if not part.exists():
                        part.write_text(json.dumps(play_world(name, seed, pages_of)))
                    outcomes += json.loads(part.read_text())
    by_method = pd.DataFrame(outcomes).groupby("method", sort=False)
    print(pd.DataFrame({method: summary(own) for method, own in by_method}).to_string())


if __name__ == "__main__":
    main()
