"""Finds and reads monitor.yaml."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from monitor.config.settings import Settings
from monitor.errors import InputError


@dataclass(frozen=True)
class Config:
    """The settings, and the folder to which their paths are relative."""

    settings: Settings
    path: Path

    @property
    def folder(self) -> Path:
        return self.path.parent


def load_config(path: Path | None = None) -> Config:
    """Read `path`, else the file at MONITOR_CONFIG, else monitor.yaml in the current folder."""
    path = Path(path or os.environ.get("MONITOR_CONFIG") or "monitor.yaml")
    try:
        given = YAML(typ="safe", pure=True).load(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"There is no config at {path}; pass --config, or write one with `monitor init`.") from None
    except (YAMLError, ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as YAML: {' '.join(str(error).split())}") from None
    try:
        return Config(Settings.model_validate(given), path.resolve())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{path}, at {place}: {first['msg'].removeprefix('Value error, ')}") from None
