"""The versions that have served, the newest of them scored on the same rows."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from monitor.errors import InputError, MonitorError
from monitor.report import samples
from monitor.report.exhibit import Exhibit
from monitor.report.history import DailyHistory
from monitor.report.scored import served_scores
from monitor.report.subject import ServedVersion
from monitor.traffic.rows import Rows
from monitor.wording import days_words, number, percent

COMPARED_VERSIONS = 4  # each must be loaded
COMPARED_DAYS = 14
COMPARED_ROWS = 5000


def versions_of(history: DailyHistory) -> list[Exhibit]:
    served = sorted(history.served, key=lambda entry: entry[1].index[0], reverse=True)
    if len({version.name for version, _ in served}) < 2:
        return []
    # A version may have been trained on any rows from before it went live, so only later ones are a fair test.
    labelled = [day for day in history.judged_days() if history.days.at[day, "labelled"]]
    fair = [(version, days) for version, days in served if labelled and days.index[0] <= labelled[-1]]
    days = [day for day in labelled if day >= fair[0][1].index[0]][-COMPARED_DAYS:] if fair else []
    rows, figures = _common_rows(history, days), {}
    if rows:
        figures = {id(version): _figures(history, version, rows) for version, _ in fair[:COMPARED_VERSIONS]}
    table = [
        [
            "Version",
            "Served",
            "Rows served",
            "Wrong" if history.subject.settings.task != "regression" else "Off by",
            "Loss",
        ]
    ]
    for version, own in served:
        span, count = days_words(own.index[0], own.index[-1]), f"{own['rows'].sum():,.0f}"
        table.append([version.name, span, count, *figures.get(id(version), ["–", "–"])])
    caption = f"All {len(served)}, newest first. "
    if not rows:
        return [
            Exhibit(
                "Versions",
                caption + "No labelled rows are at hand to compare them on.",
                table=[line[:3] for line in table],
                wide=True,
            )
        ]
    caption += (
        f"The figures are of the same {len(rows):,} labelled rows, of {days_words(days[0], days[-1])}. "
        "A version without any is older, has no labels yet, or cannot score those rows."
    )
    return [Exhibit("Versions", caption, table=table, wide=True)]


def _common_rows(history: DailyHistory, days: Sequence[date]) -> Rows | None:
    if not days:
        return None
    version = history.main_version(days)
    try:
        return samples.drawn(
            history, version, samples.readable(history, history.served_by(version, days)), COMPARED_ROWS, True
        )
    except (InputError, MonitorError):
        return None


def _figures(history: DailyHistory, version: ServedVersion, rows: Rows) -> list[str]:
    """The version's own error and loss, whatever was served."""
    unlogged = Rows(rows.features, rows.log.assign(prediction=np.nan), rows.logged_types)
    try:
        scores = served_scores(version, unlogged, history.subject.settings.threshold)
    except (InputError, MonitorError):
        return ["–", "–"]
    miss, loss = (float(np.average(scores[name], weights=rows.log["weight"])) for name in ("miss", "loss"))
    return [percent(miss) if version.explainer().classes else number(miss), number(loss)]
