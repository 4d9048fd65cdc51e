"""What release 0.2.0 stored gains origins, and the loss of what was served."""

import shutil
from contextlib import closing

import pytest
from sqlalchemy import select, update

from monitor.operations.listing import list_incidents
from monitor.pipeline.changes import OUTDATED
from monitor.project.project import Project
from monitor.store.database import open_database
from monitor.store.results import schema
from tests.support.shop import Shop, day, traffic
from tests.upgrades.dumping import RELEASES
from tests.upgrades.test_upgrades import restore


def test_stored_incidents_get_the_origin_of_their_kind(tmp_path, request):
    saved = RELEASES / "0.2.0-every-kind"
    with Project.open(saved / "monitor.yaml", restore(saved, "sqlite", tmp_path, request)) as project:
        origins = {(each["kind"], each["origin"]) for each in list_incidents(project)}
    assert origins >= {("swap", "input"), ("scrambled", "input"), ("worse_version", "model"), ("model_wide", "world")}
    assert len(origins) == len(dict(origins))


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_days_with_differing_predictions_are_computed_again(engine, tmp_path, request):
    release = RELEASES / "0.2.0"
    folder = shutil.copytree(release, tmp_path / "project")
    url = restore(release, engine, folder, request)
    chosen = schema.days.c.day == day(30)
    with closing(open_database(folder, url)) as database, database.engine.begin() as connection:
        loss = connection.scalar(select(schema.days.c.loss).where(chosen))
        connection.execute(update(schema.days).where(chosen).values(mismatched=3, loss=0))
    with closing(Shop(folder, url, keep_files=True)) as shop:
        pages = [(each["id"], each["opened_on"], each["resolved_on"]) for each in shop.incidents("page")]
        assert [shop.run(), shop.run()] == [1, 0]
        assert [(each["id"], each["opened_on"], each["resolved_on"]) for each in shop.incidents("page")] == pages
        with shop.project.database.read() as connection:
            assert connection.scalar(select(schema.days.c.loss).where(chosen)) == pytest.approx(loss)


def test_an_outdated_day_of_a_source_is_computed_again_however_old(open_shop, postgres_url):
    shop = open_shop(postgres_url, reference_days=14, source={"table": "cases", "recheck_days": 1})
    shop.create_cases(traffic(25, 10))
    shop.run()
    with shop.project.database.write() as connection:
        connection.execute(update(schema.days).filter_by(day=day(16)).values(fingerprint=OUTDATED))
    assert [shop.run(), shop.run()] == [1, 0]
