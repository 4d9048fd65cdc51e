"""The figure of harm, which the detector measures and a message and the report share, against the raw rows."""

import io
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

from monitor.wording import apart, days_words, percent, rough, to_scale
from tests.report.trips import mean_error, trips_with
from tests.support.browser import PHONE, visit


def in_other_units(rows):
    return rows.assign(km=rows.km.where(rows.site == "north", 10 * rows.km))


def figures_in(words):
    return [float(each) for each in re.findall(r"\d+(?:\.\d+)?", words)]


@pytest.fixture(scope="module")
def units():
    return trips_with(in_other_units)


def test_the_figure_is_the_weighted_error_of_the_rows_that_it_names_beside_the_usual_one(units):
    south, section = units.during.query("site == 'south'"), units.section
    too_high, usual = rough(mean_error(south, signed=True)), rough(mean_error(units.before.query("site == 'south'")))
    assert section.headline == (
        f"Predictions of minutes are {too_high} too high where site is south, against a usual error of {usual}"
    )
    assert f"{len(south)} labelled rows of 1 to 3 March 2023" in section.basis
    assert re.search(
        rf": predictions of minutes are {too_high} too high in \d+% of rows, .* of {usual} ", units.message.body
    )
    healthy = mean_error(units.healthy.loc[south.index])
    assert list(units.bars().values()) == pytest.approx([mean_error(south), healthy, float(usual)], rel=0.05)


def test_example_rows_are_the_logged_ones_and_are_copied_with_all_their_digits(units):
    logged, shown = units.during.set_index("id"), units.table("Example rows").set_index("Id")
    assert set(shown.index) <= set(logged.nlargest(10, "km").index) and len(shown) == 5
    assert set(shown["site"]) == {"south"}
    right = units.healthy.set_index("id").said[shown.index]
    assert shown["Once repaired"].astype(float).tolist() == pytest.approx(right.tolist(), abs=1)
    copied = pd.read_csv(io.StringIO(units.exhibit("Example rows").copied), sep="\t", dtype={"Id": str}).set_index("Id")
    assert copied[["km", "Prediction", "Label"]].to_numpy() == pytest.approx(
        logged.loc[shown.index, ["km", "said", "minutes"]].to_numpy(), rel=1e-12
    )


def test_example_rows_show_every_broken_input():
    trips = trips_with(lambda rows: rows.assign(km=-1.0, stops=-1.0, zone=-1.0))
    assert trips.table("Example rows")[["km", "stops", "zone"]].to_numpy().tolist() == [["−1"] * 3] * 5


def test_the_newest_figures_are_the_pages_days_and_the_segment_stands_out(units, tmp_path):
    with visit(units.result.report(tmp_path / "page.html"), PHONE) as shown:
        sentence, by_site = shown.page.inner_text("#performance p"), shown.table("By site")
        zoomed = shown.lines("[data-chart] >> nth=0")["site is south"]
        shown.page.select_option("#by", label="site")
        shown.page.locator("#performance-chart .legend button", has_text="south").first.wait_for()
        drawn = shown.lines("#performance-chart")["south"]["2023-03-02"]
        assert shown.complaints == shown.undrawn() == shown.cut_tables() == [] and not shown.scrolls_sideways()
    assert sentence.startswith(
        f"From 1 to 3 March 2023, predictions of minutes were off by {rough(mean_error(units.during))} "
    )
    assert [row[0] for row in by_site[1:] if row[0]] == ["south", "north"]
    assert len(zoomed) == 17
    assert drawn == pytest.approx(mean_error(units.during.query("site == 'south' and day == 1")), rel=1e-3)


def test_without_labels_it_is_an_estimate_and_the_other_segment_is_not_blamed(tmp_path):
    trips = trips_with(in_other_units, labelled=False)
    south = trips.during.site == "south"
    truth = np.average((trips.during.said - trips.healthy.said)[south], weights=trips.during.w[south])
    assert trips.section.headline.startswith(f"Predictions of minutes are an estimated {rough(truth)} too high where")
    assert "No labels have confirmed this" in trips.section.basis
    assert set(trips.table("Example rows")["Label"]) == {"none yet"}
    text = trips.text(tmp_path)
    assert "labels through <b>28 February 2023" in text and not re.search(r"\bNow\b", text)
    estimated = re.findall(r'"When">1 to 3 March 2023, estimated.*?"Mean absolute error">([\d.]+)', text)
    true = [mean_error(trips.during[south]), mean_error(trips.during[~south])]
    assert list(map(float, estimated)) == pytest.approx(true, rel=0.2)


def test_a_default_in_some_rows_marks_those_rows():
    trips = trips_with(lambda rows: rows.assign(km=rows.km.mask(rows.index % 4 == 0, -1)))
    too_low = rough(-mean_error(trips.during.query("km == -1"), signed=True))
    assert trips.section.headline.startswith(f"Predictions of minutes are {too_low} too low where km is -1, against")
    assert re.match(r"It strikes 2\d% of rows", trips.section.basis)


def test_a_weekly_fault_is_measured_on_its_own_days():
    trips = trips_with(lambda rows: rows.assign(km=rows.km.mask(rows.day % 7 == 0, rows.km * 10)), days=15)
    too_high = mean_error(trips.during.query("day % 7 == 0"), signed=True)
    assert figures_in(trips.section.headline)[0] == pytest.approx(too_high, rel=0.05)
    assert "but not every day" in trips.section.answers["What happened"] and trips.bars()["Once repaired"] < 1


def test_a_scrambled_feature_has_no_direction_and_its_examples_were_truly_harmed():
    trips = trips_with(lambda rows: rows.assign(km=rows.km.to_numpy()[::-1]))
    assert re.fullmatch(r"Predictions of minutes are off by \S+, against \S+ usually", trips.section.headline)
    true = [mean_error(trips.during), mean_error(trips.before)]
    assert figures_in(trips.section.headline) == pytest.approx(true, rel=0.05)
    relation = trips.exhibit("How km goes with stops").charts[0]["lines"][0]["y"]
    assert min(relation[:-3]) > 0.8 > 0.3 > max(relation[-3:])
    moved = (trips.healthy.km - trips.during.km).abs().set_axis(trips.during.id)
    assert moved[trips.table("Example rows")["Id"]].min() > 4


def test_a_classifier_is_told_in_chances():
    trips = trips_with(in_other_units, classifies=True)
    south = trips.during.query("site == 'south'")
    chance, rate = (np.average(each, weights=south.w) for each in (south.said, south.minutes == "late"))
    assert trips.section.headline == (
        f"The predicted chance of late is {chance:.0%} where site is south, but it comes true in {rate:.0%}"
    )


def test_numbers_have_the_digits_that_they_deserve():
    assert [rough(28.84), rough(0.012345), percent(71.03, signed=True)] == ["29", "0.012", "+7,100%"]
    assert [apart(23.04, 18.8), apart(20.04, 19.2), apart(0.311, 0.308, shares=True)] == [
        ("23", "19"), ("20.0", "19.2"), ("31.1%", "30.8%")
    ]  # fmt: skip
    assert [to_scale(612.3, 40), to_scale(-0.004, 0.2, signed=True), to_scale(1.5, 0)] == ["610", "0.0", "1.5"]
    assert days_words(date(2022, 12, 30), date(2023, 1, 2)) == "30 December 2022 to 2 January 2023"
