"""One finished demo for all tests. Only `copy_of_demo` may be changed."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

MONITOR = Path(sys.executable).with_name("monitor")


@dataclass(frozen=True)
class DemoProject:
    folder: Path
    url: str

    @classmethod
    def on_sqlite(cls, folder):
        return cls(folder, f"sqlite:///{folder / '.monitor' / 'monitor.db'}")

    @property
    def config(self):
        return self.folder / "monitor.yaml"

    @property
    def story(self):
        from monitor.demo.story import Story

        return Story()

    @property
    def env(self):
        """The variables that point the command at this project."""
        return {"MONITOR_CONFIG": str(self.config), "MONITOR_DATABASE_URL": self.url}

    def open(self):
        from monitor.project.project import Project

        return Project.open(self.config, self.url)

    def monitor(self, *arguments):
        return run_monitor(*arguments, env=os.environ | self.env)


def run_monitor(*arguments, **options):
    return subprocess.run([MONITOR, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)


@pytest.fixture(scope="session")
def demo_project(tmp_path_factory):
    """What `monitor demo` leaves, with what it printed in stdout.txt. The first test process to ask makes it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "stdout.txt").exists():
            done = run_monitor("demo", folder)
            assert done.returncode == 0, done.stderr
            (folder / "stdout.txt").write_text(done.stdout, encoding="utf-8")
    return DemoProject.on_sqlite(folder)


@pytest.fixture(scope="session")
def demo_project_on_postgres(demo_project, postgres, tmp_path_factory):
    """The same files, ingested and run on Postgres. No connection stays open, so it can serve as a template."""
    from monitor.demo.playing import play

    folder = tmp_path_factory.mktemp("demo_on_postgres")
    for name in ("monitor.yaml", "model.skops", "traffic.csv"):
        shutil.copy(demo_project.folder / name, folder)
    demo = DemoProject(folder, postgres.create_database())
    with demo.open() as project:
        play(project)
    return demo


@pytest.fixture
def copy_of_demo(demo_project, tmp_path):
    return DemoProject.on_sqlite(shutil.copytree(demo_project.folder, tmp_path / "demo"))
