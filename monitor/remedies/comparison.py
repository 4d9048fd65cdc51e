"""Scores a candidate on the rows that were served, and says whether, where and through which feature it differs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.errors import InputError
from monitor.incidents.incident import Hypothesis
from monitor.models.model import Model
from monitor.remedies import loss_gap
from monitor.remedies.intervals import over_days
from monitor.scoring.daily_sums import problem_of
from monitor.scoring.deployment import grouped
from monitor.scoring.fitting import BLACK_BOX_BACKGROUND, COSTLY_BACKGROUND, usable_rows
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw
from monitor.watching.repairing import Repairer, Watched, columns_at_fault

_DAYS = 28  # by default
_EXPLAINED_ROWS, _EXPLAINED_CELLS = 4000, 400_000
_MARGIN = 0.02  # of the loss; about what two fits of one model differ by
_CANDIDATE = "candidate"


def compare(
    watched: Sequence[Watched], faults: Sequence[Hypothesis], candidate: Model, since: date | None = None
) -> dict[str, Any]:
    """As `monitor compare --json` prints it. `faults` are those that the model's incidents have proved."""
    days = _Days.of(watched, faults, since)
    pairs = _Pairs(candidate)
    try:
        for own in watched:
            pairs.add(own, days)
        if not pairs.tables:
            raise InputError(f"No row from {days.used[0]} to {days.used[-1]} has a label and a version that loads.")
        features = pairs.by_feature()
    except InputError as error:
        error.args = (f"The candidate cannot be compared. {error}",)
        raise
    sums = pd.concat(pairs.tables).groupby(["segment", "value", "day"]).sum()
    groups = dict(iter(sums.groupby(["segment", "value"])))
    whole = groups.pop(("", ""))
    found, loss = _difference(whole), float(whole["served"].sum() / whole["weight"].sum())
    margin = _MARGIN * loss
    segments = [{"segment": name, "value": value, **_difference(own)} for (name, value), own in groups.items()]
    compared = whole.index.get_level_values("day")
    surrogates = watched[-1].scorer.deployment.surrogates
    return {
        "verdict": _verdict(found, margin),
        **found,
        "margin": margin,
        "loss": loss,
        "candidate_loss": loss + found["difference"],
        "since": compared[0].date().isoformat(),
        "until": compared[-1].date().isoformat(),
        "days": len(compared),
        "features": [{"feature": name, "difference": float(value)} for name, value in features.items()],
        "rest": found["difference"] - float(features.sum()),
        "segments": sorted(segments, key=lambda each: -each["difference"] * each["rows"]),
        "repaired_days": [day.isoformat() for day in days.repaired],
        "left_out_days": [day.isoformat() for day in days.left_out],
        "warnings": [
            *([str(surrogates.fidelity)] if surrogates else []),
            *days.warnings(),
            *(f"{n:,} rows were left out. {why}" for why, n in pairs.unscored.items()),
        ],
    }


def _verdict(found: dict[str, Any], margin: float) -> str:
    """Enough rows would prove that any two fits of one model differ, so the margin must be cleared."""
    if found["low"] is None:
        return "undecided"
    return "worse" if found["low"] > margin else "better" if found["high"] < -margin else "undecided"


def _difference(daily: pd.DataFrame) -> dict[str, Any]:
    totals, weights = daily["gap"].to_numpy(), daily["weight"].to_numpy()
    mean, total = float(totals.sum() / weights.sum()), daily.sum()
    squares = total["gap²"] - 2 * mean * total["gap × weight"] + mean**2 * total["weight²"]
    low, high = over_days(totals, weights, squares) or (None, None)
    return {"rows": int(total["rows"]), "difference": mean, "low": low, "high": high}


