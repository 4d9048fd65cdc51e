"""Does to a dashboard's queries what Grafana does before it sends them, and sets up the role that it sends them as."""

import json
import os
import re
import subprocess

from sqlalchemy import make_url

from tests.support.postgres import postgres_program
from tests.support.prometheus import ROOT

READER_PASSWORD = "it's a \\ reader:secret"
_FORMATS = {
    "sqlstring": lambda text: "'" + text.replace("'", "''").replace('"', '\\"') + "'",
    "doublequote": lambda text: '"' + text.replace('"', '\\"') + '"',
}


def dashboard(name):
    return json.loads((ROOT / f"grafana/{name}.json").read_text())


def expand(query, variables, first, last):
    """Any macro or variable that this does not know is an error."""
    start, end = f"'{first}T09:30:00Z'", f"'{last}T09:30:00Z'"
    query = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN {start} AND {end}", query)
    query = query.replace("$__timeFrom()", start).replace("$__timeTo()", end)
    variable = re.compile(r"\$\{(\w+):(\w+)\}")
    assert "$" not in variable.sub("", query), query
    return variable.sub(lambda match: _FORMATS[match[2]](variables[match[1]]), query)


def run_reader_script(url, password=READER_PASSWORD):
    command = [postgres_program("psql"), "--no-psqlrc", url, "--file", ROOT / "grafana/reader.sql"]
    environment = os.environ | {"SHAPLOSS_READER_PASSWORD": password}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def reader_url(url):
    """Make the role as the docs say, and return the URL with which it logs in."""
    done = run_reader_script(url)
    assert done.returncode == 0, done.stderr
    return make_url(url).set(username="shaploss_reader", password=READER_PASSWORD).render_as_string(False)
