"""Evidence from samples of rows, explained afresh: the reference's against an incident's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.explain import Case, shapley_flow
from monitor.explain.causal.graph import around, names_in
from monitor.explain.clusters import Clusters, clusters_of
from monitor.explain.comparison import BeforeAndAfter
from monitor.explain.credit import SERVING, steps
from monitor.explain.pairs import PairChanges, pair_changes
from monitor.explain.plots.layouts import graph_nodes
from monitor.explain.trees import has_trees
from monitor.explain.words import cell, cells, loss_words
from monitor.report import bars, dots, samples
from monitor.report.exhibit import Exhibit
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion, Subject
from monitor.traffic.rows import Rows
from monitor.watching.repairing import Repairer
from monitor.wording import listed, percent, printable, rough

SWARM_FEATURES = 6
WORST_ROWS = 2
FLOW_ROWS = 2000
PAIRS = 4
DRAWN_ROWS = 1000  # of each side; more dots would only cover each other


@dataclass
class RowEvidence:
    """The reference's rows and an incident's, explained by the version that served most of the incident."""

    subject: Subject
    version: ServedVersion
    incident: ReportedIncident
    ignored: list[str]  # blamed by other pages of the same days
    sides: tuple[Rows, Rows]
    rows: BeforeAndAfter
    right: Floats | None = None  # the right predictions of the incident's rows, where they stand in for labels

    @classmethod
    def gather(cls, history: DailyHistory, incident: ReportedIncident) -> Self:
        days = history.days_of(incident)
        if not days:
            raise InputError(f"The days of incident {incident.id} are excluded, or no longer stored.")
        labelled = [day for day in days if history.days.at[day, "labelled"]]
        # The first labels are seldom a fair sample.
        is_estimate = _has_right_predictions(incident) and not (incident.confirmed and labelled)
        if not labelled and not is_estimate:
            raise InputError(
                f"Incident {incident.id} has no labels yet, and no repair to stand in for them; `monitor report` shows "
                "what was logged, and `monitor explain MODEL ID --method shap` explains a row."
            )
        version, right = history.main_version(days if is_estimate else labelled), None
        during = samples.rows_on(history, version, days, labelled=not is_estimate)
        samples.require_columns(incident, during)
        if is_estimate:
            right = _right_predictions(version, incident, during)
            during = replace(during, log=during.log.assign(label=_as_labels(right, version.explainer().classes)))
        sides = samples.reference_rows(history, version, labelled=True), during
        ignored = [name for page in history.other_pages(incident, days) for name in page.blamed]
        return cls(
            history.subject, version, incident, ignored, sides, samples.compared(version.explainer(), *sides), right
        )

    @property
    def is_estimate(self) -> bool:
        return self.right is not None

    @property
    def _blamed(self) -> list[str]:
        return [name for name in self.incident.blamed if name in self.rows.columns]

    def clustered(self, seed: int = 0) -> Clusters:
        gains = self._gains()
        if self.incident.origin == "serving" and (gains is None or not gains.any()):
            raise InputError(
                f"No row of incident {self.incident.id} logged another prediction than the model's, so there is no "
                "added loss to cluster; `monitor report` shows what was logged."
            )
        return clusters_of(self.rows, self._blamed, self.ignored, seed, gains)

    def _gains(self) -> Floats | None:
        """What each row's loss falls by when it is put right, unless the repair is known to undo less than half."""
        incident, during, explainer = self.incident, self.sides[1], self.version.explainer()
        removed = incident.harm.removed if incident.harm else None
        mends = incident.origin == "serving" or (incident.lead.is_exact and (removed is None or removed > 0.5))
        if self.right is None and not mends:
            return None
        own = self.version.score(during)
        served = self.version.served_scores(during, own, self.subject.settings.threshold)
        actual, loss = served if incident.origin == "serving" else own, explainer.loss
        right = _right_predictions(self.version, incident, during) if self.right is None else self.right
        target = explainer.targets(during.log["label"], len(during)) if self.right is None else right
        gains = loss.value(actual.margin, target) - loss.value(loss.margin(right), target)
        return np.where(np.isclose(actual.prediction, right).all(axis=1), 0.0, gains)

    @cached_property
    def _drawn(self) -> BeforeAndAfter:
        return self.rows.first(DRAWN_ROWS)

    @property
    def _named(self) -> list[str]:
        """The incident's values, unless they are a few out of very many, such as new ids."""
        return self.incident.values if len(self.incident.values) <= 3 else []

    def _features(self, count: int) -> list[str]:
        return self.rows.telling(count, self._blamed, self.ignored)

    @cached_property
    def _pairs(self) -> PairChanges | None:
        explainer = self.version.explainer()
        # A broken input pairs with every feature that matters, which says nothing.
        is_telling = has_trees(explainer) and not self.incident.is_break
        return pair_changes(explainer, self._drawn, self._features(3)) if is_telling else None

    @cached_property
    def _added_by_serving(self) -> Floats:
        """For each of the incident's rows, the loss of the logged prediction less that of the model's own."""
        during = self.sides[1]
        own = self.version.score(during)
        return self.version.served_scores(during, own, self.subject.settings.threshold).loss - own.loss

    def clusters(self) -> list[Exhibit]:
        found = self.clustered()
        named = found.clusters[:-1]
        lines = [
            [c.description, percent(c.share_of_rows), percent(max(c.share_of_added_loss, 0))] for c in found.clusters
        ]
        caption = f"{printable(str(named[0]), 200)}." if named else "No kind of row stands out from the others."
        caption += (
            f" A sample of {len(self.sides[1]):,} rows, clustered by their SHAP loss values; a row counts in one "
            "cluster only. The map shows their first two principal components."
        )
        caption += " The loss is that of the model's own predictions." * bool(self._added_by_serving.any())
        table = [["Cluster", "Rows", "Added loss"], *lines] if named else []
        return [Exhibit("Which rows", caption, [dots.cluster_map(found)], table=table)]

    def summaries(self) -> list[Exhibit]:
        rows, names = self._drawn, self._features(SWARM_FEATURES)
        named = {name: self._named if name in self._blamed[:1] else () for name in names}
        shading = {name: dots.shades(rows.frame, rows.columns[name], named[name]) for name in names}
        charts = dots.beeswarms({name: rows.of_feature(name) for name in names}, shading, rows.split)
        caption = "One dot a row, coloured by the feature's value. Look for a colour that has moved to the right."
        return [Exhibit("Summary, before and after", caption, charts)]

    def dependences(self) -> list[Exhibit]:
        rows, charts = self._drawn, []
        for name in self._features(2):
            partner = self._pairs.partner(name) if self._pairs else None
            colouring = (partner, dots.shades(rows.frame, rows.columns[partner])) if partner else None
            columns, values = rows.columns[name], rows.of_feature(name)
            charts.append(dots.dependence(rows.frame, name, columns, values, rows.split, colouring, self._named))
        caption = "Each row's SHAP loss by the feature's value; bars are means."
        if self._pairs:
            caption += " The colour is the feature with the largest SHAP interaction values."
        return [Exhibit("Dependence, before and after", caption, charts)]

    def pairs(self) -> list[Exhibit]:
        if self._pairs is None:
            return []
        risen = self._pairs.risen()[:PAIRS]
        if not risen:
            return [Exhibit("Pairs of features", "No joint effect of two features clearly adds more loss than it did.")]
        lines = [
            (f"{printable(first, 24)} × {printable(second, 24)}, {side}", size, rough(size), side == "incident")
            for first, second, *sizes in risen
            for side, size in zip(("reference", "incident"), sizes, strict=True)
        ]
        caption = "The part of the SHAP loss that two features cause only together, where it has clearly risen."
        return [Exhibit("Pairs of features", caption, bars=[bars.from_zero(lines)])]

    def worst_rows(self) -> list[Exhibit]:
        rows, log, figures = self.rows, self.sides[1].log, []
        unit, classes = loss_words(self.version.explainer().loss_name), self.version.explainer().classes
        for place in samples.worst_first(self.incident, self.sides[1], rows)[:WORST_ROWS]:
            row, values = rows.frame.iloc[rows.split + place], rows.shap_loss[rows.split + place]
            captions = {name: f"{name} = {cells(row, columns)}" for name, columns in rows.columns.items()}
            named = steps(dict(zip(rows.columns, values.tolist(), strict=True)), 4, captions, self._blamed[:2])
            label = printable(str(log["label"][place]), 20) if classes else cell(float(log["label"][place]))
            title = f"Row {printable(log['id'][place], 40)}: label {label}"
            if not np.isnan(logged := log["prediction"][place]):
                title += f", predicted {cell(float(logged))}"
            base = rows.loss[rows.split + place] - values.sum()
            named += [(SERVING, float(self._added_by_serving[place]))] if self._added_by_serving[place] else []
            figures.append(bars.waterfall(base, named, ("Base", f"Its {unit}"), title))
        through = f" through {listed(self.incident.blamed)}" if self.incident.blamed else ""
        return [Exhibit("The worst rows", f"The rows of the sample that lose most{through}.", bars=figures)]

    def flow(self) -> list[Exhibit]:
        causes = around(self.subject.settings.causes, self._blamed)
        if not causes:
            return []
        linked, explainer = names_in(causes), self.version.explainer()
        # The features outside the graph count as one, which keeps a wide model quick.
        inside = {name: columns for name, columns in explainer.columns.items() if name in linked}
        outside = tuple(c for name, columns in explainer.columns.items() if name not in inside for c in columns)
        reference, flows = samples.fitting_rows(self.subject, self.version), []
        for side in self.sides:
            rows = side.take(np.arange(min(len(side), FLOW_ROWS)))
            case = Case(explainer, samples.with_upstream(self.subject, self.version, rows), rows.log["label"])
            case.columns = inside | ({"": outside} if outside else {})
            flows.append(shapley_flow(case, causes, reference))
        before, after = flows
        own = {name: after.values[name] - before.values[name] for name in linked}
        edges = {edge: credit - before.edges[edge] for edge, credit in after.edges.items() if edge[0] in own}
        source = max(own, key=own.__getitem__)
        largest = f"The largest part of this graph's added loss begins at {listed([source])}"
        caption = f"{largest} (+{rough(own[source])}). " if own[source] > 0 else "No loss begins here. "
        caption += (
            "Shapley Flow over the causes in the config, the incident less the reference. A column's own part is "
            "what its causes do not explain."
        )
        nodes = graph_nodes(own, edges)
        arrows = [
            (nodes.index(start), None if end is None else nodes.index(end), credit)
            for (start, end), credit in edges.items()
            if start in nodes and (end is None or end in nodes)
        ]
        chart = {"kind": "flow", "nodes": [(printable(name, 22), own[name]) for name in nodes], "edges": arrows}
        return [Exhibit("Upstream", caption, [chart])]


