"""The CPU time and size of `monitor report`, beside another release's: `python -m benchmarks.report --peer CHECKOUT`.

Each release reports on a database that it has filled itself, from the same model and rows. The run exits with 1 if the
demo's report misses a bar.
"""

import argparse
import compileall
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.daily_commands import HERE, cpu_seconds, hours, ingest_and_run, write_project

LESS_CPU, SMALLER = 2, 3


def the_demo(checkout, folder):
    """Three pages, on a scikit-learn model."""
    folder.mkdir(parents=True)
    cpu_seconds(checkout, folder, "-m", "monitor", "demo", ".")
    return "hospital"


def a_healthy_year(checkout, folder):
    """24 rows a day, and a LightGBM model."""
    hours(0, 365).to_parquet(write_project(folder) / "traffic.parquet")
    ingest_and_run(checkout, folder)
    return "m"


def compared(case, folder, peer, turns):
    """How many times less CPU and fewer bytes this checkout's report takes."""
    sides = [(HERE, folder / "own"), (peer, folder / "peer")]
    [name] = {case(*side) for side in sides}
    # The quickest of the turns, as the first also fills numba's cache.
    times = [[cpu_seconds(*side, "-m", "monitor", "report", name) for side in sides] for _ in range(turns)]
    own, other = np.min(times, axis=0)
    size, other_size = ((project / "report.html").stat().st_size / 1e6 for _, project in sides)
    print(
        f"{case.__name__.replace('_', ' ')}: {own:.1f} s against {other:.1f} s, {other / own:.2f} times less; "
        f"{size:.2f} MB against {other_size:.2f} MB, {other_size / size:.0f} times smaller",
        flush=True,
    )
    return other / own, other_size / size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=lambda path: Path(path).resolve(), required=True, help="a checkout of 0.2.0")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for checkout in (HERE, options.peer):
        compileall.compile_dir(checkout / "monitor", quiet=1)  # as an installer would
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [
            compared(case, Path(scratch, case.__name__), options.peer, options.turns)
            for case in (the_demo, a_healthy_year)
        ]
    sys.exit(int(ratios[0][0] < LESS_CPU or ratios[0][1] < SMALLER))


if __name__ == "__main__":
    main()
