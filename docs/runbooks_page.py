"""Renders runbooks.md as the page that alerts link: `python -m docs.runbooks_page`."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

FOLDER = Path(__file__).parent
HEAD = """<!doctype html>
<!-- Generated from runbooks.md by runbooks_page.py. -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Runbooks of the SHAP loss monitor</title>
<link rel="icon" href="data:,">
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 0 auto 90vh; padding: 0 1rem; }
h2 { margin-top: 3rem; padding-top: 0.5rem; overflow-wrap: anywhere; }
h2:target { border-top: 4px solid #d9480f; }
code { background: #8882; border-radius: 3px; padding: 0 0.2em; }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 0.8rem 0; }
th, td { border-bottom: 1px solid #8885; padding: 0.3rem 0.8rem 0.3rem 0; text-align: left; vertical-align: top; }
</style>
"""


def runbooks_page() -> str:
    body = MarkdownIt().enable("table").render((FOLDER / "runbooks.md").read_text(encoding="utf-8"))
    return HEAD + re.sub(r"<h2>(\w+)</h2>", lambda found: f'<h2 id="{found[1].lower()}">{found[1]}</h2>', body)


if __name__ == "__main__":
    (FOLDER / "runbooks.html").write_text(runbooks_page(), encoding="utf-8")
