"""The product as a user gets it: no extras, outside the checkout, not root. `make test-installed` runs this."""

import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from monitor.starter.files import write_starter_files
from tests.support.servers import require_program

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def as_user():
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@pytest.fixture
def place():
    """Pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="monitor-installed-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def wheel(place):
    """Built from the source distribution, which is thereby checked too; with the versions that CI pins."""
    call(UV, "build", "--out-dir", place / "dist", CHECKOUT)
    [built] = (place / "dist").glob("*.whl")
    return [built, "--constraint", CHECKOUT / "constraints.txt"]


def git_url(place):
    """The newest commit, with the newest versions that pyproject.toml allows."""
    return [f"git+{CHECKOUT.as_uri()}@{call('git', 'rev-parse', 'HEAD', cwd=CHECKOUT).strip()}"]


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_and_init_work(source, place):
    programs, home = place / "env" / "bin", place / "home"
    # Root's own Python may lie in its home, where no other user can run it.
    python = require_program("python3", folders=["/usr/bin"]) if as_user() else sys.executable
    call(UV, "venv", "--python", python, place / "env")
    call(UV, "pip", "install", "--compile-bytecode", "--python", programs / "python", *source(place), cwd=place)
    installed = {line.split("==")[0] for line in call(UV, "pip", "freeze", "--python", programs / "python").split()}
    assert "scikit-learn" in installed
    assert not installed & {"apache-airflow", "catboost", "lightgbm", "pytest", "shap", "xgboost", "xgboost-cpu"}
    home.mkdir()
    if user := as_user():
        os.chown(home, user["user"], user["group"])

    def monitor(*arguments):
        env = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        return call(programs / "monitor", *arguments, cwd=home, env=env, **user)

    printed = monitor("demo")
    assert "room_6 and room_13 looked swapped from 4 May 2022" in printed
    assert (home / "demo" / "report.html").stat().st_uid != 0
    assert "shaploss_incident_open{" in monitor("metrics", "--config", "demo/monitor.yaml")

    monitor("init", "mine")
    for name in write_starter_files(place / "from_the_checkout"):
        assert (home / "mine" / name).is_file(), name
