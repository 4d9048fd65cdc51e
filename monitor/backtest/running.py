"""A whole backtest: the history as it was, then faults of its features, its service and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from monitor.backtest.choosing import choose_faults
from monitor.backtest.fault import KINDS
from monitor.backtest.history import replay_history
from monitor.backtest.trial import Stretch, Trial
from monitor.checks.reference import warnings_about
from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.progress import Progress, silently
from monitor.project.monitored import deployment_of
from monitor.project.project import Project
from monitor.scoring.scored_days import ScoredDays

_LEAST_BATCHES = 4  # in a trial, where traffic is sparse
_SHOWN = ("origin", "kind", "features", "started_on", "opened_on", "resolved_on", "added_loss", "summary")


@dataclass(frozen=True)
class Options:
    """No `features` means the most important ones, and no `faults` means all kinds; see `choose_faults`."""

    features: Sequence[str] = ()
    faults: Sequence[str] = ()
    days: int = 28
    trials: int = 2
    rows_per_day: int = 20_000
    until: date | None = None
    version: str | None = None


@dataclass(frozen=True)
class FaultResult:
    feature: str  # empty for a fault of the labels or of the whole service
    fault: str
    origin: str
    change: str
    trials: list[Trial]


@dataclass(frozen=True)
class Backtest:
    """`pages` are those of the history as it was; they are false if its days were healthy."""

    model: str
    first_day: date
    last_day: date
    days: int  # with rows and labels
    pages: list[dict[str, Any]]
    pages_per_year: float
    notices: int
    trial_days: int
    faults: list[FaultResult]
    warnings: list[str]


def run_backtest(project: Project, name: str, options: Options, progress: Progress = silently) -> Backtest:
    _require_known("fault", options.faults, list(KINDS))
    scored = ScoredDays(deployment_of(project, name), options.version, options.rows_per_day, progress)
    scorer, settings = scored.scorer, scored.settings
    due = settings.today() - timedelta(days=1 + settings.labels_final_after_days)
    _require_known("feature", options.features, list(scorer.explainer.features))
    history = replay_history(scored, scored.days_served(min(options.until or due, due)), progress)
    if not history.judged:
        raise InputError(
            f"Model {name!r} has no labelled day to replay after its reference ends on {scored.reference.end}; "
            "load later traffic with its labels, or end the reference earlier."
        )
    first, last = history.judged[0], history.judged[-1]
    length, pace = (last - first).days + 1, history.reference().pace
    trial_days = min(max(options.days, _LEAST_BATCHES * pace * (pace > 1)), length)
    onsets = history.choose_onsets(options.trials, trial_days)
    planned = [
        (FaultResult(feature, fault.kind, fault.origin, fault.change, []), fault)
        for feature, fault in (choose_faults(scored, options.features, options.faults) if onsets else ())
    ]
    stretch = lru_cache(1)(lambda onset: Stretch(history, onset, trial_days))
    for onset, (result, fault) in progress([(day, each) for day in onsets for each in planned], "Trying faults"):
        result.trials.append(stretch(onset).try_fault(fault))

    warnings = warnings_about(scored)
    if surrogates := scored.scorer.deployment.surrogates:
        warnings.append(f"The surrogate served the trials' predictions. {surrogates.fidelity}")
    if scored.was_sampled:
        warnings.append(f"Big days were sampled to {scored.rows_per_day:,} rows, so real pages may come sooner.")
    if any(history.disturbance(onset, trial_days) for onset in onsets):
        warnings.append("No stretch of the history is free of pages, so the trials ran beside them; lower --days.")
    pages = [{key: page[key] for key in _SHOWN} for page in history.pages]
    return Backtest(
        model=name,
        first_day=first,
        last_day=last,
        days=len(history.judged),
        pages=pages,
        pages_per_year=len(pages) * 365 / length,
        notices=len(history.incidents) - len(pages),
        trial_days=trial_days,
        faults=[result for result, _ in planned],
        warnings=warnings,
    )


def _require_known(what: str, asked: Sequence[str], known: list[str]) -> None:
    for word in asked:
        if word not in known:
            raise InputError(f"There is no {what} {word!r}; {suggestion(word, known)}")
