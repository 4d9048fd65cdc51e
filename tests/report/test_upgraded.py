"""The report on a database that an earlier release wrote."""

import shutil

import pytest

from monitor.project.project import Project
from monitor.report.history import DailyHistory
from monitor.report.section import section_on
from monitor.report.stored import subject_of
from tests.upgrades.test_every_kind import SAVED
from tests.upgrades.test_upgrades import restore


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_its_pages_say_what_happened_and_what_they_added(saved, tmp_path, request):
    folder = shutil.copytree(saved, tmp_path / "project")
    with Project.open(folder / "monitor.yaml", restore(saved, "sqlite", folder, request)) as project:
        histories = [DailyHistory(subject_of(project, name)) for name in project.settings.models]
        sections = [
            section_on(own, each, in_depth=False) for own in histories for each in own.incidents if each.is_page
        ]
    assert len(sections) > 10
    for each in (each for each in sections if not each.incident.is_withdrawn):
        assert each.headline[:12] in each.incident.summary and len(each.headline) > 20
        assert each.basis or not each.incident.confirmed or each.incident.origin == "label"
        assert not [exhibit.caption for exhibit in each.evidence if exhibit.caption.startswith("Not shown")]
