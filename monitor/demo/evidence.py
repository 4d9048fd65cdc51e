"""Shows that the total loss hid the swap, from the series that the run stored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.demo.folder import MODEL_NAME
from monitor.demo.hospital import SWAPPED_ROOMS
from monitor.demo.story import Story
from monitor.project.project import Project
from monitor.stats.sums import Total
from monitor.store.results import baselines, days, series

_BARS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Chart:
    """A daily series on a control chart whose limit is three standard deviations above the reference's mean."""

    name: str
    before: str
    after: str
    days_above_limit: int
    days: int


def swap_charts(project: Project, story: Story) -> list[Chart]:
    """The total loss and the two rooms' excess SHAP loss, before the swap and until a second fault begins."""
    with project.database.read() as connection:
        baseline = baselines.of_model(connection, MODEL_NAME)[0]
        sums = days.load_sums(connection, baseline.id, story.date_of(0), story.end).values()
        rooms = {
            f"{room} excess": pd.DataFrame(series.daily_means(connection, MODEL_NAME, room))["excess"]
            for room in SWAPPED_ROOMS
        }
    total = pd.Series([day.total[Total.LOSS] / day.labelled for day in sums])
    return [_chart(name, values, story) for name, values in {"total loss": total, **rooms}.items()]


def _chart(name: str, daily: pd.Series, story: Story) -> Chart:
    values, onset = daily.to_numpy(float), story.swap.start
    reference = values[: story.reference_days]
    span = min(21, story.outage.start - onset)
    shown = values[onset - span : onset + span]
    # Every chart has the same scale in units of its own noise.
    scores = (shown - reference.mean()) / reference.std(ddof=1)
    bars = "".join(_BARS[level] for level in np.clip(np.round(scores + 1), 0, len(_BARS) - 1).astype(int))
    return Chart(name, bars[:span], bars[span:], int((scores[span:] > 3).sum()), span)
