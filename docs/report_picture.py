"""Remakes docs/report.png, the top of the demo's report on the swapped rooms. `make picture` runs it."""

import io
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

from monitor.operations.listing import list_incidents
from monitor.project.project import Project
from monitor.report.writing import write_report

WIDTH = 1000

with TemporaryDirectory() as scratch, sync_playwright() as playwright:
    folder = Path(scratch, "demo")
    subprocess.run([Path(sys.executable).with_name("monitor"), "demo", folder], check=True)
    with Project.open(folder / "monitor.yaml") as project:
        swap = next(incident for incident in list_incidents(project) if incident["kind"] == "swap")
        write_report(project, swap["model"], folder / "swap.html", swap["id"])
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=1.25)
    page.goto((folder / "swap.html").as_uri())
    page.wait_for_selector("body[data-drawn]")
    figure = page.locator("figure.chart").first.bounding_box()
    shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": figure["y"] + figure["height"]})
    picture = Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    picture.save(Path(__file__).with_name("report.png"), optimize=True)
