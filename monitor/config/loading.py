"""Finds and reads monitor.yaml."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from monitor.config.settings import Settings
from monitor.config.validation_messages import complaint
from monitor.errors import InputError

MAX_BYTES = 2**20
MAX_VALUES = 500_000  # with aliases expanded


@dataclass(frozen=True)
class Config:
    """The settings, and the file that they were read from."""

    settings: Settings
    path: Path

    @property
    def folder(self) -> Path:
        """The file's folder, to which paths in the settings are relative."""
        return self.path.parent


class _AsTyped(SafeConstructor):
    """A YAML constructor that keeps scalars as text, so that the version 1.10 does not become 1.1."""


for _tag in ("int", "float", "timestamp", "value"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)
_AsTyped.add_constructor("tag:yaml.org,2002:bool", lambda self, node: str(self.construct_yaml_bool(node)))


def load_config(path: Path | None = None) -> Config:
    """Read `path`, else the file at MONITOR_CONFIG, else monitor.yaml in the current folder."""
    path = Path(path or os.environ.get("MONITOR_CONFIG") or "monitor.yaml")
    given = _parsed(_text_of(path), path)
    if not given:
        raise InputError(f"{path} is empty; list your models under `models`, as `monitor init` does.")
    _check_values(given, path)
    try:
        return Config(Settings.model_validate(given), path.resolve())
    except ValidationError as error:
        raise InputError(f"{path}, {complaint(error)}") from None


def _text_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no config at {path}; pass --config, or write one with `monitor init`.") from None
    except OSError as error:
        raise InputError(f"The config {path} cannot be read ({error.strerror}); name a YAML file.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 MB for a config; split it, or name the right file.")
    return text


def _parsed(text: bytes, path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        # Not the library's whole message, which quotes the file, and with it a password pasted there by mistake.
        problem = str(error.problem).partition(" with value")[0]
        fix = "indent with spaces" if "'\\t'" in problem else "check its indentation, quotes and spaces"
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: YAML error ({problem}); {fix}.") from None
    except YAMLError:
        raise InputError(f"{path} is not UTF-8 text, or holds a control character; save it as UTF-8.") from None
    except (RecursionError, TypeError, ValueError, KeyError, AssertionError):
        raise InputError(f"{path} is no plain YAML of keys, lists and values; start from `monitor init`.") from None


def _check_values(given: Any, path: Path) -> None:
    waiting, count = [given], 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):  # report_url is the one URL, and the settings check it
            waiting += [*value, *(v for k, v in value.items() if not (k == "report_url" and isinstance(v, str)))]
            count += len(value)
        elif isinstance(value, list | tuple):
            waiting += value
            count += len(value)
        elif isinstance(value, str) and "\0" in value:
            raise InputError(f"{path} holds a NUL character; remove it.")
        elif isinstance(value, str) and "://" in value:
            raise InputError(
                f"{path} holds a URL, which may hold a secret; put it in MONITOR_DATABASE_URL, or in the variable that "
                "source.url_env or notify_env names, and give a model as the path of a file."
            )
        if count > MAX_VALUES:
            raise InputError(f"{path} has over {MAX_VALUES:,} values once its aliases are expanded; split it.")
