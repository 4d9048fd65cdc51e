"""One big day under whichever release is on the path. `benchmarks.daily` runs this file and reads its JSON."""

import json
import re
import sys
import time
from pathlib import Path

import xgboost  # noqa: F401  # before the clock starts, like the other libraries

from monitor.attribution.explainer import LossExplainer
from monitor.pipeline.attribute import attribute
from monitor.pipeline.daily import run_drift, run_model
from monitor.pipeline.planning import plan
from monitor.project.project import Project

in_kernel = []


def timed(explain):
    def explain_and_time(*arguments):
        started = time.process_time()
        found = explain(*arguments)
        in_kernel.append(time.process_time() - started)
        return found

    return explain_and_time


def main():
    LossExplainer.attribute = timed(LossExplainer.attribute)
    with Project.open() as project:
        started = time.process_time()
        [work] = plan(project, "m").work
        attribute(project, [work])
        kernel = sum(in_kernel)
        outside = time.process_time() - started - kernel
        run_model(project, "m")
        run_drift(project, "m")
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # ru_maxrss would be the parent's
    rest = time.process_time() - sum(in_kernel)
    json.dump({"kernel": kernel, "outside": outside, "night": rest, "gigabytes": int(peak[1]) * 1024 / 1e9}, sys.stdout)


if __name__ == "__main__":
    main()
