"""Reads timestamps, and says on which day each falls."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.traffic import values

ISO = "ISO8601"
# Formats for times that are written as numbers: the unit, and the day from which it counts.
COUNTED = {"epoch-s": ("s", "1970-01-01"), "epoch-ms": ("ms", "1970-01-01"), "excel": ("D", "1899-12-30")}
_EARLIEST, _LATEST = np.datetime64("1901-01-01", "us"), np.datetime64("2200-01-01", "us")
_YEAR_FIRST = r"^\d{4}([-/.]\d\d?[-/.]\d\d?|\d{4})([T ]|$)"
_OFFSET = r"[T ]\d[\d:.]*\s*(Z|[-+]\d\d?(:?\d\d?)?)$"
_HINT = "correct it, or pass --date-format with a pattern such as '%d/%m/%Y %H:%M', or epoch-s, epoch-ms or excel"


@dataclass(frozen=True)
class Calendar:
    """The rule that gives a time its day. One without an offset is a clock time of the zone, unless `naive_is_utc`."""

    timezone: str
    naive_is_utc: bool = False

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        return cls(settings.timezone, settings.timestamps_are_utc)

    def in_one_form(self, at: np.ndarray, zoned: np.ndarray, with_offset: bool) -> pd.DatetimeIndex:
        """Times as `read_times` gives them, all in UTC or all without an offset. Those that came so are unchanged."""
        given, zone = pd.DatetimeIndex(at), "UTC" if self.naive_is_utc else self.timezone
        if not with_offset:
            return pd.DatetimeIndex(np.where(zoned, given.tz_localize("UTC").tz_convert(zone).tz_localize(None), given))
        placed = given.tz_localize(zone, ambiguous=np.ones(len(given), bool), nonexistent="shift_forward")
        return pd.DatetimeIndex(np.where(zoned, given, placed.tz_convert(None))).tz_localize("UTC")

    def days(self, at: pa.Array, zoned: pa.Array) -> pa.Array:
        """The local dates of times as `read_times` gives them."""
        return pa.array(self.clock(at, zoned).astype("datetime64[D]"))

    def clock(self, at: pa.Array, zoned: pa.Array) -> np.ndarray:
        """What the zone's clock showed at those times."""
        given = pd.DatetimeIndex(at.to_numpy(zero_copy_only=False))
        local = given.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None)
        return np.asarray(np.where(pc.or_(zoned, self.naive_is_utc).fill_null(False), local, given))


def read_times(given: pa.Array, date_format: str = ISO) -> tuple[pa.Array, pa.Array]:
    """Each time, and whether it had an offset: then it is given in UTC. For a bare date the flag is null."""
    is_date = np.full(len(given), pa.types.is_date(given.type))
    if pa.types.is_timestamp(given.type) or pa.types.is_date(given.type):
        zoned = np.full(len(given), getattr(given.type, "tz", None) is not None)
        at = given.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
    elif date_format in COUNTED:
        unit, origin = COUNTED[date_format]
        zoned = np.full(len(given), date_format != "excel")
        microseconds = values.numbers(given) * (np.timedelta64(1, unit) / np.timedelta64(1, "us"))  # type: ignore[call-overload]
        at = np.datetime64(origin, "us") + np.clip(microseconds, -1e18, 1e18).round().astype("timedelta64[us]")
    else:
        text = pc.utf8_trim_whitespace(given.cast(pa.string()))
        at, zoned = _parse(text, date_format)
        if date_format == ISO:
            is_date = np.asarray(pc.utf8_length(text)) <= len("2022-01-04")
        else:
            is_date[:] = not re.search("%[HIXc]", date_format)
    values.refuse(np.isnat(at), given, f"is no time that can be read; {_HINT}")
    values.refuse((at < _EARLIEST) | (at >= _LATEST), given, f"is not between 1901 and 2200; {_HINT}")
    return pa.array(at), pa.array(zoned, mask=is_date)


def time_digests(at: pa.Array, zoned: pa.Array) -> np.ndarray:
    """A hash of each time as `read_times` gives it."""
    moments = at.cast(pa.int64()).to_numpy() * 3 + zoned.cast(pa.int64()).fill_null(2).to_numpy()
    digests: np.ndarray = pd.util.hash_array(moments)
    return digests


def _parse(text: pa.Array, date_format: str) -> tuple[np.ndarray, np.ndarray]:
    if date_format == ISO:
        text = pc.replace_substring_regex(text, r" ?(UTC|GMT|z)$", "Z")
        text = pc.if_else(pc.match_substring_regex(text, _YEAR_FIRST), text, None)
        zoned = pc.match_substring_regex(text, _OFFSET).fill_null(False).to_numpy(zero_copy_only=False)
    elif "%" not in date_format:  # pandas would take "mixed" as leave to guess
        raise InputError(f"--date-format {date_format!r} is no pattern; {_HINT}.")
    else:
        zoned = np.full(len(text), "%z" in date_format.lower())
    at = np.full(len(text), np.datetime64("NaT", "us"))
    for part in (zoned, ~zoned):  # apart, because pandas 2 lends one value's offset to the next
        try:
            parsed = pd.to_datetime(text.filter(part).to_pandas(), format=date_format, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f"--date-format {date_format!r} is no strptime pattern ({error}); correct it.") from None
        at[part] = parsed.to_numpy("datetime64[us]")
    return at, zoned


def only_format(batches: Iterable[pa.Array]) -> str:
    """The format of a column of times. Day or month first is settled only if just one reads the whole column."""
    formats: list[str] = []
    for batch in batches:
        if not formats:
            example = batch[0].as_py()
            formats = _formats_of(example.strip()) if isinstance(example, str) else [ISO]
        if len(formats) > 1:
            text = pc.utf8_trim_whitespace(batch.cast(pa.string()))
            # The one that reads furthest is kept even if it fails later, so that the error names the odd row.
            failures = [np.isnat(_parse(text, candidate)[0]).sum() for candidate in formats]
            formats = [candidate for candidate, n in zip(formats, failures, strict=True) if n == min(failures)]
        if len(formats) == 1:
            return formats[0]
    if formats:
        choices = " or ".join(f"--date-format '{candidate}'" for candidate in formats)
        raise values.BadValue(0, example, f"could have the day or the month first; pass {choices}")
    return ISO


def _formats_of(example: str) -> list[str]:
    if example[:4].isdecimal():
        return [ISO]
    example = re.sub(r"(?i)\d\d?(:[\d:]+ ?)[AP]M", r"03\1AM", example)  # pandas only recognises a morning
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(example, dayfirst=True)
    if guess is None:
        return [ISO]
    if "%d" not in guess or "%m" not in guess:
        return [guess]
    other = guess.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
    # Nobody writes the month first with points.
    return [candidate for candidate in sorted([guess, other]) if not candidate.startswith("%m.")]
