"""Compares what a scheduler stored with what the command's own pipeline gives."""

import pandas as pd

from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from monitor.store.results import series


def results_of(demo):
    with demo.open() as project, project.database.read() as connection:
        incidents = [
            {key: incident[key] for key in ("severity", "kind", "features", "started_on", "opened_on", "resolved_on")}
            for incident in list_incidents(project, "hospital")
        ]
        return pd.DataFrame(series.daily_means(connection, "hospital")), incidents


def assert_same_as_a_plain_run(scheduled, plain, until=None):
    with plain.open() as project:
        run_model(project, "hospital", until)
    (got, incidents), (wanted, wanted_incidents) = results_of(scheduled), results_of(plain)
    assert len(wanted) > 0
    pd.testing.assert_frame_equal(got, wanted, rtol=1e-6, atol=1e-6)
    assert incidents == wanted_incidents
    return incidents
