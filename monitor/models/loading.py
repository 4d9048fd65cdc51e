"""From what the user gives to a `Model`."""

import hashlib
import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.errors import InputError
from monitor.models import registry
from monitor.models.bundles import in_mlflow_folder, open_pyfunc, unbundled
from monitor.models.files import ModelNotFoundError, check_file, forget_modules, importing_from, open_file, side_files

if TYPE_CHECKING:
    from monitor.models.declared import TargetTransform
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
    offset: str | None = None,
    target_transform: "TargetTransform | None" = None,
    missing_value: float | None = None,
) -> "Model":
    """Read a fitted object, a path (relative to `folder`), a "models:/name/7" or a "module:function".

    `features` names the columns of a model that does not know their names, and `categories` the values behind
    the codes 0, 1, … of a column for which it kept only those. The last three are the steps that the service took
    outside the model: the column added to its margin, the transform of its label, and what it read as missing.
    """
    from monitor.models import declared
    from monitor.models.naming import with_categories, with_names
    from monitor.models.readers.choice import read

    # LossExplainer can take the names from its background, but not if they are needed here.
    needs_names = any(each is not None for each in (folder, offset, target_transform, missing_value))
    name, folder = source if isinstance(source, str | Path) else "The model", folder or Path()
    if isinstance(source, str) and (function := FUNCTION.fullmatch(source)):
        source, needs_names = _imported(function["module"], function["name"], folder), True
    elif isinstance(source, str | Path):
        source = _opened(str(source), folder, trusted_pickle)
    model = read(source)
    if features is not None:
        model = with_names(model, features)
    elif needs_names and not model.inputs:
        raise InputError(f"{name} does not say which columns it reads; list them under `features`.")
    if categories:
        model = with_categories(model, categories)
    if missing_value is not None:
        model = declared.with_missing_value(model, missing_value)
    if offset is not None:
        model = declared.with_offset(model, offset)
    if target_transform is not None:
        model = declared.with_target_transform(model, target_transform)
    return _within_limits(model)


def model_hash(source: str, folder: Path) -> str:
    """A mark that changes with the model's files, or with the source file of its function. Runs none of it."""
    if source.startswith(registry.SCHEME):
        return registry.registry_hash(source)
    prefix, path = b"", folder / Path(source).expanduser()
    if named := FUNCTION.fullmatch(source):
        paths, prefix = [_module_file(named["module"], folder)], named["name"].encode()
    elif not path.is_dir():
        paths = [path]
    elif (bundled := in_mlflow_folder(path)).is_pyfunc:
        paths = sorted(one for one in path.rglob("*") if one.is_file() and one.suffix != ".pyc")
    else:
        paths = [bundled.path]
    digest = hashlib.sha256(prefix)
    for path in paths:
        check_file(path)
        try:
            for part in (path, *side_files(path)):
                with part.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise InputError(
                f"The model file {path} cannot be read ({error.strerror}); mend its permissions."
            ) from None
    return digest.hexdigest()


def _opened(source: str, folder: Path, trusted: bool) -> "Model":
    from monitor.models.naming import with_names
    from monitor.models.readers.choice import read

    in_registry = source.startswith(registry.SCHEME)
    place = registry.downloaded(source) if in_registry else nullcontext(folder / Path(source).expanduser())
    with place as path, unbundled(path) as bundled:
        # Only a file that may run any code may import the user's modules.
        with importing_from(*bundled.code, folder, bundled.path.parent) if trusted else nullcontext():
            model: Model = (
                read(open_pyfunc(bundled.path, trusted))
                if bundled.is_pyfunc
                else open_file(bundled.path, trusted, read)
            )
        forget_modules(bundled.code)
        if bundled.features and not model.named and len(model.inputs) in (0, len(bundled.features)):
            return with_names(model, bundled.features)
        return model


def _within_limits(model: "Model") -> "Model":
    if len(model.inputs) > MAX_FEATURES:
        raise InputError(f"The model has {len(model.inputs):,} features and the limit is {MAX_FEATURES:,}.")
    for one in model.inputs:
        if len(one.categories) > MAX_CATEGORIES:
            raise InputError(
                f"The model knows {len(one.categories):,} categories of {one.name!r} and the limit is "
                f"{MAX_CATEGORIES:,}; pool the rare ones."
            )
    for k, kind in model.types.items():
        if len(kind.texts) < len(kind.present):
            raise InputError(
                f"The model knows categories of {model.inputs[k].name!r} that differ only in their type, such as 1 "
                "and '1', and no log tells them apart; train it on a column of one type."
            )
    return model


def _module_file(module: str, folder: Path) -> Path:
    search, spec = [str(folder.resolve()), *sys.path], None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, search)
        search = list(spec.submodule_search_locations or []) if spec else []
    if spec is None or spec.origin is None:
        raise ModelNotFoundError(f"There is no module {module!r}; put it beside the config, or install it.")
    return Path(spec.origin)


def _imported(module: str, name: str, folder: Path) -> Any:
    importlib.invalidate_caches()
    path = _module_file(module, folder)
    loaded = sys.modules.get(module)
    if loaded is not None and Path(loaded.__file__ or "").resolve() != path.resolve():
        raise InputError(f"The name of {path} is taken by another module that is in use; rename the file.")
    try:
        with importing_from(folder):
            found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:  # the user's own code
        raise InputError(f"{module}:{name} cannot be imported ({type(error).__name__}: {error}); mend it.") from error
    return found
