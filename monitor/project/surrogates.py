"""The surrogates of a project's model."""

from typing import TYPE_CHECKING

from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.store.results import surrogates

if TYPE_CHECKING:
    from monitor.surrogate.state import Parts
    from monitor.surrogate.surrogates import Surrogates


def stored_surrogates(project: Project, name: str, reload: bool = False) -> "Surrogates | None":
    """None for a model that is read from its file. Until some are stored, they are fitted in memory on first use."""
    if not project.settings.model_named(name).has_surrogate:
        return None
    from monitor.surrogate.state import Parts

    def load(part: str) -> bytes | None:
        with project.database.read() as connection:
            return surrogates.load(connection, name, part)

    if reload or name not in project.surrogates:
        project.surrogates[name] = new_surrogates(project, name, Parts(load))
    return project.surrogates[name]


def new_surrogates(project: Project, name: str, parts: "Parts | None" = None) -> "Surrogates":
    from monitor.scoring.configured_model import load_as_configured
    from monitor.surrogate.surrogates import Surrogates

    settings = project.settings.model_named(name)
    black_box = (lambda: load_as_configured(settings.model, settings, project.folder)) if settings.model else None
    return Surrogates(settings, lambda: open_traffic(project, name), parts, black_box)
