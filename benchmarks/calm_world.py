"""Healthy traffic of a linear model, with the kinds of noise that make monitors cry wolf."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

from monitor.attribution.results import Attribution, Scores
from monitor.incidents.scene import Policy
from monitor.incidents.watch import Watch
from monitor.incidents.witness import Witness
from monitor.stats.accumulate import add_attribution, add_scores
from monitor.stats.calibration import fit_calibration
from monitor.stats.feature_slices import choose_slices
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import BySlice, Sums
from monitor.traffic.rows import Rows

FIRST_DAY = date(2021, 1, 4)
DRAWN_ROWS = 1000  # on a bigger day, each drawn row stands for the mean of many alike
SAMPLE_CELLS = 2_000_000


@dataclass(frozen=True)
class Scenario:
    features: int = 10
    rows: int = 300
    weekdays: bool = False  # weekends bring fewer rows, other customers and a bias
    lingering: float = 0.0  # autocorrelation of the day effects
    heavy_tails: bool = False  # skewed rows and storm days
    rare_class: bool = False  # a classifier, with 3% positives


class CalmWorld:
    """Every day has an effect on all rows, and one on each value of the first category."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.rng = scenario, np.random.default_rng(seed)
        count = scenario.features
        self.names = [f"x{k}" for k in range(count)]
        self.numbers, self.categories = min(count * 4 // 10, 20), min(count * 2 // 10, 10)
        self.flag_rates = np.exp(self.rng.uniform(np.log(0.003), np.log(0.4), count - self.numbers - self.categories))
        self.slopes = self.rng.normal(0, 0.4, count) * np.minimum(1, np.sqrt(20 / (1 + np.arange(count))))
        self.slopes[self.numbers : self.numbers + self.categories] /= 3
        self.means = self._features(2000, weekend=False).mean(axis=0)
        self.effects = self.rng.normal(size=13)
        self.days: dict[date, Rows] = {}

    def rows_of(self, day: date) -> Rows:
        """Draws the day on first use; ask for days in order."""
        if day not in self.days:
            self.days = {past: rows for past, rows in self.days.items() if past > day - timedelta(days=130)}
            self.days[day] = self._draw(day)
        return self.days[day]

    def score(self, features: pd.DataFrame, labels: pd.Series) -> Scores:
        margin, label = self._margin(features.to_numpy())[:, None], labels.to_numpy(dtype=float)[:, None]
        if not self.scenario.rare_class:
            return Scores(margin, margin, (label - margin)[:, 0] ** 2, 2 * (label - margin), np.ones_like(margin))
        chance, loss = expit(margin), (np.logaddexp(0, margin) - label * margin)[:, 0]
        return Scores(margin, chance, loss, label - chance, np.sqrt(chance * (1 - chance)))

    def watch(self, reference_days: int, policy: Policy) -> Watch:
        days = [FIRST_DAY + timedelta(days=k) for k in range(reference_days)]
        everything = Rows.concat([self.rows_of(day) for day in days])
        size = min(30_000, SAMPLE_CELLS // len(self.names))
        sample = everything.take(self.rng.permutation(len(everything))[:size])
        self.slicing = Slicing([choose_slices(name, sample.features[[name]]) for name in self.names])
        labels = None if self.scenario.rare_class else sample.log["label"].to_numpy()
        self.calibration = fit_calibration(self.score(sample.features, sample.log["label"]), labels)
        witness = Witness(self.slicing, sample, self.rows_of, self.score)
        return Watch(self.slicing, self.calibration, {day: self.sums(day) for day in days}, policy, witness)

    def sums(self, day: date) -> Sums:
        rows, many = self.rows_of(day), max(1, self.scenario.rows // DRAWN_ROWS)
        scores = self.score(rows.features, rows.log["label"])
        averaged = self.score(rows.features, rows.log["label"] - rows.log["noise"] * (1 - many**-0.5))
        shap = (rows.features.to_numpy() - self.means) * self.slopes
        expected = shap * (scores.margin - scores.margin.mean()) * scores.residual_scale**2
        attribution = Attribution(
            averaged, shap[:, :, None], expected - averaged.residual * shap, expected, scores.loss
        )
        codes, ones = self.slicing.codes(rows.features), np.ones(len(rows))
        sums = Sums.zeros(len(self.slicing), len(self.names), 1)
        add_scores(sums, codes, replace(averaged, loss=scores.loss), ones, ones == 0, self.calibration)
        add_attribution(sums, codes, attribution, ones, self.calibration)
        sums.by_slice[BySlice.RESIDUAL_SQUARED] += (1 - 1 / many) * sums.by_slice[BySlice.WEIGHT]
        return Sums(*(array * many for array in sums.arrays))

    def _margin(self, features: np.ndarray) -> np.ndarray:
        return (features - self.means) @ self.slopes - 3.8 * self.scenario.rare_class

    def _features(self, count: int, weekend: bool) -> np.ndarray:
        rng, shares = self.rng, 1 / np.arange(1, 13)
        numbers = rng.normal(0.4 * weekend, 1, (count, self.numbers))
        categories = rng.choice(12, (count, self.categories), p=shares / shares.sum())
        flags = rng.random((count, len(self.flag_rates)), dtype=np.float32) < self.flag_rates
        return np.hstack([numbers, categories, flags])

    def _draw(self, day: date) -> Rows:
        scenario, rng = self.scenario, self.rng
        weekend = scenario.weekdays and day.weekday() >= 5
        count = max(1, rng.poisson(min(scenario.rows, DRAWN_ROWS) * (0.3 if weekend else 1)))
        features = self._features(count, weekend)
        fresh = rng.standard_t(3, 13) / np.sqrt(3) if scenario.heavy_tails else rng.normal(size=13)
        self.effects = scenario.lingering * self.effects + np.sqrt(1 - scenario.lingering**2) * fresh
        category = features[:, self.numbers].astype(int)
        truth = self._margin(features) + 0.15 * self.effects[12] + 0.1 * self.effects[category]
        truth += weekend * (0.2 + 0.3 * (category == 1))
        noise = (rng.lognormal(0, 1, count) - np.exp(0.5)) / 2 if scenario.heavy_tails else rng.normal(size=count)
        label = (rng.random(count) < expit(truth)).astype(float) if scenario.rare_class else truth + noise
        log = {"id": np.arange(count), "day": pd.Timestamp(day), "label": label, "weight": 1.0, "noise": noise}
        return Rows(pd.DataFrame(features, columns=self.names), pd.DataFrame(log))
