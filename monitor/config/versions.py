"""A model's versions: which one scored a row, where its model is, and whose baseline it is measured against."""

import re
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from pydantic import Field

from monitor.config.section import Name, Section, Span, suggestion
from monitor.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

VERSION_FIELD = "{version}"
# A version comes from the traffic, so it must not be able to name a file in another folder, or a module:function.
PLAIN_NAME = re.compile(r"\w[\w .+=@-]{0,199}")


class Version(Section):
    """One trained model. Without healthy days of its own, it inherits the baseline of the version listed before it."""

    name: Name
    model: str
    reference: Span | None = None
    first_day: date | None = Field(default=None, alias="from")
    last_day: date | None = Field(default=None, alias="until")


class Versions:
    """All versions of one model, whether the config lists them or a `{version}` pattern finds them.

    A *line* is a reference of the config with the versions that are measured against it, and has the name of the
    version that states the reference. A listed version belongs to the last line that began before it. A pattern has
    one line, to which every version belongs.

    A *listed* version is one that the config names a model for, so that model must be there. Any other is first
    heard of in the traffic, and its model may arrive later than its rows.

    Where surrogates stand in for the models, the versions are *imitated*: none is listed, and all are of one line.
    Without a column it is the surrogates that tell them apart, so ask a `Deployment` which one scored a row.
    """

    def __init__(self, first: Version, later: Sequence[Version], by_column: bool, imitated: bool = False) -> None:
        self.first = first.name
        self.by_column = by_column  # if not, dates choose, and one version serves all of a day
        self.imitated = imitated
        self.pattern = first.model if VERSION_FIELD in first.model and not imitated else None
        self.listed = {} if self.pattern or imitated else {each.name: each for each in (first, *later)}
        self.references = {each.name: each.reference for each in (first, *later) if each.reference}  # by line
        self._lines, line = dict[str, str](), first.name
        for each in self.listed.values():
            self._lines[each.name] = line = each.name if each.reference else line
        self._on_day: dict[date, str] = {}
        _require_told_apart(first, later, by_column)

    @property
    def may_be_several(self) -> bool:
        return len(self.listed) != 1

    @property
    def lines_share_days(self) -> bool:
        """Whether one day's rows may be measured against several references."""
        return self.by_column and len(self.references) > 1

    # Which version scored a row?

    def of_rows(self, log: "pd.DataFrame") -> "NDArray[np.object_]":
        """The version that served each row; the empty string where the version column has no value."""
        import numpy as np  # not at the top, as commands that only read the config start faster without it

        if self.by_column:
            return np.asarray(log["version"].fillna(""), dtype=object)
        days, codes = np.unique(log["day"].to_numpy(dtype="datetime64[D]"), return_inverse=True)
        return np.array([self.on_day(day) for day in days.tolist()], dtype=object)[codes]

    def on_day(self, day: date) -> str:
        """Where dates choose: the version that began last and has not ended."""
        if day not in self._on_day:
            serving = [
                v for v in self.listed.values() if v.first_day and v.first_day <= day <= (v.last_day or date.max)
            ]
            self._on_day[day] = max(serving, key=lambda v: v.first_day or date.min).name if serving else self.first
        return self._on_day[day]

    def may_serve(self, version: str, day: date) -> bool:
        return self.by_column or self.imitated or self.on_day(day) == version

    def line_may_serve(self, version: str, day: date) -> bool:
        """Whether the version, or one that inherits its baseline, may have served on the day."""
        return self.by_column or self.imitated or self.line_of(self.on_day(day)) == version

    # Where is its model?

    def source_of(self, version: str) -> str:
        """The file, registry entry or function that holds the version's model."""
        if self.imitated:
            return "The surrogate"
        if self.pattern:
            return filled_in(self.pattern, version)
        if version not in self.listed:
            raise InputError(f"The config has no version {version!r}; {suggestion(version, list(self.listed))}")
        return self.listed[version].model

    # Whose baseline is it measured against?

    def line_of(self, version: str) -> str | None:
        """None for a version that the config does not know."""
        return self.first if not self.listed else self._lines.get(version)

    def reference_of(self, version: str) -> Span:
        return self.references[self.line_of(version) or self.first]

    def may_found(self, version: str, line: str) -> bool:
        """Whether a line's baseline may be fitted with this version's model. Of a pattern's, any may be chosen."""
        return version == line or line not in self.listed

    def listed_in(self, line: str) -> list[str]:
        return [version for version, its_line in self._lines.items() if its_line == line]

    def picked_for(self, line: str) -> list[str]:
        """The values of the version column that pick out a line's rows. Empty if all of a day's rows are its own."""
        return self.listed_in(line) if self.by_column else []


def filled_in(pattern: str, version: str) -> str:
    if not version:
        raise InputError("The rows have no version; fill the column that columns.version names.")
    if not PLAIN_NAME.fullmatch(version) or ".." in version:
        raise InputError(
            f"The version {version[:60]!r} cannot be part of a file's name; "
            "log one made of letters, digits and . _ - + = @ alone."
        )
    return pattern.replace(VERSION_FIELD, version)


def _require_told_apart(first: Version, later: Sequence[Version], by_column: bool) -> None:
    if len({first.name, *(each.name for each in later)}) <= len(later):
        raise ValueError("two versions have the same name; give each its own")
    if VERSION_FIELD in first.model and not by_column:
        raise ValueError("`model` holds {version}; name the column that gives it in columns.version")
    if VERSION_FIELD in first.model and later:
        raise ValueError("`model` holds {version}, which finds every version; remove `versions`")
    for version in later:
        if VERSION_FIELD in version.model:
            raise ValueError(f"version {version.name!r} holds {VERSION_FIELD}; only the first `model` may")
        if by_column and (version.first_day or version.last_day):
            raise ValueError(f"version {version.name!r} has dates, but columns.version chooses; remove one")
        if not by_column and version.first_day is None:
            raise ValueError(f"version {version.name!r} needs a `from` date, or set columns.version")
        if version.first_day and version.last_day and version.last_day < version.first_day:
            raise ValueError(f"version {version.name!r} has `until` before `from`; exchange them")
