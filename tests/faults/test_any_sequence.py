"""Random sequences of loads, trims, reloads, late labels, edits, versions, acks and runs around a live fault.

MONITOR_TEST_SEQUENCES sets how many are tried on each engine.
"""

import itertools
import os
import shutil
import tempfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from monitor.errors import InputError
from monitor.operations import actions
from monitor.operations.retention import apply_retention
from monitor.pipeline.status import status_of
from tests.support.shop import FEATURES, Shop, day, model_text, traffic

SEQUENCES, STEPS = int(os.environ.get("MONITOR_TEST_SEQUENCES", "3")), 10
ROWS, REFERENCE_DAYS, FAULT_FROM, PAGED_BY, LAST_DAY = 60, 14, 16, 21, 60
CASES = traffic(LAST_DAY + 1, ROWS, swap_from=FAULT_FROM)[["case_id", "scored_at", *FEATURES, "minutes"]]
NUMBER = np.arange(len(CASES)) // ROWS
COPIES = itertools.count()
EDITS = {
    "background_rows": (20, 10),
    "false_pages_per_year": (0.25, 0.5),
    "labels_final_after_days": (0, 2),
    "segments": ([], ["till"]),
}
SETTINGS = {"model": "v{version}.txt", "roles": {"version": "release"}, "reference_days": REFERENCE_DAYS}
SETTINGS |= {key: choices[0] for key, choices in EDITS.items()}


