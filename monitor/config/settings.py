"""What monitor.yaml may say."""

import re
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from monitor.errors import InputError

VERSION_FIELD = "{version}"

Task = Literal["regression", "binary", "multiclass"]
LossName = Literal["squared_error", "log_loss", "poisson", "gamma", "tweedie", "absolute_error", "quantile"]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


def suggestion(word: str, known: list[str]) -> str:
    """The end of an error message: the nearest known word, or else the choices."""
    nearest = get_close_matches(word, known, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known[:20])}."


def _known_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone; {suggestion(name, sorted(available_timezones()))}") from None
    return name


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("this should be the name of an environment variable, like FARES_NOTIFY")
    return name


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        raise ValueError(
            "this should be an address like https://reports.example.com/monitor, with no password or query"
        )
    return url


class Section(BaseModel):
    """A mapping in the file. An unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}; {suggestion(str(key), known)}")
        return given


class Columns(Section):
    """The columns that are not features."""

    id: Name | None = None  # needed only where labels come apart from their rows
    timestamp: Name
    label: Name
    prediction: Name | None = None
    weight: Name | None = None
    version: Name | None = None
    offset: Name | None = None  # added to the model's margin
    features: Name | None = None  # a struct or JSON column that holds the features

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        named = [name for name in self.model_dump().values() if name is not None]
        if len(set(named)) < len(named):
            raise ValueError("one column is named for two roles; give each its own")
        return self


class Span(Section):
    """Days from `start` to `end`, both included."""

    start: date
    end: date

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end {self.end} is before start {self.start}; exchange them")
        if (self.end - self.start).days > 3660:
            raise ValueError(f"{self.start} to {self.end} is over the limit of ten years; correct the dates")
        return self

    def __contains__(self, day: date) -> bool:
        return self.start <= day <= self.end

    def days(self) -> list[date]:
        return [self.start + timedelta(days=k) for k in range((self.end - self.start).days + 1)]


class Source(Section):
    """The user's own table or view, read in place."""

    table: Name
    labels: Name | None = None
    url_env: Name | None = None
    recheck_days: int = Field(default=14, ge=0, le=3660)


class Version(Section):
    """One trained model. Without healthy days of its own, it inherits the baseline of the version listed before it."""

    name: Name
    model: str
    reference: Span | None = None
    first_day: date | None = Field(default=None, alias="from")
    last_day: date | None = Field(default=None, alias="until")


