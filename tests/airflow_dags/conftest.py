import pytest

from monitor.demo.folder import write_project
from monitor.operations.ingest import ingest_file
from tests.support.airflow import Airflow
from tests.support.demo import DemoProject


@pytest.fixture
def twins(postgres_url, tmp_path):
    """Makes one hospital's project twice: on Postgres for Airflow, and on SQLite for the command to compare with."""

    def make(story):
        folder = write_project(tmp_path / "project", story).parent
        both = DemoProject(folder, postgres_url), DemoProject.on_sqlite(folder)
        for each in both:
            with each.open() as project:
                ingest_file(project, "hospital", folder / "traffic.csv")
        return both

    return make


@pytest.fixture
def new_airflow(postgres, tmp_path):
    def make(project, **settings):
        (tmp_path / "airflow").mkdir()
        airflow = Airflow(tmp_path / "airflow", postgres.create_database(migrated=False), **project.env, **settings)
        airflow.run("airflow", "db", "migrate")
        return airflow

    return make
