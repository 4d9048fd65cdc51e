import os
import re
from datetime import timedelta

import pandas as pd
import pytest

from monitor.demo.playing import set_up
from monitor.demo.story import Story, score_traffic, train_model
from monitor.errors import InputError
from monitor.operations.listing import list_incidents
from tests.support.comparison import results_of
from tests.support.demo import run_monitor


def test_each_fault_gets_one_page_while_the_swap_is_still_open(demo_project):
    story = demo_project.story
    with demo_project.open() as project:
        swap, outage, drift = [each for each in list_incidents(project) if each["severity"] == "page"]
    assert (swap["kind"], set(swap["features"][:2])) == ("swap", {"room_6", "room_13"})
    assert (outage["kind"], outage["features"][0]) == ("missing", "general_anesthesia")
    assert (drift["kind"], drift["features"][0]) == ("drift", "atrial_fibrillation")
    for page, days in ((swap, story.swap), (outage, story.outage)):
        assert abs(page["started_on"] - story.date_of(days.start)) <= timedelta(days=1)
        assert page["resolved_on"] > story.date_of(days[-1])
    assert swap["opened_on"] < outage["opened_on"] < drift["opened_on"] < swap["resolved_on"]
    assert drift["resolved_on"] is None

    printed = (demo_project.folder / "stdout.txt").read_text("utf-8")
    assert all(page["summary"] in " ".join(printed.split()) for page in (swap, outage, drift))
    assert max(len(line) for line in printed.splitlines() if str(demo_project.folder) not in line) <= 100
    assert "room_13" in (demo_project.folder / "report.html").read_text("utf-8")


def test_it_shows_the_loop_from_the_gate_to_the_closed_page(demo_project):
    printed = (demo_project.folder / "stdout.txt").read_text("utf-8")
    lost = pd.read_csv(demo_project.folder / "traffic.csv")["general_anesthesia"].isna().sum()
    loop = rf"gate .* stops the rows .*general_anesthesia is missing.*\npage .* {lost:,} predictions struck, at a cost"
    assert re.search(loop + r".*\nrows .*\nfix .*\nclosed ", re.sub(r"\n +", " ", printed))
    report = (demo_project.folder / "report.html").read_text("utf-8")
    assert re.search(r"Should I retrain.*advice: retrain", report) and re.search(
        r"Yes: \S+ on 14 days after it", report
    )


def test_the_total_loss_really_hides_the_swap(demo_project):
    story, rows = demo_project.story, pd.read_csv(demo_project.folder / "traffic.csv")
    daily = ((rows["minutes"] - rows["predicted"]) ** 2).groupby(rows["scored_at"].str[:10]).mean().to_numpy()
    reference = daily[: story.reference_days]
    assert daily[story.swap.start : story.outage.start].max() < reference.mean() + 3 * reference.std()

    printed = (demo_project.folder / "stdout.txt").read_text("utf-8")
    total, *rooms = map(int, re.findall(r"(\d+) of 21", printed))
    assert total == 0
    assert len(rooms) == 2
    assert min(rooms) >= 5


def test_postgres_finds_the_same(demo_project, demo_project_on_postgres):
    (series, incidents), (on_postgres, found_there) = results_of(demo_project), results_of(demo_project_on_postgres)
    pd.testing.assert_frame_equal(series, on_postgres)
    assert incidents == found_there


def test_the_simulation_is_seeded():
    def traffic(seed):
        story = Story(days=5, trees=3, seed=seed)
        return score_traffic(story, train_model(story))

    assert traffic(0).equals(traffic(0))
    assert not traffic(0).equals(traffic(1))


def test_a_second_demo_keeps_the_first_one_and_its_dates(copy_of_demo):
    before = (copy_of_demo.folder / "model.skops").read_bytes()
    assert set_up(copy_of_demo.folder, Story(end=Story.end + timedelta(days=9))) == Story()
    assert (copy_of_demo.folder / "model.skops").read_bytes() == before


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to"):
        set_up(tmp_path / "file" / "demo", Story())


def test_a_users_project_is_not_overwritten(tmp_path):
    (tmp_path / "monitor.yaml").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        set_up(tmp_path, Story())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_simulated_rows_stay_out_of_a_database_that_has_a_hospital(copy_of_demo, tmp_path):
    done = run_monitor("demo", tmp_path / "new", env=os.environ | {"MONITOR_DATABASE_URL": copy_of_demo.url})
    assert done.returncode == 2
    assert "unset MONITOR_DATABASE_URL" in done.stderr
    assert not (tmp_path / "new").exists()
