"""Model paths that hold `{version}`: filling one in, and listing the versions that exist."""

import glob
import re
from pathlib import Path

from monitor.config.settings import VERSION_FIELD
from monitor.errors import InputError

# A version comes from the traffic, so it must not be able to name a file in another folder, or a module:function.
_PLAIN_NAME = re.compile(r"\w[\w .+=@-]{0,199}")
_REGISTRY = re.compile(r"models:/(?P<name>[^/]+)/\{version\}")


def filled_in(pattern: str, version: str) -> str:
    if not version:
        raise InputError("The rows have no version; fill the column that columns.version names.")
    if not _PLAIN_NAME.fullmatch(version) or ".." in version:
        raise InputError(
            f"The version {version[:60]!r} cannot be part of a file's name; "
            "log one made of letters, digits and . _ - + = @ alone."
        )
    return pattern.replace(VERSION_FIELD, version)


def available_versions(pattern: str, folder: Path) -> list[str]:
    """The versions whose model exists, in natural order: v9 before v10."""
    if registered := _REGISTRY.fullmatch(pattern):
        from monitor.scoring.registry import registered_versions

        found = registered_versions(registered["name"])
    else:
        first, *rest = str(folder / Path(pattern).expanduser()).split(VERSION_FIELD)
        path_of = re.compile(re.escape(first) + "(.+)" + r"(?:\1)".join(map(re.escape, rest)))
        paths = glob.glob("*".join(map(glob.escape, [first, *rest])))
        found = [match[1] for path in paths if (match := path_of.fullmatch(path))]
    return sorted(filter(_PLAIN_NAME.fullmatch, found), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(30), name))
