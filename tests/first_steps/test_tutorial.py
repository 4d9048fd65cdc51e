"""Follows docs/tutorial.md: saves its files, runs its commands and compares what it says they print."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tests.support.demo import run_monitor

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
FILES = {"python": "prepare.py", "yaml": "monitor.yaml"}


def wording(text):
    """Figures move with the libraries' versions and with today's date; the words around them must hold."""
    return " ".join(re.sub(r"\d[\d.,]*\d|\d|(?<= )-(?=[ ,])", "0", text).split())


def test_the_tutorial_leads_from_the_gate_to_a_closed_page(tmp_path):
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    printed = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text("utf-8"), re.M | re.S):
        if language in FILES:
            (tmp_path / FILES[language]).write_text(block)
        elif language == "sh":
            done = subprocess.run(["sh", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, block + done.stderr
            printed = done.stdout
        elif language == "text":
            for line in block.splitlines():
                assert wording(line) in wording(printed)

    incidents = json.loads(run_monitor("incidents", "--json", cwd=tmp_path).stdout)
    [page] = [incident for incident in incidents if incident["severity"] == "page"]
    assert (page["kind"], page["features"][0], sorted(page["values"])) == ("swap", "carrier", ["B6", "UA"])
    assert "2013-04-21" <= page["started_on"] <= "2013-04-23"
    assert page["acknowledged_by"] and page["recovered_on"] == "2013-05-06"
    struck = pd.read_csv(tmp_path / "next_weeks.csv").query("carrier in ('B6', 'UA')")
    assert page["impact"]["rows"] == len(pd.read_csv(tmp_path / "rows.csv")) == len(struck)
    assert "Post-mortem" in (tmp_path / "report.html").read_text("utf-8")
