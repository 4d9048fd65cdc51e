"""Incidents in the inputs, as estimates need them. Under a break the model is wrong and does not know it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

_KINDS = ("swap", "stuck", "missing", "units", "new_category", "scrambled")


@dataclass(frozen=True)
class InputBreak:
    """A broken input: its days, its harm and its rows."""

    first: date
    end: date  # the first day after it
    harm: float  # added to the mean loss of all rows, as estimated without labels; 0 if there is no estimate
    values: dict[str, tuple[str, ...]]  # the columns to whose values it is confined

    @classmethod
    def of(cls, incident: Mapping[str, Any], reference_loss: float | None) -> Self | None:
        """From the fields of `incidents --json`, or of its details. None unless it is a break that paged."""
        fields = {**incident.get("details", {}), **incident}
        if fields["severity"] != "page" or fields["kind"] not in _KINDS or fields.get("withdrawn"):
            return None
        unconfirmed = fields["added_loss"] if fields.get("confirmed") is False else None
        share = fields.get("estimated_added_loss") or unconfirmed or 0.0
        values: dict[str, tuple[str, ...]] = {name: (str(one),) for name, one in (fields.get("segment") or {}).items()}
        if fields["kind"] in ("swap", "new_category") and len(fields["features"]) == 1 and fields["values"]:
            values[fields["features"][0]] = tuple(fields["values"])
        end = fields.get("recovered_on") or fields["resolved_on"] or date.max
        return cls(_day(fields["started_on"]), _day(end), max(share, 0.0) * (reference_loss or 0.0), values)

    def covers(self, day: date) -> bool:
        return self.first <= day < self.end


def _day(day: date | str) -> date:
    return date.fromisoformat(str(day)[:10])