class LiveFault(RuleBasedStateMachine):
    """Two regions stay swapped throughout. On Postgres the traffic is a source table; on SQLite it is ingested."""

    def __init__(self, shop, discard):
        super().__init__()
        self.shop, self.discard = shop, discard
        self.today, self.release = PAGED_BY, 0
        self.logged = CASES[NUMBER <= PAGED_BY].assign(release=0)  # all that was ever served, with its true labels
        [self.page] = [each["id"] for each in shop.incidents("page")]
        self.stored, self.acknowledged, self.chosen = self.counts(), None, dict.fromkeys(EDITS, 0)

    def put(self, rows):
        if self.shop.url:
            self.shop.sql("DELETE FROM cases WHERE case_id = ANY(%s)", rows.case_id.tolist())
            self.shop.insert("cases", rows)
        else:
            self.shop.ingest(rows)

    def deploy(self, release):
        (self.shop.folder / f"v{release}.txt").write_text(model_text("regression"), encoding="utf-8")

    @rule(days=st.integers(1, 3), labelled=st.booleans(), then_run=st.booleans())
    def load(self, days, labelled, then_run):
        rows = CASES[(self.today < NUMBER) & (self.today + days >= NUMBER)].assign(release=self.release)
        self.today, self.logged = self.today + days, self.logged.combine_first(rows).astype(rows.dtypes)
        self.put(rows if labelled else rows.assign(minutes=np.nan))
        if then_run:
            self.run()

    @rule(days=st.integers(1, 8))
    def late_labels(self, days):
        self.put(self.logged.tail(days * ROWS))

    @rule(file_is_there=st.booleans())
    def new_version(self, file_is_there):
        self.release += 1
        if file_is_there:
            self.deploy(self.release)

    @rule()
    def files_arrive(self):
        for release in range(self.release + 1):
            self.deploy(release)

    @rule(kept_days=st.integers(1, 20), straggler=st.booleans())
    def trim(self, kept_days, straggler):
        if not self.shop.url:
            apply_retention(self.shop.project, "shop")
            return
        self.shop.sql("DELETE FROM cases WHERE scored_at < %s::date + interval '5 hours'", day(self.today - kept_days))
        if straggler:
            self.put(self.logged.iloc[[0, FAULT_FROM * ROWS]])

    @rule(lost=st.sampled_from(["labels", "rows", "newest rows"]), done=st.booleans())
    def reload(self, lost, done):
        """A run meets the traffic in mid-reload."""
        if lost == "labels" or not self.shop.url:
            self.put(self.logged.assign(minutes=np.nan))
        else:
            self.shop.sql("DELETE FROM cases WHERE scored_at >= %s", day(0 if lost == "rows" else FAULT_FROM))
        self.run()
        if done:
            self.put(self.logged)

    @rule(key=st.sampled_from(list(EDITS)))
    def edit(self, key):
        self.chosen[key] = 1 - self.chosen[key]
        self.shop.change(**{key: EDITS[key][self.chosen[key]]})
        if key in ("background_rows", "segments"):
            self.stored = {}  # a new baseline computes its own days

    @precondition(lambda self: self.acknowledged is None)
    @rule()
    def acknowledge_and_mute(self):
        self.acknowledged = "on-call"
        actions.acknowledge(self.shop.project, self.page, "on-call", "")
        actions.mute(self.shop.project, self.page, datetime.now(UTC) + timedelta(days=1), "on-call", "")

    @rule()
    def run(self):
        try:
            self.shop.run(day(self.today))
        except InputError as error:  # a new baseline needs its reference
            assert "no reference rows" in str(error)
            assert status_of(self.shop.project)[0]["state"] == "failed"
        self.check()

    def counts(self):
        served = "baselines b JOIN days d ON d.baseline_id = b.id AND d.in_force AND NOT b.superseded"
        with self.shop.project.database.read() as connection:
            found = connection.exec_driver_sql(f"SELECT day, sum(rows), sum(labelled) FROM {served} GROUP BY day")
            return {str(each): (rows, labelled) for each, rows, labelled in found}

    def check(self):
        pages = [(each["id"], each["resolved_on"], each["acknowledged_by"]) for each in self.shop.incidents("page")]
        assert pages == [(self.page, None, self.acknowledged)]
        now = self.counts()
        for each, (rows, labelled) in self.stored.items():
            assert each in now and now[each][0] >= rows / 2 and now[each][1] >= labelled / 2, each
        self.stored = now
        status = status_of(self.shop.project)[0]
        if status["state"] == "ok":
            wait = EDITS["labels_final_after_days"][self.chosen["labels_final_after_days"]]
            assert status["newest_day"] == day(self.today)
            assert status["judged_through"] >= day(self.today - wait)

    def teardown(self):
        """Once everything is back, every day is whole and the model is watched."""
        try:
            self.files_arrive()
            self.put(self.logged)
            self.shop.run(day(self.today), since=day(0))
            self.check()
            assert Counter(self.stored.values()) == {(ROWS, ROWS): self.today + 1}
            assert status_of(self.shop.project)[0]["state"] == "ok"
        finally:
            self.shop.close()
            self.discard()


def copy_of(url, server):
    name = f"copy_{next(COPIES)}"
    server.execute(f"CREATE DATABASE {name} TEMPLATE {url.rpartition('/')[2]}")
    return server.url(name)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_no_sequence_loses_results_or_the_page(engine, request, tmp_path):
    server = request.getfixturevalue("postgres") if engine == "postgres" else None
    keys = SETTINGS | ({"source": {"table": "cases"}} if server else {"keep_rows_days": 30})
    with closing(Shop(tmp_path / "first", server and server.create_database(), **keys)) as first:
        (first.folder / "v0.txt").write_text(model_text("regression"), encoding="utf-8")
        rows = CASES[NUMBER <= PAGED_BY].assign(release=0)
        if server:
            first.create_cases(CASES.head(0))
            first.sql("ALTER TABLE cases ADD release int")
        first.insert("cases", rows) if server else first.ingest(rows)
        first.run(day(PAGED_BY))

    def from_a_copy():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        shutil.copytree(first.folder, folder, dirs_exist_ok=True)
        url = server and copy_of(first.url, server)
        return LiveFault(Shop(folder, url, **keys), lambda: (shutil.rmtree(folder), url and server.drop_database(url)))

    options = settings(max_examples=SEQUENCES, stateful_step_count=STEPS, phases=[Phase.generate])
    run_state_machine_as_test(from_a_copy, settings=options)
