"""Copies the starter config and the DAG, rule and dashboard files, and leaves alone whatever exists."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from monitor.errors import InputError
from monitor.files import write_whole

Outcome = Literal["written", "unchanged", "kept"]

_HERE = Path(__file__).parent
_PATTERNS = (
    "dags/*.py",
    "prometheus/*.yml",
    "grafana/*.json",
    "docs/runbooks.html",
    "grafana/*.sql",
    "grafana/provisioning/**/*.y*ml",
    "docs/runbooks.md",
)


def write_starter_files(folder: Path) -> dict[str, Outcome]:
    """What became of each file, by its path in `folder`. One that is `kept` differs from this release's."""
    try:
        return {name: _write_new(folder / name, source.read_bytes()) for name, source in _sources()}
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({error.strerror}); name a folder that you can write to.") from None


def _sources() -> Iterator[tuple[str, Path]]:
    yield "monitor.yaml", _HERE / "monitor.yaml"
    # A wheel holds the files inside this package; a checkout has them at its top.
    top = _HERE if (_HERE / "dags").is_dir() else _HERE.parents[1]
    for pattern in _PATTERNS:
        for source in sorted(top.glob(pattern)):
            yield source.relative_to(top).as_posix(), source


def _write_new(path: Path, content: bytes) -> Outcome:
    if os.path.lexists(path):
        return "unchanged" if path.is_file() and path.read_bytes() == content else "kept"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content, is_public=True)  # other services read these, and they hold no rows
    return "written"
