"""A config together with its database."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self

from monitor.config.loading import load_config
from monitor.config.settings import Settings, Version, suggestion
from monitor.errors import InputError
from monitor.scoring.patterns import available_versions, filled_in
from monitor.store.database import Database, open_database

if TYPE_CHECKING:
    from monitor.models.model import Model


@dataclass
class Project:
    """The settings, their folder and the open database. Use it in a `with` block."""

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
        """A version of a model, with the reference that counts for it.

        By default it is the one at the top of the settings, or the newest that a pattern finds.
        """
        settings = self.settings.model_named(name)
        if settings.is_pattern:
            if version is None:
                version = next(reversed(available_versions(settings.model, self.folder)), settings.version)
            return Version(model=filled_in(settings.model, version), name=version, reference=settings.reference)
        versions = {each.name: each for each in settings.all_versions}
        if version is not None and version not in versions:
            raise InputError(f"Model {name!r} has no version {version!r}; {suggestion(version, list(versions))}")
        chosen = versions[version or settings.version]
        return chosen.model_copy(update={"reference": settings.references[settings.owners[chosen.name]]})

    def main_versions(self, name: str) -> list[str]:
        """Versions that stand for all: the first and the newest two. Of a pattern's, only those that can be loaded.

        Versions of a multiclass model may each know other classes, so all listed ones count.
        """
        settings = self.settings.model_named(name)
        names = available_versions(settings.model, self.folder) if settings.is_pattern else list(settings.owners)
        if settings.is_pattern or settings.task != "multiclass":
            names = list(dict.fromkeys([*names[:1], *names[-2:]]))
        return [version for version in names if not settings.is_pattern or self._can_load(name, version)]

    def models(self, name: str) -> list["Model"]:
        return [self.model(name, version) for version in self.main_versions(name)]

    def _can_load(self, name: str, version: str) -> bool:
        try:
            self.model(name, version)
        except InputError:
            return False
        return True

    def model(self, name: str, version: str | None = None) -> "Model":
        from monitor.scoring.configured_model import load_as_configured

        settings, chosen = self.settings.model_named(name), self.version(name, version)
        if (name, chosen.name) not in self._models:
            self._models[name, chosen.name] = load_as_configured(chosen.model, settings, self.folder)
        return self._models[name, chosen.name]

    def today(self, name: str) -> date:
        """The day that is still going on in the model's time zone."""
        return self.settings.model_named(name).today()
