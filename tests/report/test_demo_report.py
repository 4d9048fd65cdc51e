"""The report on the simulated hospital, as a browser shows it."""

import re

import pytest

from monitor.operations.listing import list_incidents
from monitor.report.writing import write_report
from tests.support.browser import DESKTOP, PHONE, visit


@pytest.fixture(scope="module")
def swap(demo_project):
    with demo_project.open() as project:
        return next(each for each in list_incidents(project) if each["kind"] == "swap")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_it_shows_whole_and_asks_for_nothing(demo_project, width):
    path = demo_project.folder / "report.html"
    assert path.stat().st_size < 10_000_000
    with visit(path, width) as shown:
        assert shown.complaints == [] and shown.broken_pictures() == []
        assert not shown.scrolls_sideways()
        # The figures' smallest type is 8 points; none may shrink to under 8 pixels.
        scales = shown.page.evaluate("[...document.images].map(i => i.clientWidth / i.naturalWidth)")
        assert len(scales) > 25 and min(scales) * 8 * 96 / 72 > 8
        assert shown.page.locator("h1").bounding_box()["y"] < 100


def test_the_verdict_comes_first_and_the_evidence_names_the_faults(demo_project, swap):
    with visit(demo_project.folder / "report.html", DESKTOP) as shown:
        text, section = shown.text(), shown.page.inner_text(f"#incident-{swap['id']}")
    assert text.index("harmed through atrial_fibrillation") < text.index("Whom to call?") < text.index("Loss over time")
    assert "Not shown" not in text
    for title in ("Feature by day", "From the reference's loss to today's", "Seats by importance", "columns drifted"):
        assert title in text
    for title in ("room_6 by value", "room_13 by value", "Summary, before", "Dependence, before", "The worst rows"):
        assert title in section
    assert int(re.search(r"swapped back removes (\d+)% of the added loss", section)[1]) > 80
    clusters = {room: int(share) for room, share in re.findall(r"(room_\d+) = 1\t\d+%\t(\d+)%", section)}
    assert set(clusters) == {"room_6", "room_13"} and sum(clusters.values()) > 70


def test_one_incident_from_postgres(demo_project_on_postgres, swap, tmp_path):
    with demo_project_on_postgres.open() as project:
        write_report(project, "hospital", tmp_path / "swap.html", swap["id"])
    with visit(tmp_path / "swap.html", PHONE) as shown:
        assert shown.page.inner_text("h1") == swap["summary"]
        assert shown.text().count("Is it real?") == 1 and "Very likely" in shown.text()
        assert "Not shown" not in shown.text() and shown.complaints == shown.broken_pictures() == []


def test_without_the_model_the_stored_evidence_is_still_written(copy_of_demo, swap, tmp_path):
    (copy_of_demo.folder / "model.skops").unlink()
    with copy_of_demo.open() as project:
        write_report(project, "hospital", tmp_path / "swap.html", swap["id"])
    page = (tmp_path / "swap.html").read_text(encoding="utf-8")
    assert "room_6 by value" in page and re.search(r"Not shown\. .*model\.skops", page)
