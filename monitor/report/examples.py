"""Rows that an incident harmed, from its own days."""

import numpy as np
import pandas as pd

from monitor.explain.words import cells
from monitor.report.exhibit import Exhibit
from monitor.report.harm import HarmInWords, fix_words, precise
from monitor.report.scored import FIXED, ScoredRows, fixed, mean
from monitor.wording import day_words, listed, percent, printable

EXAMPLES = 5
CANDIDATES = 100  # rows that are explained, to see which of them lose through the blamed features


def examples_of(scored: ScoredRows, harm: HarmInWords) -> Exhibit | None:
    incident, explainer = scored.incident, scored.explainer
    caption, scores = _ranked(scored, harm)
    chosen = scored.table.loc[scores[scores > 0].sort_values(ascending=False, kind="stable").index]
    # Each side of a swap gets its turn.
    chosen = chosen.iloc[np.argsort(chosen.groupby("group").cumcount().to_numpy(), kind="stable")[:EXAMPLES]]
    if chosen.empty:
        return None
    logged = {
        index: row
        for _, rows, indices in scored.rows_of(chosen)
        for index, row in zip(indices, rows.features.to_dict("records"), strict=True)
    }
    names = {name: explainer.columns[name] for name in incident.blamed[:2] if name in explainer.columns}
    names |= {incident.rows.within.column: (incident.rows.within.column,)} if incident.rows.within else {}
    classes = explainer.classes

    def predicted(row: pd.Series) -> str:
        if classes and len(classes) > 2:
            return f"{printable(classes[int(row['decision'])], 30)} ({percent(row['prediction'])})"
        return percent(row["prediction"]) if classes else precise(row["prediction"])

    lines = [
        [
            row["id"],
            day_words(row["day"].date()),
            predicted(row),
            "none yet" if pd.isna(row["label"]) else printable(row["label"], 30) if classes else precise(row["actual"]),
            *([predicted(fixed(chosen).loc[index])] if scored.has_fix else []),
            *(printable(cells(logged[index], columns), 40) for columns in names.values()),
        ]
        for index, row in chosen.iterrows()
    ]
    if classes and len(classes) == 2:
        caption += f" A prediction is the chance of {listed(classes[1:])}."
    heading = ["Id", "Date", "Prediction", "Label", *[fix_words(scored).capitalize()] * scored.has_fix]
    return Exhibit("Example rows", caption, table=[[*heading, *(listed([name]) for name in names)], *lines], wide=True)


def _ranked(scored: ScoredRows, harm: HarmInWords) -> tuple[str, pd.Series]:
    """How the rows are chosen, and a score for each that is positive only if the row is an example."""
    incident, rows = scored.incident, scored.concerned
    if harm.measure == "prediction":
        if scored.has_fix:
            moved = (rows["prediction"] - rows[FIXED + "prediction"]).abs()
            return f"The rows whose predictions change most {fix_words(scored)}.", moved
        return "The newest rows with the fault. Until labels come, their own harm is not known.", rows["day"].rank()
    rows = rows.dropna(subset="loss")
    if scored.has_fix:
        return f"The rows whose loss falls most {fix_words(scored)}.", rows["loss"] - rows[FIXED + "loss"]
    if incident.repair and (known := rows["id"].isin(incident.example_ids)).any():
        return "Rows that the repair helps.", rows["loss"][known]
    if harm.measure == "error" and len(incident.groups) == 1:
        rows = rows[rows["error"] * mean(rows, "error") > 0]
    if incident.kind in ("shift", "drift") or not set(incident.blamed) & set(scored.explainer.features):
        direction = " in that direction" * (harm.measure == "error")
        return f"The largest errors{direction} among these rows.", rows["loss"]
    through = []
    for version, part, index in scored.rows_of(rows.nlargest(CANDIDATES, "loss")):
        found = version.explainer().explain(part.features, part.log["label"])
        through.append(pd.Series(found.values[:, np.isin(found.features, incident.blamed)].sum(axis=1), index))
    return f"The rows that lose most through {listed(incident.blamed)}.", pd.concat(through)