@dataclass(frozen=True)
class _Days:
    """The days that are compared, and those that a fault or missing labels keep out."""

    used: list[date]
    repaired: list[date]  # among those
    left_out: list[date]
    waiting: list[date]
    breaks: list[Hypothesis]  # that can be undone exactly

    @classmethod
    def of(cls, watched: Sequence[Watched], faults: Sequence[Hypothesis], since: date | None) -> "_Days":
        judged = sorted({day for own in watched for day in own.judged})
        if not judged:
            raise InputError("No day after the reference has its final labels yet; load them, and test those days.")
        since = since or judged[-_DAYS:][0]
        waiting = sorted({day for own in watched for day in own.days if day >= since} - set(judged))
        judged = sorted(day for day in {*judged, *watched[0].reference().days} if day >= since)
        breaks = [each for each in faults if each.is_break and each.is_exact]
        spoiling = [each for each in faults if each.origin in ("input", "label") and each not in breaks]
        left_out = [day for day in judged if any(each.covers(day.toordinal()) for each in spoiling)]
        if not (used := sorted(set(judged) - set(left_out))):
            why = "has a fault that cannot be undone" if left_out else "lacks rows or final labels"
            raise InputError(f"Every day since {since} {why}; compare from an earlier day.")
        repaired = [day for day in used if any(each.covers(day.toordinal()) for each in breaks)]
        return cls(used, repaired, left_out, waiting, breaks)

    def warnings(self) -> Iterator[str]:
        for days, fate in (
            (self.repaired, "had broken inputs, so both models scored the repaired rows"),
            (self.left_out, "left out, for a fault of the inputs or labels that cannot be undone"),
            (self.waiting, "left out, for lack of final labels"),
        ):
            if days:
                span = f"{len(days)} days from {days[0]} to {days[-1]}" if len(days) > 1 else f"The day {days[0]}"
                yield f"{span} {('were ' if len(days) > 1 else 'was ') * (days is not self.repaired)}{fate}."


