"""What the docs list is what the code has, and their links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from monitor.cli.main import app
from monitor.config.settings import Columns, ModelSettings
from monitor.incidents.public import FIELDS
from tests.support.schema import declared_tables

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def section(page, heading):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", text, re.M | re.S)[1]


def listed(page, heading):
    """The names in the first column of a section's tables, in order."""
    cells = re.findall(r"^\| (.*?) \|", section(page, heading), re.M)
    return [name for cell in cells for name in re.findall(r"`(?:columns)?\.?([\w-]+)", cell)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_every_key_command_and_field_is_listed():
    keys = {*ModelSettings.config_keys(), *Columns.config_keys()} - {"columns"}
    assert keys - {*listed("configuration.md", "Keys of a model")} == set()
    assert {*listed("commands.md", "Commands")} == {*get_command(app).list_commands(None)}
    assert {*listed("commands.md", "An incident")} == {*FIELDS}


def test_the_architecture_has_the_layers_in_their_order_and_every_table():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"][0]
    layers = [name for layer in contract["layers"] for name in layer.split(" | ")]
    assert listed("architecture.md", "Packages") == ["dags", *layers]
    tables = {name for name in declared_tables().tables if not name.startswith("traffic_")}
    assert {*listed("architecture.md", "Tables")} == tables
