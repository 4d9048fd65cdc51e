"""Matches the columns that the config and the model name to those of a file or table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.models.inputs import bare_array_advice


def folded(name: str) -> str:
    """A name without what people and tools change in passing: case, outer spaces, and spaces for underscores."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def positions(wanted: Iterable[str], present: Sequence[str], place: str) -> dict[str, int]:
    """Where each wanted column is. An exact name beats a folded one. Columns that are absent are left out."""
    names = dict.fromkeys(wanted)
    exact = {name: position for position, name in enumerate(present)}
    if len(exact) == len(present) and names.keys() <= exact.keys():
        return {name: exact[name] for name in names}
    candidates = defaultdict(list)
    for position, name in enumerate(present):
        candidates[name if name in names else (folded(name),)].append(position)
    found: dict[int, str] = {}
    for name in names:
        matches = candidates.get(name) or candidates.get((folded(name),), [])
        if len(matches) > 1:
            both = " and ".join(repr(present[position]) for position in matches[:2])
            raise InputError(f"{place} has two columns that could be {name!r} ({both}); remove or rename one.")
        if matches:
            found.setdefault(matches[0], name)
    return {name: position for position, name in found.items()}


def require(wanted: Iterable[str], found: dict[str, int], present: Sequence[str], place: str) -> None:
    """Refuse, naming the wanted columns that `positions` did not find."""
    if missing := [name for name in wanted if name not in found]:
        taken = set(found.values())
        spare = [name for position, name in enumerate(present) if position not in taken and name]
        hint = suggestion(missing[0], spare) if spare else ""
        fix = hint if hint.startswith("did you") else "add it, or correct the config."
        fix = bare_array_advice(missing) or fix
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise InputError(f"{place} has no column {', '.join(map(repr, missing[:5]))}{more}; {fix}")
