"""The report on the simulated hospital, as a browser shows it."""

import re

import pandas as pd
import pytest

from monitor.operations.listing import list_incidents
from monitor.report.writing import write_report
from tests.support.browser import DESKTOP, PHONE, visit


@pytest.fixture(scope="module")
def swap(demo_project):
    with demo_project.open() as project:
        return next(each for each in list_incidents(project) if each["kind"] == "swap")


def test_on_a_phone_it_shows_whole_and_asks_for_nothing(demo_project):
    path = demo_project.folder / "report.html"
    assert path.stat().st_size < 10_000_000
    with visit(path, PHONE) as shown:
        shown.page.wait_for_selector("#heat svg")
        assert shown.complaints == [] and shown.broken_pictures() == []
        assert not shown.scrolls_sideways()
        # The figures' smallest type is 8 points; none may shrink to under 8 pixels.
        scales = shown.page.evaluate("[...document.images].map(i => i.clientWidth / i.naturalWidth)")
        assert len(scales) > 15 and min(scales) * 8 * 96 / 72 > 8
        assert shown.page.locator("h1").bounding_box()["y"] < 300


def test_harm_and_advice_come_first_and_a_closed_swap_shows_its_mirror_image(demo_project, swap):
    section = f"#incident-{swap['id']}"
    with visit(demo_project.folder / "report.html", DESKTOP) as shown:
        text, own, headline = shown.text(), shown.page.inner_text(section), shown.page.inner_text("h1")
        mirror, repair = (shown.lines(f"{section} [data-chart] >> nth={k}") for k in (0, 1))
        folded = shown.page.inner_text(f"{section} details")
    assert re.fullmatch(r"Predictions of “minutes” are [\d.]+ too high where atrial_fibrillation is 1", headline)
    assert text.index(headline) < text.index("What to do") < text.index("monitor ack") < text.index("The numbers")
    assert "Not shown" not in text and re.search(r"written \d+ \w+ 20\d\d, \d\d:\d\d UTC", text)
    assert re.search(r"were [\d.]+ too high where room_6 is 1, and [\d.]+ too low where room_13 is 1", own)
    assert "looked swapped" in own and "monitor ack" not in own
    during = slice("2022-05-04", "2022-08-16")
    errors, losses = (pd.DataFrame(chart).astype(float).loc[during].mean() for chart in (mirror, repair))
    assert errors["room_6 is 1"] > 20 > abs(errors["other rows"]) and errors["room_13 is 1"] < -20
    assert losses["as logged"] > 1.5 * losses["once repaired"]
    assert "Seats by added loss" in folded and "principal components" in folded and swap["summary"] in folded


def test_any_number_can_be_read_and_the_keyboard_moves_between_incidents(demo_project):
    logged = pd.read_csv(demo_project.folder / "traffic.csv")
    with demo_project.open() as project:
        timestamp = project.settings.model_named("hospital").columns.timestamp
    day = logged[logged[timestamp].str.startswith("2022-03-15")]
    with visit(demo_project.folder / "report.html", DESKTOP) as shown:
        page = shown.page
        ids = page.evaluate("[...document.querySelectorAll('main > section')].map(each => each.id)")
        for key in "jjjk":
            page.keyboard.press(key)
        assert page.evaluate("document.activeElement.id") == ids[1]
        page.locator("button.copy").first.click()
        assert page.locator("button.copy").first.inner_text() == "Copied"
        assert re.fullmatch(r"monitor ack \d+", page.evaluate("getSelection().toString()"))
        page.fill("#day", "2022-03-15")
        page.fill("#column", "DIABET")
        page.get_by_role("cell", name=str(day["diabetes"].sum()), exact=True).wait_for()
        assert page.inner_text("#found") == "diabetes"
        assert {row[0]: int(row[1]) for row in shown.table("The chosen day")[2:]} == {
            str(value): count for value, count in day["diabetes"].value_counts().items()
        }
        page.fill("#column", "no such thing")
        assert "No feature" in page.inner_text("#found") and shown.complaints == []


def test_one_incident_from_postgres(demo_project_on_postgres, swap, tmp_path):
    with demo_project_on_postgres.open() as project:
        write_report(project, "hospital", tmp_path / "swap.html", swap["id"])
    with visit(tmp_path / "swap.html", PHONE) as shown:
        assert "too high where room_6 is 1" in shown.page.inner_text("h1")
        assert shown.text().count("What to do") == 1
        assert "Not shown" not in shown.text() and shown.complaints == shown.broken_pictures() == []


def test_without_the_model_the_stored_evidence_is_still_written(copy_of_demo, swap, tmp_path):
    (copy_of_demo.folder / "model.skops").unlink()
    with copy_of_demo.open() as project:
        write_report(project, "hospital", tmp_path / "swap.html", swap["id"])
    page = (tmp_path / "swap.html").read_text(encoding="utf-8")
    assert "<h1>room_6 and room_13 looked swapped" in page and "Mean loss of all rows" in page
    assert re.search(r"Not shown\. .*model\.skops", page)
