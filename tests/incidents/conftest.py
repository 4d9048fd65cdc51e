"""A model's life in memory: healthy days, then whatever a test does to them."""

from functools import cache

import pandas as pd
import pytest

from monitor.pipeline.freeze import build_baseline
from monitor.pipeline.reconcile import columns_of
from monitor.pipeline.replay import new_watch
from monitor.project.monitored import Monitored
from monitor.traffic.rows import Rows
from tests.support.shop import START, Shop, day, traffic

REFERENCE_DAYS, DAYS, ROWS = 42, 130, 300


class Life:
    def __init__(self, folder, kind):
        self.shop = Shop(folder, kind=kind, reference_days=REFERENCE_DAYS)
        self.shop.ingest(traffic(DAYS, ROWS))
        reference = self.shop.project.version("shop").reference
        baseline = build_baseline(self.shop.project, "shop", "initial", reference)
        self.monitored = Monitored(self.shop.project, "shop", "initial", baseline)
        self.rows = Rows.concat(list(self.monitored.read(day(0), day(DAYS))))

    def frame(self):
        """Healthy rows to tamper with; `day` counts from 0."""
        log = self.rows.log
        plain = self.rows.features.astype({"region": object, "till": object})
        return plain.assign(day=(log.day - pd.Timestamp(START)).dt.days, label=log.label.astype(float))

    def watch(self, frame, last=DAYS - 1):
        """The detector after the reference, and each later day's sums."""
        features = frame[self.rows.features.columns].astype({"region": "category", "till": "category"})
        log = self.rows.log.loc[frame.index].assign(label=frame.label)
        rows = Rows(features.reset_index(drop=True), log.reset_index(drop=True))
        by_day = {day(int(n)): rows.take(at) for n, at in frame.groupby("day").indices.items() if n <= last}
        sums = {each: self.monitored.sums([part], len(part)) for each, part in by_day.items()}
        reference = {each: sums.pop(each) for each in list(sums) if each < day(REFERENCE_DAYS)}
        return new_watch(self.monitored, reference, by_day.get), sums

    def incidents(self, frame, last=DAYS - 1, labelled_through=DAYS):
        watch, sums = self.watch(frame, last)
        for each, own in sums.items():
            watch.step(each, own, final=each <= day(labelled_through))
        return [columns_of(each, watch.scene.slicing) for each in watch.ledger.incidents]

    def pages(self, frame, last=DAYS - 1):
        return [each for each in self.incidents(frame, last) if each["severity"] == "page"]


@pytest.fixture(scope="session")
def lives(tmp_path_factory):
    return cache(lambda kind: Life(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture
def life(lives):
    return lives("regression")


@pytest.fixture
def rows(life):
    return life.frame()
