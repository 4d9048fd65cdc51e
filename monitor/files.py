"""Files that hold customers' rows: for their owner alone, written whole, and left behind by no killed command."""

import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
_SCRATCH_PREFIX = "monitor-ingest-"
_LOCK, _LOCKED = "lock", "locked"
_UNLOCKED_SECONDS = 86_400  # a folder that was never locked may still be in use for so long


def write_whole(path: Path, content: bytes, is_public: bool = False) -> None:
    with whole_file(path, is_public) as file:
        file.write(content)


@contextmanager
def whole_file(path: Path, is_public: bool = False) -> Iterator[BinaryIO]:
    """Write a file, or leave it as it was. A new one is its owner's alone, unless it `is_public`."""
    if path.exists() and not path.is_file():  # a pipe or a terminal, which cannot be replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".monitor-{secrets.token_hex(8)}.partial")
    mode = 0o666 if is_public else PRIVATE_FILE
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists() and not is_public:  # its owner may have opened it to others
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def create_private(path: Path) -> None:
    """Create an empty file and its folder for their owner alone. What exists is left as it is."""
    path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    if not path.exists():  # closing a file would free the locks that SQLite holds on it in this process
        with suppress(FileExistsError):
            path.touch(PRIVATE_FILE, exist_ok=False)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder, locked while it is in use, so that `remove_abandoned_scratch` can tell."""
    remove_abandoned_scratch()
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX) as name, FileLock(Path(name, _LOCK)):
        Path(name, _LOCKED).touch()
        yield Path(name)


def remove_abandoned_scratch() -> None:
    """Remove the temporary folders of commands that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's, or has just gone
            is_old = time.time() - folder.stat().st_mtime > _UNLOCKED_SECONDS
            if (is_old or (folder / _LOCKED).exists()) and not folder.is_symlink():
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)
