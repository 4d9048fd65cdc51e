"""Finds the model in a bundle: an MLflow folder, or an archive such as SageMaker's model.tar.gz."""

import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from monitor.errors import InputError
from monitor.models import files

MANIFEST = "MLmodel"
MAX_MEMBERS = 10_000
# The flavours that are read, each with the key that names its file.
FLAVOURS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "catboost": "data", "onnx": "data"}
NUMBER_TYPES = {"integer": "int32", "long": "int64", "float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Bundled:
    """A model's file, with what its bundle says of it."""

    path: Path
    code: tuple[Path, ...] = ()  # folders of modules that a pickle may need
    features: tuple[str, ...] = ()  # the columns of MLflow's signature
    is_pyfunc: bool = False  # `path` is an MLflow folder that only MLflow can run


@contextmanager
def unbundled(path: Path) -> Iterator[Bundled]:
    """The model at a path of any kind. What is taken out of an archive lasts until the block ends."""
    if path.is_dir():
        yield in_mlflow_folder(path)
        return
    files.check_file(path)
    if not _is_archive(path):
        yield Bundled(path)
        return
    with TemporaryDirectory(prefix="monitor-model-") as scratch:
        try:
            yield _only_model(_extracted(path, Path(scratch)), path)
        except InputError as error:  # the temporary folder means nothing to the user
            raise InputError(str(error).replace(scratch, str(path))) from error


def in_mlflow_folder(folder: Path) -> Bundled:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if not (folder / MANIFEST).is_file():
        raise files.ModelNotFoundError(
            f"{folder} is a folder without MLflow's file {MANIFEST}; name the folder that has it, or a model file."
        )
    try:
        manifest = YAML(typ="safe", pure=True).load(folder / MANIFEST)
        flavours = manifest["flavors"]
        columns = json.loads((manifest.get("signature") or {}).get("inputs") or "[]")
        features = tuple(column["name"] for column in columns if column.get("name") and "tensor-spec" not in column)
        for flavour, key in FLAVOURS.items():
            if flavour in flavours:
                code = flavours[flavour].get("code")
                return Bundled(
                    _inside(folder, flavours[flavour][key]), (_inside(folder, code),) if code else (), features
                )
    except (OSError, YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise (error if isinstance(error, InputError) else files.unreadable(folder / MANIFEST, error)) from None
    if "python_function" not in flavours:
        raise InputError(f"{folder} has none of the flavours {', '.join(FLAVOURS)} and python_function; save it so.")
    return Bundled(folder, features=features, is_pyfunc=True)


def open_pyfunc(folder: Path, trusted: bool) -> Any:
    if not trusted:
        raise InputError(
            f"{folder} is an MLflow python_function, which can run any code; "
            "set `trusted_pickle: true` if you trust it."
        )
    files.require_extra("mlflow")
    import mlflow.pyfunc

    try:
        model = mlflow.pyfunc.load_model(str(folder))
    except Exception as error:  # the user's own code
        raise files.unreadable(folder, error) from error
    # MLflow refuses a number that is wider than its signature says.
    schema = model.metadata.get_input_schema()
    columns = schema.inputs if schema and schema.has_input_names() and not schema.is_tensor_spec() else []
    widths = {
        one.name: NUMBER_TYPES[kind] for one in columns if (kind := getattr(one.type, "name", "")) in NUMBER_TYPES
    }

    def python_function(rows: Any) -> Any:
        return model.predict(rows.astype({name: width for name, width in widths.items() if name in rows}))

    return python_function


def _inside(folder: Path, name: str) -> Path:
    if _leaves_its_folder(name):
        raise InputError(f"{folder / MANIFEST} names {name!r}, which is outside its folder; save the model again.")
    return folder / name


def _leaves_its_folder(name: str) -> bool:
    parts = PurePosixPath(name.replace("\\", "/"))
    return parts.is_absolute() or ".." in parts.parts or bool(Path(name).drive)


def _is_archive(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path)
    except (OSError, EOFError, zlib.error):  # opening it as a model file says what is wrong
        return False


def _extracted(archive: Path, scratch: Path) -> list[Path]:
    """The archive's plain files, copied below `scratch`. Links and devices are left out."""
    paths, size = [], 0
    try:
        with tarfile.open(archive) as opened:
            for count, member in enumerate(opened, 1):
                size += member.size
                if count > MAX_MEMBERS or size > files.MAX_FILE_BYTES:
                    raise InputError(
                        f"{archive} is over the limit of {MAX_MEMBERS:,} files or {files.MAX_FILE_BYTES >> 30} GB "
                        "when unpacked; name the model's own file."
                    )
                if _leaves_its_folder(member.name):
                    raise InputError(f"{archive} holds {member.name!r}, a path outside the archive; pack it again.")
                if member.isfile() and (content := opened.extractfile(member)):
                    paths.append(scratch / member.name)
                    paths[-1].parent.mkdir(parents=True, exist_ok=True)
                    with paths[-1].open("wb") as copy:
                        shutil.copyfileobj(content, copy)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise files.unreadable(archive, error) from None
    return sorted(set(paths))


def _only_model(paths: list[Path], archive: Path) -> Bundled:
    manifests = [path for path in paths if path.name == MANIFEST and path.parent.name != "metadata"]
    if len(manifests) == 1:
        return in_mlflow_folder(manifests[0].parent)
    others, weights = (".py", ".pyc", ".csv", ".md"), {side for path in paths for side in files.side_files(path)}
    paths = [path for path in paths if path not in weights]
    models = [path for path in paths if path.suffix not in others and files.kind_of(path.read_bytes())]
    if len(models) != 1:
        found = ", ".join(path.name for path in (models or paths)[:5]) or "nothing"
        raise InputError(
            f"{archive} holds {'several model files' if models else 'no model file of a known kind'} ({found}); "
            "unpack it and name the model's file, or a module:function that uses its files."
        )
    return Bundled(models[0], (models[0].parent, models[0].parent / "code"))
