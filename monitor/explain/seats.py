"""Importance as seats in a parliament, by D'Hondt's method (DhondtXAI, arXiv 2411.05196)."""

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from rich.console import RenderableType

from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.explain.terminal import Printable, seat_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SEATS = 1000


@dataclass(frozen=True)
class Parliament(Printable):
    """Seats and votes by party, largest first. A party is a feature or an alliance."""

    seats: dict[str, int]
    votes: dict[str, float]  # after those of the parties under the threshold were handed on

    def plot(self, reference: "Parliament | None" = None) -> "Figure":
        from monitor.explain.plots.parliament import parliaments

        return parliaments(
            {"Reference": reference.seats, "Compared days": self.seats} if reference else {"": self.seats}
        )

    def __rich__(self) -> RenderableType:
        return seat_table(self.seats, self.votes)


def apportion(
    votes: Mapping[str, float],
    seats: int = 100,
    *,
    alliances: Mapping[str, Sequence[str]] | None = None,
    exclude: Collection[str] = (),
    threshold: float = 0.0,
) -> Parliament:
    """Share out `seats`. Members and exclusions are names or patterns; `threshold` is a share of the votes.

    >>> apportion({"a": 100_000, "b": 80_000, "c": 30_000, "d": 20_000}, 8).seats
    {'a': 4, 'b': 3, 'c': 1, 'd': 0}
    """
    if not 1 <= seats <= MAX_SEATS:
        raise InputError(f"The number of seats must be from 1 to {MAX_SEATS}, not {seats}.")
    if not 0 <= threshold < 1:
        raise InputError(f"The threshold is a share of the votes, such as 0.05 for 5%, not {threshold:g}.")
    for name, count in votes.items():
        if not (math.isfinite(count) and count >= 0):
            raise InputError(f"Votes must be zero or more, but {name!r} has {count}.")
    parties = _over_threshold(_parties(votes, alliances or {}, exclude), threshold)
    ranked = dict(sorted(parties.items(), key=lambda party: (-party[1], party[0])))
    return Parliament(_highest_averages(ranked, seats), ranked)


def _matching(patterns: Collection[str], names: Collection[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        # A name wins over a pattern, since names may hold brackets and stars.
        matches = {pattern} if pattern in names else {name for name in names if fnmatchcase(name, pattern)}
        if not matches:
            raise InputError(f"No feature matches {pattern!r}; {suggestion(pattern, list(names))}")
        found |= matches
    return found


def _parties(
    votes: Mapping[str, float], alliances: Mapping[str, Sequence[str]], exclude: Collection[str]
) -> dict[str, float]:
    excluded = _matching(exclude, votes)
    party_of: dict[str, str] = {}
    for alliance, patterns in alliances.items():
        for name in sorted(_matching(patterns, votes) - excluded):
            if party_of.setdefault(name, alliance) != alliance:
                raise InputError(f"{name!r} is in both {party_of[name]!r} and {alliance!r}; keep it in one alliance.")
    parties: dict[str, float] = {}
    for name, count in votes.items():
        if name in excluded:
            continue
        if name in alliances and name not in party_of:
            raise InputError(f"The alliance {name!r} has the name of a feature outside it; rename the alliance.")
        party = party_of.get(name, name)
        parties[party] = parties.get(party, 0.0) + float(count)
    return parties


def _over_threshold(parties: dict[str, float], threshold: float) -> dict[str, float]:
    """Hands the votes of small parties to the others, in proportion to their own."""
    total = math.fsum(parties.values())
    if total == 0:
        raise InputError("No feature has any votes; exclude fewer features, or count other votes.")
    passed = {party: count for party, count in parties.items() if count / total >= threshold}
    if not passed:
        raise InputError(
            f"The largest party has {max(parties.values()) / total:.1%} of the votes; lower the threshold."
        )
    growth = total / math.fsum(passed.values())
    return {party: passed.get(party, 0.0) * growth for party in parties}


def _highest_averages(ranked: dict[str, float], seats: int) -> dict[str, int]:
    """Each seat goes to the highest votes / (seats won + 1); a tie goes to the larger party."""
    won = dict.fromkeys(ranked, 0)
    claims = [(-count, rank, party) for rank, (party, count) in enumerate(ranked.items())]
    heapq.heapify(claims)
    for _ in range(seats):
        _, rank, party = claims[0]
        won[party] += 1
        heapq.heapreplace(claims, (-ranked[party] / (won[party] + 1), rank, party))
    return won