class ModelSettings(Section):
    """One monitored model, with all its versions."""

    model: str
    task: Task
    columns: Columns
    reference: Span
    version: Name = "initial"
    versions: tuple[Version, ...] = ()
    timezone: Annotated[str, AfterValidator(_known_timezone)] = "UTC"
    timestamps_are_utc: bool = False
    source: Source | None = None
    keep_rows_days: int | None = Field(default=None, ge=30, le=36_600)
    labels_final_after_days: int = Field(default=0, ge=0, le=3660)
    groups: dict[Name, str | tuple[str, ...]] = {}
    causes: dict[Name, Names] = {}  # a derived column, and those it is made from
    exclude: tuple[Span, ...] = ()
    false_pages_per_year: float = Field(default=0.25, gt=0, le=52)
    min_added_loss: float = Field(default=0.002, ge=0)
    background_rows: int = Field(default=1000, ge=1, le=10_000)
    trusted_pickle: bool = False
    features: tuple[Name, ...] | None = None
    categories: dict[Name, tuple[str, ...]] = {}
    classes: tuple[Name, ...] | None = None
    loss: LossName | None = None
    loss_parameter: float | None = None
    explained_rows_per_day: int = Field(default=500, ge=20)
    segments: Annotated[Names, Field(max_length=20)] = ()
    target_transform: Literal["log", "log1p"] | None = None
    missing_value: float | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    notify_env: Annotated[Name, AfterValidator(_variable_name)] = "MONITOR_NOTIFY_URL"
    report_folder: Annotated[str, Field(min_length=1)] | None = None  # where the job writes each page's report
    report_url: Annotated[str, AfterValidator(_web_address)] | None = None  # at which that folder is served
    attach_report: bool = False  # a report shows rows of the traffic

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.target_transform and self.task != "regression":
            raise ValueError("target_transform is for regression; remove it")
        if self.threshold != 0.5 and self.task != "binary":
            raise ValueError("threshold is for a binary model; remove it")
        if self.report_url and not self.report_folder:
            raise ValueError("report_url says where report_folder is served; add report_folder")
        if self.attach_report and not self.report_folder:
            raise ValueError("attach_report sends the file that is written to report_folder; add report_folder")
        if self.source and self.source.labels and not self.columns.id:
            raise ValueError("source.labels is joined to the rows by their id; add columns.id")
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("a column is listed twice under segments; remove one")
        for role in ("id", "timestamp", "label", "features"):
            if (column := getattr(self.columns, role)) in self.segments:
                raise ValueError(f"{column!r} is columns.{role}, which cannot be a segment; remove it from segments")
        return self

    @model_validator(mode="after")
    def _versions_can_be_told_apart(self) -> Self:
        names = [version.name for version in self.all_versions]
        if len(set(names)) < len(names):
            raise ValueError("two versions have the same name; give each its own")
        by_column = self.columns.version is not None
        if self.is_pattern and not by_column:
            raise ValueError("`model` holds {version}; name the column that gives it in columns.version")
        if self.is_pattern and self.versions:
            raise ValueError("`model` holds {version}, which finds every version; remove `versions`")
        for version in self.versions:
            if VERSION_FIELD in version.model:
                raise ValueError(f"version {version.name!r} holds {VERSION_FIELD}; only the first `model` may")
            if by_column and (version.first_day or version.last_day):
                raise ValueError(f"version {version.name!r} has dates, but columns.version chooses; remove one")
            if not by_column and version.first_day is None:
                raise ValueError(f"version {version.name!r} needs a `from` date, or set columns.version")
            if version.first_day and version.last_day and version.last_day < version.first_day:
                raise ValueError(f"version {version.name!r} has `until` before `from`; exchange them")
        return self

    @property
    def all_versions(self) -> tuple[Version, ...]:
        return (Version(name=self.version, model=self.model, reference=self.reference), *self.versions)

    @property
    def is_pattern(self) -> bool:
        """Whether the versions are found in the traffic, and their models by filling in `model`."""
        return VERSION_FIELD in self.model

    @property
    def references(self) -> dict[str, Span]:
        """The reference of each version that has one of its own."""
        return {self.version: self.reference} | {v.name: v.reference for v in self.versions if v.reference}

    @property
    def referenced_versions(self) -> tuple[Version, ...]:
        return tuple(version for version in self.all_versions if version.reference)

    @property
    def owners(self) -> dict[str, str]:
        """For each listed version, the one whose reference gives it its baseline."""
        owners = {self.version: (owner := self.version)}
        for version in self.versions:
            owners[version.name] = owner = version.name if version.reference else owner
        return owners

    def sharing_baseline(self, owner: str) -> list[str]:
        return [version for version, its_owner in self.owners.items() if its_owner == owner]

    def version_on(self, day: date) -> str:
        """The version that serves on a day, where dates choose: the one that began last and has not ended."""
        serving = [v for v in self.versions if v.first_day and v.first_day <= day <= (v.last_day or date.max)]
        return max(serving, key=lambda v: v.first_day or date.min).name if serving else self.version

    def today(self) -> date:
        """The day that is still going on in the model's time zone."""
        return datetime.now(ZoneInfo(self.timezone)).date()

    def is_final(self, day: date, through: date, fully_labelled: bool) -> bool:
        """Whether a day's labels can no longer be expected to change, in a run that goes up to `through`.

        Time is that of the run, so that a replay waits as the daily runs did. The calendar counts only for a day
        that has all its labels.
        """
        settled = day + timedelta(days=self.labels_final_after_days)
        return settled <= through or (fully_labelled and settled < self.today())

    def is_excluded(self, day: date) -> bool:
        return any(day in span for span in self.exclude)


class Settings(Section):
    """The whole file."""

    models: dict[Name, ModelSettings] = Field(min_length=1)

    def model_named(self, name: str) -> ModelSettings:
        if name not in self.models:
            raise InputError(f"The config has no model {name!r}; {suggestion(name, list(self.models))}")
        return self.models[name]
