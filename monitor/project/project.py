"""A config together with its database."""

from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from monitor.config.loading import load_config
from monitor.config.settings import Settings
from monitor.config.versions import Versions
from monitor.errors import InputError
from monitor.scoring.patterns import available_versions
from monitor.store.database import Database, open_database

if TYPE_CHECKING:
    from monitor.models.model import Model
    from monitor.scoring.scorer import Explainers
    from monitor.surrogate.surrogates import Surrogates


@dataclass
class Project:
    """The settings, their folder and the open database. Use it in a `with` block."""

    settings: Settings
    folder: Path
    database: Database
    # Of the baseline that was loaded last, by its id and the time of its freezing.
    explainers: dict[tuple[int, datetime | None], "Explainers"] = field(default_factory=dict, repr=False)
    surrogates: dict[str, "Surrogates"] = field(default_factory=dict, repr=False)  # those that have been loaded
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

    def versions(self, name: str) -> Versions:
        return self.settings.model_named(name).versions

    def main_versions(self, name: str) -> list[str]:
        """Versions that stand for all: the first and the newest two. Of a pattern's, only those that can be loaded.

        Versions of a multiclass model may each know other classes, so all listed ones count.
        """
        settings = self.settings.model_named(name)
        if settings.has_surrogate:
            return [settings.version]
        if not (listed := list(settings.versions.listed)):
            found = available_versions(settings.model or "", self.folder)
            return [version for version in _first_and_newest(found) if self._can_load(name, version)]
        return listed if settings.task == "multiclass" else _first_and_newest(listed)

    def model_hash(self, name: str, version: str) -> str:
        from monitor.models.loading import model_hash

        versions = self.versions(name)
        return "surrogate" if versions.imitated else model_hash(versions.source_of(version), self.folder)

    def models(self, name: str) -> list["Model"]:
        return [self.model(name, version) for version in self.main_versions(name)]

    def _can_load(self, name: str, version: str) -> bool:
        try:
            self.model(name, version)
        except InputError:
            return False
        return True

    def model(self, name: str, version: str) -> "Model":
        """Of a model with a surrogate, only the outline; its `Deployment` has the fitted ones."""
        from monitor.scoring.configured_model import load_as_configured

        if self.versions(name).imitated:
            from monitor.surrogate.outline import outline_of

            return outline_of(self.settings.model_named(name))
        if (name, version) not in self._models:
            settings = self.settings.model_named(name)
            self._models[name, version] = load_as_configured(
                settings.versions.source_of(version), settings, self.folder
            )
        return self._models[name, version]

    def today(self, name: str) -> date:
        """The day that is still going on in the model's time zone."""
        return self.settings.model_named(name).today()


def _first_and_newest(versions: list[str]) -> list[str]:
    return list(dict.fromkeys([*versions[:1], *versions[-2:]]))
