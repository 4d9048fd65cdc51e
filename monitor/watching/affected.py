"""The rows that an incident struck, each with the prediction that it should have got."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.errors import InputError
from monitor.incidents.incident import Hypothesis, State
from monitor.scoring.daily_sums import problem_of
from monitor.scoring.deployment import grouped
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows
from monitor.traffic.times import Calendar
from monitor.watching.known_faults import incident_of, proven_faults
from monitor.watching.repairing import Repairer, Watched, columns_at_fault
from monitor.wording import listed


@dataclass(frozen=True)
class StruckRows:
    """The struck rows of one piece of traffic. They are scored only when their predictions are asked for."""

    scorer: Scorer  # of their baseline
    repairer: Repairer
    piece: tuple[Rows, Sample]
    chosen: Flags

    @cached_property
    def rows(self) -> Rows:
        return self.piece[0].take(self.chosen)

    @cached_property
    def sample(self) -> Sample:
        return self.piece[1].take(self.chosen)

    @cached_property
    def right(self) -> Floats:
        """(rows, outputs): the predictions that they should have got."""
        _require_good_versions(self.repairer.faults, self.piece[1], self.scorer)
        return self.repairer.predictions(self.piece[1], self.chosen)

    @cached_property
    def served(self) -> Floats:
        """(rows, outputs): those that they got."""
        found = np.empty(self.sample.offset.shape)
        for version, own in grouped(self.sample.version):
            found[own] = self.scorer.for_version(version).served_scores(self.rows.take(own)).prediction
        return found


class AffectedRows:
    """`row` is one of the model's `stored` incidents. `warnings` is complete once the tables have been read."""

    def __init__(self, row: Mapping[str, Any], stored: Sequence[Mapping[str, Any]], watched: Sequence[Watched]) -> None:
        self._incident = incident = incident_of(row)
        if not incident.lead.is_fault:
            raise InputError(
                f"Incident {row['id']} is a notice of the kind {row['kind']}, which puts no rows at fault; "
                "choose an incident that names a fault."
            )
        self.others = others = proven_faults(incident_of(each) for each in stored if each["id"] != row["id"])
        self._parts = [part for part in incident.parts if part.is_fault]
        self._faults = [*self._parts, *(each for each in others if each.is_break or each.origin == "model")]
        self._watched = [own for own in watched if all(map(own.has_columns_of, self._parts)) and self._days_of(own)]
        self._columns = columns_at_fault(self._parts)
        self.warnings: list[str] = []
        self.gone_days, self.unscored_days = set[date](), set[date]()  # that lack all their rows, or some
        if incident.state == State.WITHDRAWN:
            self.warnings.append(f"Incident {row['id']} was withdrawn, so these rows may well be sound.")
        if any(part.is_break and not part.repair for part in self._parts):
            self.warnings.append(f"Incident {row['id']} has no repair, so its rows have no repaired values.")
        self._form = (self._watched or watched)[0].scorer  # whose columns and logged predictions the table follows
        self._with_offset: bool | None = None

    def tables(self) -> Iterator[pa.Table]:
        """In the order of the days, and all of one schema. If no row was struck, one empty table."""
        is_empty = True
        for struck in self.pieces():
            is_empty = False
            yield self._as_table(struck)
        if is_empty:
            yield self._schema.empty_table()

    @property
    def days(self) -> list[date]:
        return sorted({day for watched in self._watched for day in self._days_of(watched)})

    @property
    def has_right_predictions(self) -> bool:
        """Whether each row has a prediction that it got, and another that it should have got."""
        lead = self._incident.lead
        is_repaired = all(part.repair for part in self._parts if part.is_break)
        return is_repaired and lead.origin != "label" and lead.witness != "unanswered"

    def pieces(self, only: Collection[date] | None = None) -> Iterator[StruckRows]:
        """Of all its days, or `only` of these."""
        unscored: Counter[tuple[str, str]] = Counter()
        for watched, days in self._readable(only):
            repairer = Repairer(watched, self._faults)
            for batch in _batches(watched.scorer, days):
                for rows, sample in repairer.pieces(self._scorable(watched.scorer, batch, unscored)):
                    if (struck := repairer.struck(self._parts, sample)).any():
                        yield StruckRows(watched.scorer, repairer, (rows, sample), struck)
        for (version, reason), count in unscored.items():
            self.warnings.append(f"{count:,} rows of version {version!r} were left out, struck or not. {reason}")

    def _days_of(self, watched: Watched) -> list[date]:
        return [day for day in watched.days if any(part.covers(day.toordinal()) for part in self._parts)]

    def _readable(self, only: Collection[date] | None) -> list[tuple[Watched, list[date]]]:
        """Each baseline with the incident's days that still have their rows."""
        found, gone = [], self.gone_days
        for watched in self._watched:
            if not (days := [day for day in self._days_of(watched) if only is None or day in only]):
                continue
            stamps = watched.scorer.traffic.stamps(days[0], days[-1])
            gone |= {day for day in days if day not in stamps or stamps[day].removed}
            found.append((watched, [day for day in days if day not in gone]))
            if only is None and (count := _set_aside(watched.scorer, days)):
                self.warnings.append(f"{count:,} rows of its days cannot be read or scored, and were left out.")
        if not gone or only is not None:
            return found
        span = f"{min(gone)} to {max(gone)}" if len(gone) > 1 else f"{min(gone)}"
        why = "`keep_rows_days` has removed them" if not self._form.settings.source else "the source has lost them"
        if not any(days for _, days in found):
            raise InputError(f"The rows of all the incident's days ({span}) are gone, as {why}.")
        self.warnings.append(f"The rows of {len(gone)} of the incident's days ({span}) are missing, as {why}.")
        return found

    def _scorable(self, scorer: Scorer, rows: Rows, unscored: Counter[tuple[str, str]]) -> Rows:
        """Without the rows of versions that cannot be loaded, which are counted in `unscored`."""
        versions, kept = scorer.deployment.scoring_versions(scorer.version, rows), np.ones(len(rows), bool)
        for version in pd.unique(versions):
            if reason := problem_of(scorer.for_version(version)):
                kept &= versions != version
                unscored[version, reason] += int(np.sum(versions == version))
        self.unscored_days.update(day.date() for day in rows.log["day"][~kept].unique())
        return rows if kept.all() else rows.take(kept)

    def _as_table(self, struck: StruckRows) -> pa.Table:
        right, served = self._as_logged(struck.right), self._served(struck.sample, struck.repairer)
        mended = struck.repairer.features(struck.piece[1])[struck.chosen]
        if any(part.is_break and not part.repair for part in self._parts):
            right, mended = np.full(len(mended), np.nan), mended.iloc[:0].reindex(mended.index)
        return self._table(struck.rows, served, right, mended)

    def _served(self, sample: Sample, repairer: Repairer) -> np.ndarray:
        """What was logged; where the reference has no predictions, the model's own."""
        return sample.served if self._logs_predictions else self._as_logged(repairer.own_predictions(sample))

    def _as_logged(self, prediction: Floats) -> np.ndarray:
        if self._logs_predictions:
            return self._scoring.served_predictions.as_logged(prediction)
        if self._names_classes:
            return np.asarray(np.array(self._scoring.explainer.classes, object)[prediction.argmax(axis=1)])
        return prediction[:, 0]

    @cached_property
    def _scoring(self) -> Scorer:
        """The baseline's own version may be gone."""
        versions = self._form.version, self._incident.version, self._incident.lead.version
        scorers = (self._form.for_version(version) for version in versions if version)
        return next((each for each in scorers if not problem_of(each)), self._form)

    @cached_property
    def _logs_predictions(self) -> bool:
        return bool(self._form.baseline.sample.log["prediction"].notna().any())

    @property
    def _names_classes(self) -> bool:
        return self._form.baseline.outputs > 1 and not self._logs_predictions

    @property
    def _schema(self) -> pa.Schema:
        settings, kinds = self._form.settings, {each.name: each.kind for each in self._form.baseline.inputs}
        prediction = pa.string() if self._names_classes else pa.float64()
        fields = [
            ("id", pa.string()),
            (settings.columns.timestamp, pa.timestamp("us", "UTC" if self._with_offset else None)),
            ("prediction", prediction),
            ("repaired_prediction", prediction),
        ]
        if settings.columns.label:
            fields.append((settings.columns.label, pa.float64() if settings.task == "regression" else pa.string()))
        for name in self._columns:
            kind = pa.string() if kinds.get(name) == "category" else pa.float64()
            fields += [(name, kind), (f"repaired_{name}", kind)]
        named: dict[str, pa.DataType] = {}
        for name, kind in fields:
            while name in named:  # a feature may be called "prediction"
                name += "_"
            named[name] = kind
        return pa.schema(named)

    def _table(self, rows: Rows, served: np.ndarray, right: np.ndarray, mended: pd.DataFrame) -> pa.Table:
        log = rows.log
        if self._with_offset is None:
            self._with_offset = bool(log["zoned"].any())
        calendar = Calendar.of(self._form.settings)
        times = calendar.in_one_form(log["at"].to_numpy(), log["zoned"].to_numpy(), self._with_offset)
        inputs = (frame[name] for name in self._columns for frame in (rows.features, mended))
        labels = [log["label"]] if self._form.settings.columns.label else []
        schema, columns = self._schema, [log["id"], times, served, right, *labels, *inputs]
        arrays = [pa.array(own, from_pandas=True).cast(kind) for own, kind in zip(columns, schema.types, strict=True)]
        return pa.table(arrays, schema=schema)


def _batches(scorer: Scorer, days: Sequence[date]) -> Iterator[Rows]:
    """Days that follow each other are read together."""
    for _, group in groupby(enumerate(days), lambda each: each[1].toordinal() - each[0]):
        run = [day for _, day in group]
        yield from scorer.read_family(run[0], run[-1])


def _set_aside(scorer: Scorer, days: Sequence[date]) -> int:
    """How many rows of the days a run leaves out too."""
    unreadable = scorer.traffic.bad_rows(scorer.baseline.inputs, days[0], days[-1])
    kinds = unreadable, scorer.unscorable_rows(days[0], days[-1])
    return sum(bad[day].rows for bad in kinds for day in days if day in bad)


def _require_good_versions(faults: Sequence[Hypothesis], sample: Sample, scorer: Scorer) -> None:
    days = np.unique(sample.day).tolist()
    for fault in (each for each in faults if each.origin == "model" and any(map(each.covers, days))):
        if reason := problem_of(scorer.for_version(fault.values[1])):
            raise InputError(f"The rows should have been scored by version {listed(fault.values[1:])}. {reason}")
