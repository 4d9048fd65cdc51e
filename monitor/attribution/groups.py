"""Which columns count as one feature."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.models.inputs import Input

Groups = Mapping[str, str | Sequence[str]]


def players_of(inputs: Sequence[Input], groups: Groups | None) -> dict[str, tuple[str, ...]]:
    """Each feature with its columns, in the model's order. A group lists names, or patterns such as `room_*`."""
    names = [one.name for one in inputs]
    owners: dict[str, str] = {}
    for group, patterns in (groups or {}).items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            members = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
            if not members:
                raise InputError(f"{pattern!r} in group {group!r} matches no feature; {suggestion(pattern, names)}")
            for name in members:
                if owners.setdefault(name, group) != group:
                    raise InputError(f"{name!r} is in the groups {owners[name]!r} and {group!r}; keep it in one.")
    players: dict[str, list[str]] = {}
    for name in names:
        if name not in owners and name in (groups or {}):
            raise InputError(f"The group {name!r} has the name of a feature outside it; rename the group.")
        players.setdefault(owners.get(name, name), []).append(name)
    return {player: tuple(columns) for player, columns in players.items()}
