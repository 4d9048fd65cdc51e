"""How many faults in real series each method pages for, how soon and how rightly, and how often it pages without one.

    python -m benchmarks.detection [--worlds stops hotel] [--only monitor|rivals] [--nannyml PYTHON] [--keep FOLDER]
        [--without-shap-loss]

The monitor runs with its default settings, through `analyze`.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

from benchmarks.detection_cases import LEAST_HARM, SCENARIOS, cases_of
from benchmarks.detection_rivals import rival_alarms
from benchmarks.real_worlds import DEVELOPMENT, HELD_OUT
from monitor import analyze
from monitor.detection.alarm import Signal
from monitor.diagnosis import detector

GROUPS = {"development": DEVELOPMENT, "held out": HELD_OUT}
WORLDS = DEVELOPMENT | HELD_OUT
MONITOR = "this monitor"


@contextmanager
def without_shap_loss(wanted: bool) -> Iterator[None]:
    """The detector without its alarms on the features' excess SHAP loss, to see what those are worth."""
    search = detector.search

    def deaf(evidence, alarms):
        return search(evidence, [each for each in alarms if each.signal != Signal.EXCESS])

    with patch.object(detector, "search", deaf) if wanted else nullcontext():
        yield


def monitor_alarms(world, case):
    """An incident counts as naming only its first feature, and a withdrawn one as naming a wrong one."""
    rows = case.rows.assign(scored_at=world.first_day + pd.to_timedelta(case.rows["day"], unit="D"))
    reference = rows["scored_at"][rows["day"] < world.first_watched]
    incidents = analyze(
        case.models if case.scenario.retrained else case.models["0"],
        rows.drop(columns=["day", "prediction", "loss"]),
        timestamp="scored_at",
        label="label",
        version="version" if case.scenario.retrained else None,
        reference=(reference.min(), reference.max()),
        segments=[world.segment[0]],
        progress=False,
    ).incidents
    return [
        {
            "severity": each.severity,
            "opened": (each.opened_on - world.first_day).days,
            "closed": None if pd.isna(each.resolved_on) else (each.resolved_on - world.first_day).days,
            "features": each.features[:1],
            "withdrawn": each.withdrawn,
            "kind": each.kind,
            "harm": each.added_loss,
            "summary": each.summary,
        }
        for each in incidents.itertuples()
    ]


def play(name, side, nannyml_python):
    """An outcome for each case and method: what was true, and the alarms."""
    world = WORLDS[name]()
    cases = {key: case for key, case in cases_of(world).items() if case.harm is None or case.harm >= LEAST_HARM}
    if side == "monitor":
        alarms = {key: {MONITOR: monitor_alarms(world, case)} for key, case in cases.items()}
    else:
        alarms = rival_alarms(world, cases, nannyml_python)
    return [
        {"world": name, "scenario": key, "method": method, "onset": case.onset, "feature": case.feature}
        | {"harm": case.harm, "days": int(case.rows["day"].max()) + 1 - world.first_watched, "alarms": own}
        for key, case in cases.items()
        for method, own in alarms[key].items()
    ]


def marks(outcome):
    """A page is for the fault if it begins after the onset and names the feature at fault, or names none at all."""
    scenario, onset, feature = SCENARIOS[outcome["scenario"]], outcome["onset"], outcome["feature"]
    pages = sorted((each for each in outcome["alarms"] if each["severity"] == "page"), key=lambda each: each["opened"])
    if scenario.kind is None:
        return {"pages": len(pages), "notices": len(outcome["alarms"]) - len(pages)}
    after = [page for page in pages if page["opened"] >= onset]
    standing = [page for page in after if not page.get("withdrawn")]
    named = [page for page in standing if feature in page["features"]]
    right = (named or [page for page in standing if not page["features"]] or [{}])[0]
    earlier = [page for page in pages if page["opened"] < onset and page["closed"] is None]
    slack = 1.5 if scenario.labelled else 2
    return {
        "paged": bool(after),
        "found": bool(named),
        "already on": not named and any(feature in page["features"] for page in earlier),
        "kind": bool(named) and right.get("kind") == scenario.kind,
        "honest": bool(named) and 1 / slack <= right.get("harm", 0) / outcome["harm"] <= slack,
        "delay": right["opened"] - onset + 1 if right else None,
        "extra": len(after) - bool(right),
    }


def summary(own):
    """One method's column. Only the monitor states a kind and a harm, and only it has notices."""
    faults, is_monitor = own[own["onset"].notna()], own["method"].iloc[0] == MONITOR
    blind = faults[[not SCENARIOS[name].labelled for name in faults["scenario"]]]
    column = {
        "faults": len(faults),
        "any page after the onset": faults["paged"].sum(),
        "found on the right feature": faults["found"].sum(),
        "  of those without labels": f"{blind['found'].sum()} of {len(blind)}",
        "not found, its alarm on already": faults["already on"].sum(),
        "kind right": faults["kind"].sum() if is_monitor else "",
        "harm right": faults["honest"].sum() if is_monitor else "",
        "median days to page": f"{faults['delay'].median():g}" if faults["delay"].notna().any() else "",
        "extra pages a fault": f"{faults['extra'].mean():.2f}",
    }
    for name in ("untouched", "retrained"):
        calm = own[own["scenario"] == name]
        years = calm["days"].sum() / 365
        column[f"pages a year, {name}"] = f"{calm['pages'].sum() / years:.1f}"
        column[f"notices a year, {name}"] = f"{calm['notices'].sum() / years:.1f}" if is_monitor else ""
    return column | {"years": f"{years:.1f}"}


def report(outcomes):
    marked = pd.DataFrame([outcome | marks(outcome) for outcome in outcomes])
    for title, worlds in GROUPS.items():
        if len(group := marked[marked["world"].isin(list(worlds))]):
            table = pd.DataFrame({method: summary(own) for method, own in group.groupby("method", sort=False)})
            print(f"\n{title}: {', '.join(group['world'].unique())}\n{table.to_string()}")
    flawed = marked[(marked["method"] == MONITOR) & marked[["kind", "honest"]].eq(False).any(axis=1)]
    if len(flawed):
        shown = flawed[["world", "scenario", "harm", "found", "kind", "honest"]]
        print(f"\nfaults that this monitor missed or told wrongly\n{shown.round(2).to_string(index=False)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", nargs="+", choices=list(WORLDS), default=list(WORLDS))
    parser.add_argument("--only", choices=["monitor", "rivals"])
    parser.add_argument("--nannyml", default=".venv/nannyml/bin/python", help="A Python that has NannyML.")
    parser.add_argument("--keep", type=Path, help="Save each part's outcomes here, and reuse those that are there.")
    parser.add_argument("--without-shap-loss", action="store_true", help="Raise no alarm on the SHAP loss series.")
    options = parser.parse_args()
    outcomes = []
    with TemporaryDirectory() as scratch, without_shap_loss(options.without_shap_loss):
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in options.worlds:
            for side in [options.only] if options.only else ["monitor", "rivals"]:
                part = folder / f"{side}-{name}.json"
                if not part.exists():
                    print(f"{name}: {side}", file=sys.stderr)
                    part.write_text(json.dumps(play(name, side, options.nannyml), indent=1))
                outcomes += json.loads(part.read_text())
    report(outcomes)


if __name__ == "__main__":
    main()
