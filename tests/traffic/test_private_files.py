"""What holds customers' rows is its owner's alone, is written whole, and is not left behind."""

import os
import resource
import signal
import subprocess
import sys
import tempfile

import pytest

from monitor.files import remove_abandoned_scratch, scratch_folder, write_whole
from monitor.report.writing import write_report
from tests.support.shop import Shop, traffic


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_the_database_and_reports_are_private_but_for_those_that_are_served(tmp_path, request):
    shop = Shop(tmp_path, report_folder="served", report_url="https://example.org/reports", reference_days=5)
    request.addfinalizer(shop.close)
    shop.ingest(traffic(days=6, rows=10))
    shop.run()
    stored = shop.folder / ".monitor"
    assert mode(stored) == 0o700
    assert {mode(path) for path in stored.iterdir() if path.is_file()} == {0o600}
    (shop.folder / "served").mkdir()
    for name, wanted in (("report.html", 0o600), ("served/report.html", 0o644)):
        write_report(shop.project, "shop", shop.folder / name)
        assert mode(shop.folder / name) == wanted


def test_a_file_is_replaced_whole_or_not_at_all_and_keeps_its_mode_and_links(tmp_path):
    path, link = tmp_path / "report.html", tmp_path / "latest"
    link.symlink_to(path)
    write_whole(link, b"first")
    path.chmod(0o640)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_whole(link, b"longer than the disk allows")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"first"
    write_whole(link, b"second")
    assert (path.read_bytes(), mode(path), sorted(tmp_path.iterdir())) == (b"second", 0o640, [link, path])


def test_the_copy_of_a_killed_load_goes_with_the_next_and_that_of_a_live_one_stays(open_shop, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    code = "from monitor.files import *\nwith scratch_folder() as at: (at / 'rows').touch(); os.kill(os.getpid(), 9)"
    killed = subprocess.run([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(temporary)})
    assert killed.returncode == -signal.SIGKILL
    assert [mode(path.parent) for path in temporary.glob("*/rows")] == [0o700]
    open_shop().ingest(traffic())
    assert not list(temporary.iterdir())
    with scratch_folder() as folder:
        remove_abandoned_scratch()
        assert folder.is_dir()
