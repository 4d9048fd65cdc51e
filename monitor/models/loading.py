"""From what the user gives to a `Model`."""

import hashlib
import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.errors import InputError
from monitor.models.files import check_file, open_file

if TYPE_CHECKING:
    from monitor.models.model import Model

MAX_FEATURES = 20_000
MAX_CATEGORIES = 1_000_000
FUNCTION = re.compile(r"(?P<module>\w+(\.\w+)*):(?P<name>\w+(\.\w+)*)")


def load_model(
    source: Any,
    *,
    trusted_pickle: bool = False,
    features: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    folder: Path | None = None,
) -> "Model":
    """Read a fitted object, a file (relative to `folder`) or a "module:function".

    `features` names the columns of a model that does not know their names, and `categories` the values behind
    the codes 0, 1, … of a column for which it kept only those.
    """
    from monitor.models.naming import with_categories, with_names
    from monitor.models.readers.choice import read

    folder = folder or Path()
    is_function = FUNCTION.fullmatch(source) if isinstance(source, str) else None
    if is_function:
        source = _imported(is_function["module"], is_function["name"], folder)
    elif isinstance(source, str | Path):
        source = open_file(folder / Path(source).expanduser(), trusted_pickle, read)
    model = read(source)
    if is_function and features is None and not model.inputs:
        raise InputError(f"{is_function[0]} does not say which columns it reads; list them under `features`.")
    if features is not None:
        model = with_names(model, features)
    return _within_limits(with_categories(model, categories) if categories else model)


def model_hash(source: str, folder: Path) -> str:
    """A mark that changes with the model's file, or with the source file of its function. Runs none of it."""
    if named := FUNCTION.fullmatch(source):
        path, prefix = _module_file(named["module"], folder), named["name"].encode()
    else:
        path, prefix = folder / Path(source).expanduser(), b""
        check_file(path)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(prefix)).hexdigest()
    except OSError as error:
        raise InputError(f"The model file {path} cannot be read ({error.strerror}); mend its permissions.") from None


def _within_limits(model: "Model") -> "Model":
    if len(model.inputs) > MAX_FEATURES:
        raise InputError(f"The model has {len(model.inputs):,} features and the limit is {MAX_FEATURES:,}.")
    for one in model.inputs:
        if len(one.categories) > MAX_CATEGORIES:
            raise InputError(
                f"The model knows {len(one.categories):,} categories of {one.name!r} and the limit is "
                f"{MAX_CATEGORIES:,}; pool the rare ones."
            )
    return model


def _module_file(module: str, folder: Path) -> Path:
    search, spec = [str(folder.resolve()), *sys.path], None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, search)
        search = list(spec.submodule_search_locations or []) if spec else []
    if spec is None or spec.origin is None:
        raise InputError(f"There is no module {module!r}; put it beside the config, or install it.")
    return Path(spec.origin)


def _imported(module: str, name: str, folder: Path) -> Any:
    importlib.invalidate_caches()
    path = _module_file(module, folder)
    loaded = sys.modules.get(module)
    if loaded is not None and Path(loaded.__file__ or "").resolve() != path.resolve():
        raise InputError(f"The name of {path} is taken by another module that is in use; rename the file.")
    sys.path.insert(0, str(folder.resolve()))
    try:
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:  # the user's own code
        raise InputError(f"{module}:{name} cannot be imported ({type(error).__name__}: {error}); mend it.") from error
    finally:
        sys.path.remove(str(folder.resolve()))
    return found
