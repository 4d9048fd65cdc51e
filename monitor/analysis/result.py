"""What `analyze` returns."""

import html
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.analysis.detecting import Findings
from monitor.analysis.keywords import day_of, in_keywords, told_in_keywords
from monitor.errors import InputError
from monitor.incidents.impact import Impact
from monitor.incidents.public import FIELDS, public
from monitor.models.model import Model
from monitor.performance.sums import PerformanceSums
from monitor.remedies.comparison import compare
from monitor.remedies.gate import gate
from monitor.remedies.impact import has_impact, impact_by_day
from monitor.scoring.daily_sums import DaySums
from monitor.scoring.scored_days import ScoredDays
from monitor.stats.means import feature_means, ratio, whole_day
from monitor.stats.sums import BySlice, Sums
from monitor.traffic.rows import Traffic
from monitor.watching.affected import AffectedRows
from monitor.watching.known_faults import breaks_on, can_repair, incident_of, input_breaks, proven_faults
from monitor.watching.measuring import measure_days
from monitor.watching.repairing import Repairer
from monitor.wording import WITHOUT_LABELS

if TYPE_CHECKING:
    from monitor.attribution.explainer import LossExplainer
    from monitor.performance.periods import Every, PerformanceDay, PeriodPerformance
    from monitor.report.subject import Subject

_DAY_FIELDS = ("started_on", "opened_on", "resolved_on", "recovered_on")
_SHOWN_INCIDENTS = 20


