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
from monitor.explain.plots.bars import before_and_after
from monitor.explain.plots.graph import flow_graph
from monitor.explain.plots.scatter import beeswarm, dependence, shades
from monitor.explain.plots.waterfall import waterfall
from monitor.explain.trees import has_trees
from monitor.explain.words import cell, cells, loss_words
from monitor.report import samples
from monitor.report.exhibit import Exhibit
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion, Subject
from monitor.traffic.rows import Rows
from monitor.wording import listed, number, percent, printable

SWARM_FEATURES = 6
WORST_ROWS = 2
FLOW_ROWS = 2000
PAIRS = 4


@dataclass
class RowEvidence:
    """The reference's rows and an incident's, explained by the version that served most of the incident."""

    subject: Subject
    version: ServedVersion
    incident: ReportedIncident
    ignored: list[str]  # blamed by other pages of the same days
    sides: tuple[Rows, Rows]
    rows: BeforeAndAfter

    @classmethod
    def gather(cls, history: DailyHistory, incident: ReportedIncident) -> Self:
        days = history.days_of(incident)
        if not days:
            raise InputError(f"The days of incident {incident.id} are excluded, or no longer stored.")
        version = history.main_version([day for day in days if history.days.at[day, "labelled"]] or days)
        during = samples.rows_on(history, version, days, labelled=True)
        samples.require_columns(incident, during)
        sides = samples.reference_rows(history, version, labelled=True), during
        rows = samples.compared(version.explainer(), *sides)
        blamed, echoes = (
            [name for name in names if name in rows.columns] for names in (incident.blamed, incident.echoes)
        )
        ignored = [name for page in history.other_pages(incident, days) for name in page.blamed]
        return cls(history.subject, version, replace(incident, blamed=blamed, echoes=echoes), ignored, sides, rows)

    def clustered(self, seed: int = 0) -> Clusters:
        gains = samples.repair_gains(self.version, self.incident, self.sides[1])
        if self.incident.origin == "serving":
            gains = self._added_by_serving
            if not gains.any():
                raise InputError(
                    f"No labelled row of incident {self.incident.id} logged another prediction than the model's, so "
                    "there is no added loss to cluster; `monitor report` shows what was logged."
                )
        return clusters_of(self.rows, self.incident.blamed, self.ignored, seed, gains)

    @property
    def _named(self) -> list[str]:
        """The incident's values, unless they are a few out of very many, such as new ids."""
        return self.incident.values if len(self.incident.values) <= 3 else []

    def _features(self, count: int) -> list[str]:
        return self.rows.telling(count, [*self.incident.blamed, *self.incident.echoes], self.ignored)

    @cached_property
    def _pairs(self) -> PairChanges | None:
        explainer = self.version.explainer()
        return pair_changes(explainer, self.rows, self._features(3)) if has_trees(explainer) else None

    @cached_property
    def _added_by_serving(self) -> Floats:
        """For each of the incident's rows, the loss of the logged prediction less that of the model's own."""
        during = self.sides[1]
        own = self.version.explainer().score(during.features, during.log["label"])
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
        return [Exhibit.of("Which rows", caption, found.plot(), table=table)]

    def summaries(self) -> list[Exhibit]:
        rows, names = self.rows, self._features(SWARM_FEATURES)
        named = {name: self._named if name in self.incident.blamed[:1] else () for name in names}
        shading = {name: shades(rows.frame, rows.columns[name], named[name]) for name in names}
        values = {name: rows.of_feature(name) for name in names}
        figures = [
            beeswarm(values, shading, rows.before, "Reference"),
            beeswarm(values, shading, rows.after, "Incident"),
        ]
        caption = "One dot a row, coloured by the feature's value. Look for a colour that has moved to the right."
        return [Exhibit.of("Summary, before and after", caption, *figures)]

    def dependences(self) -> list[Exhibit]:
        rows, figures = self.rows, []
        for name in self._features(2):
            partner = self._pairs.partner(name) if self._pairs else None
            colouring = (partner, shades(rows.frame, rows.columns[partner])) if partner else None
            columns, values = rows.columns[name], rows.of_feature(name)
            figures.append(dependence(rows.frame, name, columns, values, rows.split, colouring, self._named))
        caption = "Each row's SHAP loss by the feature's value; bars are means."
        if self._pairs:
            caption += " The colour is the feature with the largest SHAP interaction values."
        return [Exhibit.of("Dependence, before and after", caption, *figures)]

    def pairs(self) -> list[Exhibit]:
        if self._pairs is None:
            return []
        risen = self._pairs.risen()[:PAIRS]
        if not risen:
            return [Exhibit("Pairs of features", "No joint effect of two features clearly adds more loss than it did.")]
        before, after = np.array([pair[2:] for pair in risen]).T
        names, seconds = [pair[0] for pair in risen], [f"× {pair[1]}" for pair in risen]
        caption = "The part of the SHAP loss that two features cause only together, where it has clearly risen."
        figure = before_and_after(names, before, after, "joint SHAP loss", notes=seconds)
        return [Exhibit.of("Pairs of features", caption, figure)]

    def worst_rows(self) -> list[Exhibit]:
        rows, log, figures = self.rows, self.sides[1].log, []
        unit = loss_words(self.version.explainer().loss_name)
        for place in samples.worst_first(self.incident, self.sides[1], rows)[:WORST_ROWS]:
            row, values = rows.frame.iloc[rows.split + place], rows.shap_loss[rows.split + place]
            captions = {name: f"{name} = {cells(row, columns)}" for name, columns in rows.columns.items()}
            named = steps(dict(zip(rows.columns, values.tolist(), strict=True)), 4, captions, self.incident.blamed[:2])
            title = f"Row {printable(log['id'][place], 40)}: label {printable(log['label'][place], 20)}"
            if not np.isnan(logged := log["prediction"][place]):
                title += f", predicted {cell(float(logged))}"
            base = rows.loss[rows.split + place] - values.sum()
            named += [(SERVING, float(self._added_by_serving[place]))] if self._added_by_serving[place] else []
            figures.append(waterfall(base, named, unit, title, ends=("Base", "Its loss")))
        through = f" through {listed(self.incident.blamed)}" if self.incident.blamed else ""
        return [Exhibit.of("The worst rows", f"The rows of the sample that lose most{through}.", *figures)]

    def flow(self) -> list[Exhibit]:
        causes = around(self.subject.settings.causes, [*self.incident.blamed, *self.incident.echoes])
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
        caption = f"{largest} ({number(own[source], signed=True)}). " if own[source] > 0 else "No loss begins here. "
        caption += (
            "Shapley Flow over the causes in the config, the incident less the reference. A column's own part is "
            "what its causes do not explain."
        )
        return [Exhibit.of("Upstream", caption, flow_graph(own, edges, "added loss"))]
