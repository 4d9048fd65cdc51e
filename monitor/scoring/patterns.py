"""Lists the versions whose model exists, for a path that holds `{version}`."""

import glob
import re
from pathlib import Path

from monitor.config.versions import PLAIN_NAME, VERSION_FIELD

_REGISTRY = re.compile(r"models:/(?P<name>[^/]+)/\{version\}")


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
    return sorted(filter(PLAIN_NAME.fullmatch, found), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(30), name))