def _has_right_predictions(incident: ReportedIncident) -> bool:
    """Whether the detector knows, without labels, what should have been predicted."""
    return incident.origin in ("serving", "model") or (incident.lead.is_break and incident.lead.repair is not None)


def _right_predictions(version: ServedVersion, incident: ReportedIncident, rows: Rows) -> Floats:
    """(rows, outputs), as `monitor affected` gives them, but with this fault alone put right."""
    right = version.score(rows).prediction.copy()
    if incident.origin == "serving":
        return right
    watched, parts = version.watched(), incident.found.parts
    if not all(map(watched.has_columns_of, parts)):
        raise InputError(f"Incident {incident.id} concerns a column that is no longer read, so it cannot be repaired.")
    repairer = Repairer(watched, parts)
    for piece, sample in repairer.pieces(replace(rows, log=rows.log.assign(place=np.arange(len(rows))))):
        if (struck := repairer.struck(parts, sample)).any():
            right[piece.log["place"].to_numpy()[struck]] = repairer.predictions(sample, struck)
    return right


def _as_labels(right: Floats, classes: tuple[str, ...] | None) -> list[str]:
    """A classifier's are drawn by their chances, so that they scatter as real ones do."""
    if classes is None:
        return list(map(repr, right[:, 0].tolist()))
    chances = right if right.shape[1] > 1 else np.column_stack([1 - right, right])
    draws = np.random.default_rng(0).random((len(right), 1))
    return [classes[place] for place in (chances.cumsum(axis=1)[:, :-1] < draws).sum(axis=1)]
