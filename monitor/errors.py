"""The two kinds of failure that a user is told about in one sentence."""


class MonitorError(Exception):
    """The job could not be done, through no mistake in the user's input. Exit code 1."""


class InputError(MonitorError, ValueError):
    """A mistake in the user's config, model or data. The message names the cause and the fix. Exit code 2."""


def require_format(what: str, found: object, known: int) -> None:
    """Refuse what a later release has stored. Earlier formats do not occur, as the migrations have replaced them."""
    if found != known:
        raise InputError(
            f"{what} in the database has format {found}, and this release reads up to format {known}; "
            "upgrade shap-loss-monitor."
        )
