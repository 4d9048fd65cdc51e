"""Opens a model file, whose kind is read from its content."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monitor.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
# What each extra installs.
EXTRAS = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "onnx": "onnxruntime",
    "mlflow": "mlflow",
}
# A pickle, bare or under one of joblib's compressors: zlib, gzip, bz2, xz, lzma.
PICKLE_STARTS = (b"\x80", b"\x78", b"\x1f\x8b", b"BZ", b"\xfd7zXZ", b"\x5d\x00")
# In protobuf, a tensor's `external_data` entry with the key "location", up to the text of its value.
_ONNX_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\x0a\x08location\x12(?P<length>[\x80-\xff]?[\x00-\x7f])")


class ModelNotFoundError(InputError):
    """The model's file, folder or registry version is not there, or not yet."""


def require_extra(extra: str) -> None:
    if find_spec(EXTRAS[extra]) is None:
        raise InputError(
            f"This model needs {EXTRAS[extra]}, which is not installed; "
            f"install shap-loss-monitor with its [{extra}] extra."
        )


def reader_of(library: str) -> Any:
    """The module that reads a library's models. Most import that library, which is slow and may be an extra."""
    if library in EXTRAS:
        require_extra(library)
    return importlib.import_module(f"monitor.models.readers.{library}")


def check_file(path: Path) -> None:
    if not path.is_file():
        raise ModelNotFoundError(f"There is no model file {path}; correct `model` in the config.")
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
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> InputError:
    cause = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).strip().partition("\n")[0])[:200] or type(error).__name__
    return InputError(f"The model file {path} cannot be read ({cause}); copy or save it again.")


def kind_of(content: bytes) -> str | None:
    """The format of a model file, from its content or a long start of it."""
    if content.startswith(b"PK"):
        return "skops"
    if content.startswith((b"tree\n", b"tree\r\n")):
        return "lightgbm"
    if content.startswith(b"CBM1") or (content.startswith(b"{") and b'"features_info"' in content):
        return "catboost"
    if content.startswith(b"{") and b"learner" in content:
        return "xgboost"
    if re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", content):  # protobuf: the IR version, then another field
        return "onnx"
    return "pickle" if content.startswith(PICKLE_STARTS) else None


def side_files(path: Path) -> list[Path]:
    """The files beside an ONNX graph in which it keeps its weights. Any other model has none."""
    with path.open("rb") as file:
        start = file.read(8)
        content = start + file.read() if kind_of(start) == "onnx" else b""
    named = set()
    for entry in _ONNX_LOCATION.finditer(content):
        length = sum((byte & 127) << 7 * k for k, byte in enumerate(entry["length"]))
        named.add(path.parent / os.fsdecode(content[entry.end() : entry.end() + length]))
    return sorted(each for each in named if os.path.isfile(each) and each.resolve() != path.resolve())


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Lets the user's own modules in these folders be imported."""
    added = [str(folder.resolve()) for folder in folders]
    importlib.invalidate_caches()
    sys.path[:0] = added
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def forget_modules(folders: Sequence[Path]) -> None:
    """Drop the modules that came from these folders: the next version may bring its own under the same names."""
    inside = tuple(f"{folder.resolve()}{os.sep}" for folder in folders)
    for name, module in list(sys.modules.items()) if inside else ():
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(inside):
            del sys.modules[name]


def _parse(path: Path, content: bytes, trusted_pickle: bool) -> Any:
    if not content:
        raise ValueError("it is empty")
    match kind := kind_of(content):
        case "skops":
            return reader_of("saved").load_skops(path, content, trusted_pickle)
        case "pickle":
            return reader_of("saved").load_pickle(path, content, trusted_pickle)
        case "catboost":
            return reader_of(kind).load(path, content)
        case "onnx":
            return reader_of(kind).load(path)
        case "lightgbm" | "xgboost":
            return reader_of(kind).load(content)
    raise InputError(
        f"{path} is not a model file of a known kind; save the model with XGBoost's save_model (as .json or .ubj), "
        "LightGBM's or CatBoost's save_model, or skops.io.dump."
    )
