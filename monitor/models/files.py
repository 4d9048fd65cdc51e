"""Opens a model file, whose kind is read from its content."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from monitor.errors import InputError

MAX_FILE_BYTES = 4 * 2**30


def reader_of(library: str) -> Any:
    """The module that reads a library's models. It imports that library, which is an extra."""
    try:
        return importlib.import_module(f"monitor.models.readers.{library}")
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise InputError(
            f"This model needs {library}, which is not installed; install shap-loss-monitor with its [{library}] extra."
        ) from None


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no model file {path}; correct `model` in the config.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"The model file {path} is over the limit of {MAX_FILE_BYTES >> 30} GB; use a smaller model.")


def open_file(path: Path, trusted_pickle: bool, read: Callable[[Any], Any]) -> Any:
    """What `read` makes of the object in the file."""
    check_file(path)
    try:
        return read(_parse(path, path.read_bytes(), trusted_pickle))
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).strip().partition("\n")[0])[:200] or type(error).__name__
        raise InputError(f"The model file {path} cannot be read ({cause}); copy or save it again.") from error


def _parse(path: Path, content: bytes, trusted_pickle: bool) -> Any:
    if not content:
        raise ValueError("it is empty")
    if content.startswith(b"PK"):
        return reader_of("saved").load_skops(path, content, trusted_pickle)
    if content.startswith((b"tree\n", b"tree\r\n")):
        return reader_of("lightgbm").load(content)
    if content.startswith(b"CBM1") or (content.startswith(b"{") and b'"features_info"' in content):
        return reader_of("catboost").load(path, content)
    if content.startswith(b"{") and b"learner" in content:
        return reader_of("xgboost").load(content)
    # A pickle, bare or under one of joblib's compressors: zlib, gzip, bz2, xz, lzma.
    if content.startswith((b"\x80", b"\x78", b"\x1f\x8b", b"BZ", b"\xfd7zXZ", b"\x5d\x00")):
        return reader_of("saved").load_pickle(path, content, trusted_pickle)
    raise InputError(
        f"{path} is not a model file of a known kind; save the model with XGBoost's save_model (as .json or .ubj), "
        "LightGBM's or CatBoost's save_model, or skops.io.dump."
    )
