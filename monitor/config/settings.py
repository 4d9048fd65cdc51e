"""What monitor.yaml may say."""

import re
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, model_validator

from monitor.config.section import Name, Names, Section, Span, suggestion
from monitor.config.versions import VERSION_FIELD, Version, Versions
from monitor.errors import InputError

Task = Literal["regression", "binary", "multiclass"]
LossName = Literal["squared_error", "log_loss", "poisson", "gamma", "tweedie", "absolute_error", "quantile"]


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


class Columns(Section):
    """The columns that are not features."""

    id: Name | None = None  # needed only where labels come apart from their rows
    timestamp: Name
    label: Name | None = None  # None for a model that never gets labels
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


class Source(Section):
    """The user's own table, view or Parquet files, read in place."""

    table: Name | None = None
    files: Annotated[str, Field(min_length=1, max_length=4096)] | None = None  # a folder, a file or a pattern
    labels: Annotated[str, Field(min_length=1, max_length=4096)] | None = None  # a second table, or more files
    url_env: Name | None = None
    recheck_days: int = Field(default=14, ge=0, le=3660)

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if (self.table is None) == (self.files is None):
            raise ValueError("a source is a `table` or a folder of `files`; name one of the two")
        if self.files and self.url_env:
            raise ValueError("url_env is for a `table`; remove it")
        return self

    @property
    def name(self) -> str:
        return self.table or self.files or ""

    @property
    def labels_name(self) -> str:
        return self.labels or self.name


class Costs(Section):
    """What an error costs: each unit of it, or each false positive and negative of a classifier."""

    too_high: float = Field(ge=0, le=1e15)
    too_low: float = Field(ge=0, le=1e15)
    unit: Annotated[str, Field(min_length=1, max_length=20)] | None = None


class ModelSettings(Section):
    """One monitored model, with all its versions."""

    model: str | None = None  # without it, a surrogate is fitted to the logged predictions
    surrogate: bool = False  # also with a model, which is then asked at most for each row's prediction
    task: Task
    columns: Columns
    reference: Span
    version: Name = "initial"
    later_versions: tuple[Version, ...] = Field(default=(), alias="versions")
    timezone: Annotated[str, AfterValidator(_known_timezone)] = "UTC"
    timestamps_are_utc: bool = False
    source: Source | None = None
    keep_rows_days: int | None = Field(default=None, ge=30, le=36_600)
    labels_final_after_days: int = Field(default=0, ge=0, le=3660)
    groups: dict[Name, str | tuple[str, ...]] = Field(default={})
    causes: dict[Name, Names] = Field(default={})  # a derived column, and those it is made from
    exclude: tuple[Span, ...] = ()
    false_pages_per_year: float = Field(default=0.25, gt=0, le=52)
    min_added_loss: float = Field(default=0.002, ge=0)
    background_rows: int = Field(default=1000, ge=1, le=10_000)
    trusted_pickle: bool = False
    features: tuple[Name, ...] | None = None
    categories: dict[Name, tuple[str, ...]] = Field(default={})
    classes: tuple[Name, ...] | None = None
    loss: LossName | None = None
    loss_parameter: float | None = None
    explained_rows_per_day: int = Field(default=500, ge=20)
    segments: Annotated[Names, Field(max_length=20)] = ()
    target_transform: Literal["log", "log1p"] | None = None
    missing_value: float | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    costs: Costs | None = None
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
        if not self.columns.label and (self.labels_final_after_days or (self.source and self.source.labels)):
            raise ValueError("labels_final_after_days and source.labels are for labels; add columns.label")
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("a column is listed twice under segments; remove one")
        for role in ("id", "timestamp", "label", "features"):
            if (column := getattr(self.columns, role)) in self.segments:
                raise ValueError(f"{column!r} is columns.{role}, which cannot be a segment; remove it from segments")
        return self

    @model_validator(mode="after")
    def _surrogate_can_be_fitted(self) -> Self:
        if not self.has_surrogate:
            return self
        if not self.features or not (self.model or self.columns.prediction):
            raise ValueError("give `model`; or `features` and columns.prediction, to which a surrogate is then fitted")
        if self.task == "multiclass":
            raise ValueError(
                "a surrogate is fitted to one number a row, and a multiclass model gives several; give `model`, or "
                "watch one class's probability with `task: binary`"
            )
        if self.later_versions or (not self.columns.prediction and VERSION_FIELD in (self.model or "")):
            raise ValueError("a surrogate learns each version from its logged predictions; name them, and list none")
        roles = [self.columns.label, self.columns.prediction]
        if len(set(self.features)) < len(self.features) or set(roles) & set(self.features):
            raise ValueError("`features` lists a column twice, or the label or the prediction; list the inputs alone")
        for key in () if self.model else ("categories", "target_transform", "missing_value"):
            if getattr(self, key):
                raise ValueError(f"{key} says how to read `model`, and there is none; remove it")
        if self.columns.offset and not self.model:
            raise ValueError("columns.offset is added to `model`, and there is none; list that column under `features`")
        return self

    @property
    def has_surrogate(self) -> bool:
        return self.surrogate or self.model is None

    @model_validator(mode="after")
    def _versions_can_be_told_apart(self) -> Self:
        self.versions  # noqa: B018
        return self

    @cached_property
    def versions(self) -> Versions:
        first = Version(name=self.version, model=self.model or "", reference=self.reference)
        return Versions(first, self.later_versions, self.columns.version is not None, self.has_surrogate)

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

    def models_named(self, names: str) -> list[str]:
        """One name; or several, parted by commas, each of which may be a pattern like fares_*."""
        found: list[str] = []
        for word in [names] if names in self.models else map(str.strip, names.split(",")):
            matching = [word] if word in self.models else [name for name in self.models if fnmatchcase(name, word)]
            if not matching:
                self.model_named(word)  # refuses it
            found += matching
        return list(dict.fromkeys(found))
