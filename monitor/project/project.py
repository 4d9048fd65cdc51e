"""A config together with its database."""

from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

from monitor.config.loading import load_config
from monitor.config.settings import Settings, Version, suggestion
from monitor.errors import InputError
from monitor.store.database import Database, open_database

if TYPE_CHECKING:
    from monitor.models.model import Model


@dataclass
class Project:
    """What every command starts from. Use it in a `with` block."""

    settings: Settings
    folder: Path
    database: Database
    _models: dict[tuple[str, str], "Model"] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, config_path: Path | None = None, url: str | None = None) -> Self:
        """Read the config, and bring its database up to this release."""
        config = load_config(config_path)
        database = open_database(config.folder, url)
        database.migrate()
        return cls(config.settings, config.folder, database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def version(self, name: str, version: str | None = None) -> Version:
        """A version of a model; by default the one at the top of its settings."""
        settings = self.settings.model_named(name)
        versions = {each.name: each for each in settings.all_versions}
        if version is not None and version not in versions:
            raise InputError(f"Model {name!r} has no version {version!r}; {suggestion(version, list(versions))}")
        return versions[version or settings.version]

    def model(self, name: str, version: str | None = None) -> "Model":
        from monitor.models.loading import load_model

        settings, chosen = self.settings.model_named(name), self.version(name, version)
        if (name, chosen.name) not in self._models:
            self._models[name, chosen.name] = load_model(
                chosen.model,
                trusted_pickle=settings.trusted_pickle,
                features=settings.features,
                categories=settings.categories,
                folder=self.folder,
            )
        return self._models[name, chosen.name]

    def today(self, name: str) -> date:
        """The day that is still going on in the model's time zone."""
        return datetime.now(ZoneInfo(self.settings.model_named(name).timezone)).date()
