"""What a night costs on a lake of Parquet files, for two sizes with the same days.

python -m benchmarks.lake [--rows 100000 10000000] [--days 500]

Each lake has one file a day. The reference is the four weeks before the newest week, so the first run is short. Every
night is a new process; its CPU time is given as a ratio to that on the first lake. Its peak memory is an upper bound,
since a process inherits that figure from this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from tests.support.shop import day, traffic, write_config


def write_day(folder: Path, rows: pd.DataFrame, number: int) -> None:
    (own := folder / "lake" / f"day={day(number)}").mkdir(parents=True)
    moved = {"case_id": rows.case_id + number * len(rows), "scored_at": rows.scored_at + pd.Timedelta(days=number)}
    rows.assign(**moved).to_parquet(own / "part-0.parquet", index=False)


def night(config: Path) -> tuple[float, float]:
    """CPU seconds, and the peak memory in MB."""
    command = [sys.executable, "-m", "monitor", "run", "--config", str(config)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("The run failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(rows: int, days: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder, reference = Path(name), {"start": day(days - 35), "end": day(days - 8)}
        config = write_config(folder, source={"files": "lake"}, reference=reference)
        old = traffic(1, rows // days)
        for number in range(days):
            write_day(folder, old if number < days - 35 else traffic(1, rows // days, number), number)
        night(config)
        quiet = min(night(config) for _ in range(3))
        write_day(folder, traffic(1, rows // days, days), days)
        return {"nothing new": quiet, "one new day": night(config)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 10_000_000])
    parser.add_argument("--days", type=int, default=500)
    options, first = parser.parse_args(), {}
    for rows in options.rows:
        for kind, (seconds, memory) in measure(rows, options.days).items():
            usual = first.setdefault(kind, seconds)
            print(
                f"{rows:>12,} rows, {kind}: {seconds:.1f} s of CPU (× {seconds / usual:.2f}), at most {memory:.0f} MB"
            )


if __name__ == "__main__":
    main()
