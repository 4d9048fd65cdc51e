"""The report on the simulated hospital, as a browser shows it."""

import re

import pandas as pd
import pytest

from monitor.operations.listing import list_incidents
from tests.support.browser import DESKTOP, PHONE, visit


@pytest.fixture(scope="module")
def shown(demo_project):
    with visit(demo_project.folder / "report.html", DESKTOP) as shown:
        yield shown
        assert shown.complaints == []


def test_it_is_small_and_whole_on_a_desk_and_on_a_phone(demo_project, shown):
    assert (demo_project.folder / "report.html").stat().st_size < 1_000_000
    assert shown.page.locator(".plot").count() > 15
    for width in (PHONE, DESKTOP):
        shown.page.set_viewport_size({"width": width, "height": 800})
        shown.page.locator(f"#heat svg[width='{min(width - 24, 1000)}']").wait_for()
        assert shown.undrawn() == shown.cut_tables() == [] and not shown.scrolls_sideways()
        assert shown.page.locator("h1").bounding_box()["y"] + shown.page.evaluate("scrollY") < 300


def test_harm_and_advice_come_first_and_a_closed_swap_shows_its_mirror_image(demo_project, shown):
    with demo_project.open() as project:
        swap = next(each for each in list_incidents(project) if each["kind"] == "swap")
    section, text, headline = f"#incident-{swap['id']}", shown.text(), shown.page.inner_text("h1")
    assert re.fullmatch(
        r"Predictions of minutes are off by \d\d where atrial_fibrillation is 1, against \d\d usually", headline
    )
    assert text.index("labels through 30 September 2022") < text.index(headline) < text.index("What to do")
    assert "Not shown" not in text and not re.search(r"\bNow\b|\(unseen\)", text)
    assert re.search(
        r"Should I retrain\? From .* a refit on earlier rows would have removed \d+% .*advice: retrain", text
    )
    own, folded = shown.page.inner_text(f"{section} h2"), shown.page.inner_text(f"{section} details")
    assert re.search(r"were \d\d too high where room_6 is 1 and \d\d too low where room_13 is 1", own)
    assert own.removeprefix("P") in swap["summary"] and "monitor ack" not in shown.page.inner_text(section)
    errors = (
        pd.DataFrame(shown.lines(f"{section} [data-chart] >> nth=0")).astype(float)["2022-05-04":"2022-08-16"].mean()
    )
    assert errors["room_6 is 1"] > 20 > abs(errors["other rows"]) and errors["room_13 is 1"] < -20
    assert "Seats by added loss" in folded and "principal components" in folded and swap["summary"] in folded


def test_the_bar_and_the_keys_follow_what_is_on_screen(shown):
    page = shown.page
    ids = page.evaluate("[...document.querySelectorAll('header, main > section')].map(each => '#' + each.id)")
    assert page.locator("nav a").evaluate_all("links => links.map(link => link.hash)") == ids

    def is_at(place):
        page.locator(f"nav a[aria-current][href='{ids[place]}']").wait_for()
        return 0 < page.locator(ids[place]).bounding_box()["y"] < 100

    page.evaluate(f"document.querySelector('{ids[2]}').scrollIntoView(); scrollBy(0, 300)")
    assert not is_at(2)
    for key, place in [("k", 2), ("j", 3), ("j", 4), ("j", 5), ("j", 5), ("k", 4)]:
        page.keyboard.press(key)
        assert is_at(place)
    page.get_by_role("link", name="Top", exact=True).click()
    assert is_at(0) and page.evaluate("scrollY") == 0


def test_commands_and_example_rows_are_copied(shown):
    assert re.fullmatch(r"monitor ack \d+", shown.copied(shown.page.locator(".command button").first))
    lines = shown.copied(shown.page.get_by_role("button", name="Copy these rows").first).split("\n")
    assert [line.split("\t")[:2] for line in lines] == [row[:2] for row in shown.table("Example rows")[:6]]


def test_a_weekly_point_says_so(shown):
    shown.page.hover("#performance-chart svg >> nth=0")
    assert re.match(r"Week of \d+ \w+ 2022", shown.page.inner_text("#performance-chart .tip"))


def test_the_picker_finds_loosely_reads_any_day_and_keeps_its_zoom(demo_project, shown):
    logged, page = pd.read_csv(demo_project.folder / "traffic.csv"), shown.page
    day = logged[logged.scored_at.str.startswith("2022-03-15")]
    page.fill("#day", "2022-03-15")
    page.fill("#column", " DIABET ")
    page.get_by_role("cell", name=str(day["diabetes"].sum()), exact=True).wait_for()
    counts = {row[0]: int(row[1]) for row in shown.table("The chosen day")[2:]}
    assert counts == {str(value): count for value, count in day["diabetes"].value_counts().items()}

    page.locator("#column-chart").scroll_into_view_if_needed()
    box = page.locator("#column-chart").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 100)
    page.mouse.up()
    zoomed = page.locator("#column-chart text", has_text="2022").all_text_contents()
    page.fill("#column", "Surgeon Years")
    page.locator("#column-chart .legend button", has_text="median").wait_for()
    assert page.inner_text("#found") == "surgeon_years" and page.get_by_text("Show all days").is_visible()
    assert page.locator("#column-chart text", has_text="2022").all_text_contents() == zoomed
    told = re.search(r"median is (\S+), and it runs from (\S+) to (\S+)\. ", page.inner_text("#day-total")).groups()
    assert list(map(float, told)) == pytest.approx(day.surgeon_years.agg(["median", "min", "max"]).tolist(), rel=0.01)
    page.fill("#column", "no such thing")
    assert "No feature" in page.inner_text("#found")