class Analysis:
    """The monitor's results for one table. `warnings` says what weakens them; `fidelity` is that of a surrogate."""

    def __init__(
        self,
        history: ScoredDays,
        sums: Mapping[date, DaySums],
        findings: Findings,
        read_batch: Callable[[Any], Traffic],
        load_candidate: Callable[[Any], Model],
    ) -> None:
        self._read_batch, self._load_candidate = read_batch, load_candidate
        self._history, self._sums, self._findings = history, sums, findings
        surrogates = history.scorer.deployment.surrogates
        self.fidelity = surrogates.fidelity.share if surrogates else None
        self.warnings: list[str] = [
            *([str(surrogates.fidelity)] if surrogates else []),
            *self._untested(),
            *filter(None, [history.scorer.baseline.doubt]),
            *findings.warnings,
        ]

    @cached_property
    def incidents(self) -> pd.DataFrame:
        """A row for each incident, with the fields of `monitor incidents --json`."""
        return _as_frame(list(map(public, self._stored)))

    @cached_property
    def series(self) -> pd.DataFrame:
        """Each day's mean SHAP loss and excess by feature, with the fields of `monitor series --json`."""
        slicing = self._history.scorer.baseline.slicing
        served = {day: list(found.sums.values()) for day, found in self._sums.items() if found.sums}
        means = np.array([self._across_versions(versions) for versions in served.values()])
        return pd.DataFrame(
            {
                "day": pd.to_datetime(list(served)).repeat(slicing.explained),
                "feature": slicing.names[: slicing.explained] * len(served),
                "rows": np.repeat([sum(sums.rows for sums in each) for each in served.values()], slicing.explained),
                "shap_loss": means[:, 0].ravel(),
                "excess": means[:, 1].ravel(),
            }
        )

    def performance(self, by: str | None = None, every: Literal["day", "week", "month"] = "day") -> pd.DataFrame:
        """Measured and estimated metrics for each period, and with `by` for each value of that segment."""
        from monitor.performance.frames import to_frame

        if every not in ("day", "week", "month"):
            raise InputError(f"every is {every!r}; choose 'day', 'week' or 'month'.")
        return to_frame(self._performance(by, every))

    def affected(self, incident: int) -> pd.DataFrame:
        """Every row that the incident with this id struck, with the prediction that it should have got."""
        stored = self._findings.stored
        if not (found := [each for each in stored if each["id"] == incident]):
            raise InputError(f"There is no incident {incident!r}; `incidents` lists them with their ids.")
        rows = AffectedRows(found[0], stored, [self._findings.days.watched])
        frame: pd.DataFrame = pa.concat_tables(rows.tables()).to_pandas()
        _warn(rows.warnings)
        return frame

    def gate(self, batch: Any) -> pd.DataFrame:
        """Test a table of scored rows, which needs no labels. The incidents that stop it; none if it is sound.

        A batch that cannot be judged gives one notice, whose `kind` says why.
        """
        with told_in_keywords():
            verdict = gate(self._read_batch(batch), self._findings)
        _warn(verdict.warnings)
        return _as_frame(verdict.listed(self._history.scorer.name))

    def compare(self, candidate: Any, since: Any = None) -> dict[str, Any]:
        """Score another model on the same rows, from a day after its training: by default, the last 28 with labels."""
        faults = proven_faults(map(incident_of, self._findings.stored))
        with told_in_keywords():
            first = None if since is None else day_of(since)
            return compare([self._findings.days.watched], faults, self._load_candidate(candidate), first)

    def report(self, path: str | os.PathLike[str] = "report.html", incident: int | None = None) -> Path:
        """Write one HTML file that needs no server, on all incidents or on the one with that id."""
        from monitor.report.page import write_page

        write_page(self._subject, Path(path), incident)
        return Path(path)

    @cached_property
    def _stored(self) -> list[dict[str, Any]]:
        """With each page's impact, which takes a pass over its rows."""
        return [each | {"impact": self._impact(each) if has_impact(each) else None} for each in self._findings.stored]

    def _impact(self, page: Mapping[str, Any]) -> dict[str, Any] | None:
        try:
            rows = AffectedRows(page, self._findings.stored, [self._findings.days.watched])
            return asdict(Impact.total(impact_by_day(rows, rows.days).values()))
        except InputError as error:
            self.warnings.append(f"The impact of incident {page['id']} is unknown. {error}")
            return None

    @property
    def _subject(self) -> "Subject":
        from monitor.report.subject import ServedVersion, Subject

        history, judged = self._history, self._findings.judged_through
        root = history.scorer
        versions = [
            ServedVersion(
                version,
                root.baseline,
                history.reference,
                sums=partial(self._sums_of, version),
                explainer=partial(self._explainer, version),
                score=root.for_version(version).score,
                read=root.for_version(version).read,
                watched=lambda: self._findings.days.watched,
            )
            for version in self._versions
        ]
        state = "ok" if judged or not root.settings.columns.label else "waiting_for_labels"
        upkeep = list(map(in_keywords, self._findings.warnings))
        warned = {"upkeep": upkeep, "warnings": [line for line in self.warnings if line not in upkeep]}
        return Subject(
            root.name,
            root.settings,
            versions,
            self._stored,
            {"state": state, "detail": self._headline, "judged_through": judged, **warned},
            performance=self._performance,
            traffic=lambda: root.traffic,
            outlook=self._findings.detector.outlook,
        )

    def __repr__(self) -> str:
        lines = [f"{severity} {days}: {summary}" for severity, days, summary in self._shown()]
        return "\n".join([self._headline, *lines, *(f"Warning: {line}" for line in self.warnings)])

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag} style=text-align:left>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = "".join(row(cells, "td") for cells in self._shown())
        table = f"<table>{row(('', 'open', 'what happened'), 'th')}{rows}</table>" if rows else ""
        warned = "".join(f"<p>Warning: {html.escape(line)}</p>" for line in self.warnings)
        more = "<p>See <code>.incidents</code>, <code>.series</code> and <code>.report()</code>.</p>"
        body = f"<p><b>{html.escape(self._headline)}</b></p>{table}{warned}{more}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # so that a user's $ starts no formula

    @property
    def _headline(self) -> str:
        def counted(count: int, noun: str) -> str:
            return f"{count:,} {noun}{'' if count == 1 else 's'}"

        pages = sum(each["severity"] == "page" for each in self._findings.stored)
        rows = sum(sums.rows for found in self._sums.values() for sums in found.sums.values())
        return (
            f"{counted(pages, 'page')} and {counted(len(self._findings.stored) - pages, 'notice')} "
            f"in {counted(rows, 'row')} from {min(self._sums)} to {max(self._sums)}."
        )

    def _shown(self) -> list[tuple[str, str, str]]:
        """Pages first."""
        ordered = sorted(self._findings.stored, key=lambda each: (each["severity"] != "page", each["opened_on"]))
        return [
            (
                each["severity"],
                f"{each['opened_on']} to {each['resolved_on']}"
                if each["resolved_on"]
                else f"since {each['opened_on']}",
                each["summary"],
            )
            for each in ordered[:_SHOWN_INCIDENTS]
        ]

    def _untested(self) -> Iterator[str]:
        end, newest, judged = self._history.reference.end, max(self._sums), self._findings.judged_through
        if newest <= end:
            yield f"No row is from after the reference, which ends on {end}, so nothing was tested; end it earlier."
        elif not self._history.settings.columns.label:
            yield WITHOUT_LABELS
        elif judged != newest:
            yield f"The loss was not tested after {judged or end}: later days are excluded, or lack final labels."
        waiting: dict[str, int] = {}
        for unscored in (each for found in self._sums.values() for each in found.unscored.values()):
            waiting[unscored["reason"]] = waiting.get(unscored["reason"], 0) + unscored["rows"]
        yield from (f"{rows:,} rows were left out. {reason}" for reason, rows in waiting.items())

    def _across_versions(self, versions: Sequence[Sums]) -> np.ndarray:
        """SHAP loss and excess by feature, averaged by the weight of each version's labelled rows."""
        slicing = self._history.scorer.baseline.slicing
        means = np.array(
            [(each.shap_loss, each.excess) for each in (feature_means(sums, slicing) for sums in versions)]
        )
        weights = np.array([whole_day(sums.by_slice[BySlice.WEIGHT], slicing) for sums in versions])[:, None, None]
        return ratio(np.nansum(means * weights, axis=0), (weights * ~np.isnan(means)).sum(axis=0))

    @cached_property
    def _versions(self) -> list[str]:
        return list(dict.fromkeys(version for found in self._sums.values() for version in found.sums))

    def _sums_of(self, version: str) -> list[tuple[date, Sums]]:
        return [(day, found.sums[version]) for day, found in self._sums.items() if version in found.sums]

    def _explainer(self, version: str) -> "LossExplainer":
        return self._history.scorer.for_version(version).explainer

    @cached_property
    def _measured_days(self) -> list["PerformanceDay"]:
        from monitor.performance.periods import PerformanceDay

        root, breaks = self._history.scorer, input_breaks(self._findings.stored)
        repairer, by_day = (
            Repairer(self._findings.days.watched, breaks),
            defaultdict[date, PerformanceSums](PerformanceSums),
        )
        for scorer in map(root.for_version, self._versions):
            for day, sums in measure_days(scorer, scorer.read(min(self._sums), max(self._sums)), repairer).items():
                by_day[day] += sums
        final = max(by_day, default=date.max) - timedelta(days=root.settings.labels_final_after_days)
        return [
            PerformanceDay(
                day, sums.rows, sums.labelled, day <= final, sums, bool(breaks_on(day, breaks)), can_repair(day, breaks)
            )
            for day, sums in sorted(by_day.items())
        ]

    def _performance(
        self, by: str | None, every: "Every | None", first: date | None = None, last: date | None = None
    ) -> list["PeriodPerformance"]:
        from monitor.performance.periods import PerformanceHistory

        settings = self._history.settings
        if by is not None and by not in settings.segments:
            raise InputError(f"{by!r} is no segment; call analyze with segments=[{by!r}].")
        chosen = [each for each in self._measured_days if each.day <= (last or date.max)]
        return PerformanceHistory(chosen, settings, every, first).by(by)


def _as_frame(listed: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(listed or None, columns=None if listed else FIELDS)
    return frame.assign(**{name: pd.to_datetime(frame[name]) for name in _DAY_FIELDS}).astype({"added_loss": float})


def _warn(lines: Sequence[str]) -> None:
    for line in lines:
        warnings.warn(line, stacklevel=3)