@dataclass
class _Pairs:
    """Each row's two losses, added up by day and segment; and a sample of the rows, to explain."""

    candidate: Model
    tables: list[pd.DataFrame] = field(default_factory=list)
    unscored: Counter[str] = field(default_factory=Counter)
    _samples: list[tuple["_Duel", Rows, int]] = field(default_factory=list)  # each with the rows that it stands for

    def add(self, watched: Watched, days: _Days) -> None:
        own = sorted({*watched.judged, *([] if self.tables else watched.reference().days)} & set(days.used))
        if not own:
            return
        duel, before = _Duel(watched, self.candidate, days.breaks), self._count
        most = min(_EXPLAINED_ROWS, max(_EXPLAINED_CELLS // len(watched.scorer.baseline.inputs), 200))
        if sample := draw(self._scored(duel, own), most):
            self._samples.append((duel, sample, self._count - before))

    def by_feature(self) -> pd.Series:
        """Each feature's part of the difference, worst first."""
        parts = [duel.shap_loss_gap(sample) * rows / self._count for duel, sample, rows in self._samples]
        return pd.concat(parts, axis=1).sum(axis=1).sort_values(ascending=False, kind="stable")

    @property
    def _count(self) -> int:
        return sum(int(table["rows"][table["segment"] == ""].sum()) for table in self.tables)

    def _scored(self, duel: "_Duel", days: Sequence[date]) -> Iterator[Rows]:
        for scorer, rows, is_repaired in duel.rows(days, self.unscored):
            features, labels = rows.features, rows.log["label"]
            served = (scorer.explainer.score(features, labels) if is_repaired else scorer.served_scores(rows)).loss
            gap = duel.challenger.score(features, labels).loss - served
            if not np.isfinite(gap).all():
                raise InputError(f"Its loss at id {rows.log['id'][np.isfinite(gap).argmin()]!r} is no number.")
            self.tables += _summed(rows, served, gap, scorer.settings.segments)
            yield rows


def _summed(rows: Rows, served: Floats, gap: Floats, segments: Sequence[str]) -> Iterator[pd.DataFrame]:
    """By day: of all rows, under the empty name, and of each segment's values."""
    weight = rows.log["weight"].to_numpy()
    sums = pd.DataFrame({"rows": 1, "weight": weight, "served": weight * served, "gap": weight * gap})
    sums = sums.assign(**{"gap²": (weight * gap) ** 2, "gap × weight": weight**2 * gap, "weight²": weight**2})
    for name in ("", *segments):
        values = rows.features[name].astype(object).map(_text) if name else ""
        yield (
            sums.assign(segment=name, value=values, day=rows.log["day"])
            .groupby(["segment", "value", "day"], as_index=False)
            .sum()
        )


def _text(value: Any) -> str:
    return "(missing)" if pd.isna(value) else value if isinstance(value, str) else repr(value).removesuffix(".0")


class _Duel:
    """The candidate against the versions of one baseline. It may read logged columns that they do not."""

    def __init__(self, watched: Watched, candidate: Model, breaks: Sequence[Hypothesis]) -> None:
        self._root, self._candidate, self._breaks = watched.scorer, candidate, breaks
        self._repairer = Repairer(watched, breaks)
        self._first: tuple[Scorer, Rows]  # as they were logged

    def rows(self, days: Sequence[date], unscored: Counter[str]) -> Iterator[tuple[Scorer, Rows, bool]]:
        """The labelled rows by version, and whether they have been repaired."""
        root, wanted = self._root, np.array(days, "datetime64[D]")
        known = {each.name for each in root.baseline.inputs}
        inputs = (*root.baseline.inputs, *(each.as_logged for each in self._candidate.inputs if each.name not in known))
        for batch in root.deployment.read(root.version, inputs, days[0], days[-1]):
            batch = usable_rows(batch.take(np.isin(batch.log["day"].to_numpy("datetime64[D]"), wanted)))
            batch = root.screened(batch).rows
            for version, own in grouped(root.deployment.scoring_versions(root.version, batch)):
                scorer, rows = root.for_version(version), batch.take(own)
                if reason := problem_of(scorer):
                    unscored[reason] += len(rows)
                    continue
                if "challenger" not in vars(self):
                    self._first = scorer, rows
                broken = self._repairer.on_broken_days(rows)
                yield from [(scorer, rows.take(~broken), False)] * (not broken.all())
                yield from ((scorer, each, True) for each in self._repaired(rows.take(broken)))

    def _repaired(self, rows: Rows) -> Iterator[Rows]:
        for piece, sample in self._repairer.pieces(rows) if len(rows) else ():
            mended = self._repairer.features(sample)
            columns = {name: mended[name] for name in columns_at_fault(self._breaks) if name in mended}
            yield replace(piece, features=piece.features.assign(**columns))

    @cached_property
    def challenger(self) -> LossExplainer:
        """Under the loss of the model that served, whatever it was trained for."""
        scorer, rows = self._first
        champion, deployment = scorer.explainer, scorer.deployment
        loss = {"loss": champion.loss_name, "loss_parameter": champion.objective.parameter}
        as_candidate = replace(
            deployment, settings=scorer.settings.model_copy(update=loss), model=lambda _: self._candidate
        )
        found = as_candidate.explainer(_CANDIDATE, rows, BLACK_BOX_BACKGROUND)
        if found.classes != champion.classes:
            raise InputError(f"Its classes are {found.classes}, and those of the model that served {champion.classes}.")
        return found

    def shap_loss_gap(self, sample: Rows) -> pd.Series:
        """All models are explained against one background, which is drawn from the rows that are compared."""
        root = self._root
        is_costly = self.challenger.costly or self._first[0].explainer.costly
        background = sample.features.head(BLACK_BOX_BACKGROUND if is_costly else COSTLY_BACKGROUND)
        sample = sample.take(np.arange(len(sample))[: root.settings.explained_rows_per_day if is_costly else None])

        def explaining(scoring: LossExplainer) -> LossExplainer:
            return LossExplainer(
                scoring.model, background, groups=root.settings.groups, task=scoring.objective.task,
                loss=scoring.objective.loss, loss_parameter=scoring.objective.parameter, classes=scoring.classes,
            )  # fmt: skip

        candidate = explaining(self.challenger)
        totals = [
            loss_gap.by_feature(candidate, explaining(root.for_version(version).explainer), sample.take(own))
            for version, own in grouped(root.deployment.scoring_versions(root.version, sample))
        ]
        return pd.concat(totals, axis=1).sum(axis=1) / sample.log["weight"].sum()
