"""A model's daily sums as tables, over all its versions. They need neither the model nor the traffic."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.explain.bins import bounds
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion, Subject
from monitor.stats.feature_slices import FeatureSlices
from monitor.stats.means import ratio, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import BySlice, Sums, Total
from monitor.traffic.rows import Rows

RECENT_DAYS = 28
INCIDENT_DAYS = 60
BEFORE_DAYS = 28
CLEAR_SIGMAS = 3.5
WILD = 30  # times the loss of a bad day

_KEPT = [BySlice.ROWS, BySlice.WEIGHT, BySlice.CAPPED_LOSS, BySlice.JUDGED_WEIGHT, BySlice.SHAP_LOSS]
_TOTALS = ["rows", "labelled", "mismatched", "summed_loss", "weight", "summed_capped_loss"]


@dataclass(frozen=True)
class ByValue:
    """One feature's or segment's daily series. Each frame has a row for each day and a column for each value."""

    rows: pd.DataFrame
    loss: pd.DataFrame  # mean, with each row's loss capped
    shap_loss: pd.DataFrame


class DailyHistory:
    """The days on which a model served. A day's figures cover whichever versions served it."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.served: list[tuple[ServedVersion, pd.DataFrame]] = []  # each version's part of `days`
        self.wild_days: set[date] = set()
        self.rows_read: dict[int, Rows | None] = {}  # of a small history, by the version's place in `served`
        self._by_slice: dict[Slicing, dict[date, Floats]] = {}
        for version in subject.versions:
            slicing, totals = version.baseline.slicing, {}
            by_day = self._by_slice.setdefault(slicing, {})
            for day, sums in version.sums():
                if sums.rows:
                    totals[day] = _totals(sums, slicing)
                    by_day[day] = by_day.get(day, 0) + sums.by_slice[_KEPT].astype(np.float32)
            if totals:
                self.served.append((version, pd.DataFrame(list(totals.values()), list(totals), _TOTALS).sort_index()))
        parts = [days for _, days in self.served] or [pd.DataFrame(columns=_TOTALS, dtype=float)]
        self.days = pd.concat(parts).groupby(level=0).sum()
        for name in ("loss", "capped_loss"):
            self.days[name] = self.days[f"summed_{name}"] / self.days["weight"]

    @cached_property
    def newest_version(self) -> ServedVersion:
        return max(self.served[::-1], key=lambda entry: entry[1].index[-1])[0]

    def main_version(self, days: Sequence[date]) -> ServedVersion:
        """The one that served most rows of those days."""
        return max(self.served[::-1], key=lambda entry: entry[1]["rows"].reindex(days).sum())[0]

    def served_by(self, version: ServedVersion, days: Sequence[date]) -> list[date]:
        return [day for each, own in self.served if each is version for day in days if day in own.index]

    def reference_days(self, version: ServedVersion) -> list[date]:
        return self.tame([day for day in self._usable if day in version.reference])

    def recent_days(self) -> list[date]:
        later = [day for day in self._usable if day > self.newest_version.reference.end]
        return self.tame(self._judged(later)[-RECENT_DAYS:])

    def judged_days(self) -> list[date]:
        return self._judged(self._usable)

    def days_of(self, incident: ReportedIncident) -> list[date]:
        """The days that show an incident best: its newest, and if enough are left, those that no other page shares."""
        own = [day for day in self._usable if incident.covers(day)]
        if incident.harm and not incident.ended_on:  # a fault may have grown, or come back
            own = [day for day in own if day.toordinal() >= incident.harm.first] or own
        own = self._judged(own) if incident.confirmed else own
        pages = self.other_pages(incident, own)
        alone = [day for day in own if not any(page.covers(day) for page in pages)]
        # A notice that the model has got worse is about the harm that no page tells of.
        enough = 1 if incident.kind == "performance" else min(len(own), INCIDENT_DAYS) / 3
        chosen = alone if len(alone) >= enough else own
        return self.tame(chosen[-(RECENT_DAYS if incident.kind in ("drift", "performance") else INCIDENT_DAYS) :])

    def days_before(self, incident: ReportedIncident) -> list[date]:
        """What an incident is compared with: the days before it, which share its season and any older fault."""
        days = self.days_of(incident)
        if incident.kind == "performance" and days:
            return self.reference_days(self.main_version(days))
        shared = {incident.id, *(page.id for page in self.other_pages(incident, days))}
        over = [each for each in self.incidents if each.is_page and each.id not in shared]
        earlier = [day for day in self._usable if day < incident.started_on]
        return self.tame([day for day in earlier if not any(page.covers(day) for page in over)][-BEFORE_DAYS:])

    @cached_property
    def incidents(self) -> list[ReportedIncident]:
        """Most urgent first: open before resolved, pages before notices, then the newest."""
        found = map(ReportedIncident, self.subject.incidents)
        return sorted(found, key=lambda each: (each.is_open, each.is_page, each.opened_on, each.id), reverse=True)

    def other_pages(self, incident: ReportedIncident, days: Sequence[date]) -> list[ReportedIncident]:
        """Those that were going on during some of the days."""
        pages = [each for each in self.incidents if each.is_page and not each.is_withdrawn and each.id != incident.id]
        return [page for page in pages if any(map(page.covers, days))]

    @cached_property
    def _usable(self) -> list[date]:
        return [day for day in self.days.index if not self.subject.settings.is_excluded(day)]

    def _judged(self, days: list[date]) -> list[date]:
        """The first labels of a day are no fair sample of it, so days that wait for more are left out if possible."""
        return [day for day in days if day <= (self.subject.status.get("judged_through") or date.max)] or days

    def tame(self, days: list[date]) -> list[date]:
        """One absurd label would swamp every mean over the days, so its day is left out, and noted."""
        loss = self.days["loss"].loc[days]
        bad = loss.quantile(0.9, "lower") if loss.count() > 2 else 0
        wild = set(loss.index[loss > WILD * bad]) if bad > 0 else set()
        self.wild_days |= wild
        return [day for day in days if day not in wild]

    def loss(self, days: Sequence[date]) -> float | None:
        total, weight = self.days.loc[list(days), ["summed_loss", "weight"]].sum()
        return float(total / weight) if weight else None

    def has_mismatches(self, days: Sequence[date]) -> bool:
        return bool(self.days.loc[list(days), "mismatched"].any())

    @cached_property
    def names(self) -> list[str]:
        """Of the features and the segments."""
        return list(dict.fromkeys(name for slicing in self._by_slice for name in slicing.names))

    @cached_property
    def ranged(self) -> dict[str, str]:
        """The features and segments that are numbers with a range to speak of, each with its column."""
        features = (each for slicing in self._by_slice for each in slicing.features)
        return {each.name: each.columns[0] for each in features if len(each.points) > 2 and len(each.columns) == 1}

    @cached_property
    def _stacked(self) -> list[tuple[Slicing, list[date], Floats]]:
        """For each slicing, its days and their sums: (days, kept sums, slices)."""
        return [(each, list(days), np.stack(list(days.values()))) for each, days in self._by_slice.items() if days]

    def _daily(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        whole = parts[0] if len(parts) == 1 else pd.concat(parts).groupby(level=0).sum()
        return whole.reindex(self.days.index).astype(float)

    @cached_property
    def _by_feature(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Days by features: the weight of the rows explained with labels, and their summed SHAP loss."""
        weights, totals = (
            self._daily(
                [
                    pd.DataFrame(
                        np.add.reduceat(sums[:, _KEPT.index(kept)], each.starts, axis=1), days, each.names
                    ).iloc[:, : each.explained]
                    for each, days, sums in self._stacked
                ]
            )
            for kept in (BySlice.JUDGED_WEIGHT, BySlice.SHAP_LOSS)
        )
        return weights, totals

    @cached_property
    def shap_loss(self) -> pd.DataFrame:
        """Days by features: the mean SHAP loss."""
        weights, totals = self._by_feature
        return totals / weights

    def by_value(self, name: str) -> ByValue:
        """Only values that had rows."""
        blocks = []
        for slicing, days, sums in self._stacked:
            if name in slicing.names:
                own = slicing.of_feature(slicing.names.index(name))
                places, labels = pd.factorize(pd.Index(_value_words(slicing.features[slicing.names.index(name)])))
                blocks.append((sums[:, :, own] @ np.eye(len(labels))[places], days, labels))
        names = pd.Index(dict.fromkeys(label for _, _, labels in blocks for label in labels))
        whole = np.zeros((len(_KEPT), len(self.days), len(names)))
        for sums, days, labels in blocks:
            whole[:, self.days.index.get_indexer(days)[:, None], names.get_indexer(labels)] += sums.swapaxes(0, 1)
        seen = whole[0].any(axis=0)
        rows, weight, loss, judged, shap_loss = whole[:, :, seen]
        series = rows, ratio(loss, weight), ratio(shap_loss, judged)
        return ByValue(*(pd.DataFrame(each, self.days.index, names[seen]) for each in series))

    def _usual(self, days: Sequence[date]) -> pd.DataFrame:
        """By feature, the mean SHAP loss of those days, and the variance of a day of weight 1."""
        weights, totals = (frame.loc[list(days)] for frame in self._by_feature)
        mean, count = totals.sum() / weights.sum(), (weights > 0).sum()
        variance = (weights * (totals / weights - mean) ** 2).sum() / (count - 1).clip(lower=1)
        # A feature that hardly counts is not called loud for a move that could never matter.
        least = (0.002 * (self.loss(days) or 0)) ** 2 * weights.sum() / count
        return pd.DataFrame({"mean": mean, "variance": np.maximum(variance, least), "weight": weights.sum()})

    def clear_changes(self, before: Sequence[date], days: Sequence[date], blamed: Sequence[str]) -> dict[str, float]:
        """The changes in mean SHAP loss of the blamed features, and those that day-to-day noise does not explain."""
        usual, now = self._usual(before), self._usual(days)
        change = (now["mean"] - usual["mean"]).fillna(0.0)
        sigmas = change / np.sqrt(usual["variance"] * (1 / now["weight"] + 1 / usual["weight"]))
        clear = sigmas.abs() > max(CLEAR_SIGMAS, np.sqrt(2 * np.log(20 * len(change))))
        return dict(change[clear | change.index.isin(blamed)].items())

    @cached_property
    def deviations(self) -> pd.DataFrame:
        """Days by features: each day's SHAP loss from the reference's mean, in standard deviations of such a day."""
        usual = self._usual(self.reference_days(self.newest_version))
        return (self.shap_loss - usual["mean"]) * np.sqrt(self._by_feature[0] / usual["variance"])

    @cached_property
    def most_telling(self) -> list[str]:
        """All names: the blamed, the segments, then features by how far their SHAP loss strayed."""
        blamed = [name for incident in self.incidents if incident.is_page for name in incident.blamed[:3]]
        loudest = (self.deviations**2).sum().sort_values(ascending=False, kind="stable").index
        known = set(self.names)
        ranked = dict.fromkeys([*blamed, *self.subject.settings.segments, *loudest, *self.names])
        return [name for name in ranked if name in known]


def _totals(sums: Sums, slicing: Slicing) -> Floats:
    counts = sums.total[[Total.ROWS, Total.LABELLED, Total.MISMATCHED, Total.LOSS]]
    return np.append(counts, whole_day(sums.by_slice[[BySlice.WEIGHT, BySlice.CAPPED_LOSS]], slicing))


def _value_words(feature: FeatureSlices) -> list[str]:
    """Its slices, in words that need no glossary."""
    *words, _, missing = feature.labels
    if feature.kind == "bins":
        words = [f"{low} to {high}" for low, high in pairwise(bounds(np.array(feature.points)))]
    elif feature.kind == "categories":
        words[-1] = "(rare in the reference)"
    unseen = {"bins": "(outside the reference's range)", "one_hot": "(several at once)"}
    return [*words, unseen.get(feature.kind, "(not in the reference)"), missing]
