"""Healthy traffic of a linear model, with the kinds of noise that make monitors cry wolf."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

FIRST_DAY = date(2021, 1, 4)


@dataclass(frozen=True)
class Scenario:
    features: int = 10
    rows: int = 300
    weekdays: bool = False  # weekends bring fewer rows, other customers and a bias
    lingering: float = 0.0  # autocorrelation of the day effects
    heavy_tails: bool = False  # skewed rows and storm days
    rare_class: bool = False  # a classifier, with 3% positives


class CalmWorld:
    """Every day has an effect on all rows, and one on each value of the first category. `model` knows all the rest."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.rng = scenario, np.random.default_rng(seed)
        count = scenario.features
        self.names = [f"x{k}" for k in range(count)]
        self.numbers, self.categories = min(count * 4 // 10, 20), min(count * 2 // 10, 10)
        self.flag_rates = np.exp(self.rng.uniform(np.log(0.003), np.log(0.4), count - self.numbers - self.categories))
        self.slopes = self.rng.normal(0, 0.4, count) * np.minimum(1, np.sqrt(20 / (1 + np.arange(count))))
        self.slopes[self.numbers : self.numbers + self.categories] /= 3
        self.intercept = -self._features(2000, weekend=False).mean(axis=0) @ self.slopes - 3.8 * scenario.rare_class
        self.effects = self.rng.normal(size=13)

    @property
    def model(self) -> LinearRegression | LogisticRegression:
        if self.scenario.rare_class:
            model = LogisticRegression()
            model.coef_, model.intercept_, model.classes_ = self.slopes[None], np.array([self.intercept]), np.arange(2)
        else:
            model = LinearRegression()
            model.coef_, model.intercept_ = self.slopes, self.intercept
        model.feature_names_in_, model.n_features_in_ = np.array(self.names, dtype=object), len(self.names)
        return model

    def traffic(self, days: int) -> pd.DataFrame:
        """The features, `scored_at` and `label`, from FIRST_DAY on."""
        return pd.concat([self._draw(FIRST_DAY + timedelta(days=k)) for k in range(days)], ignore_index=True)

    def _features(self, count: int, weekend: bool) -> np.ndarray:
        rng, shares = self.rng, 1 / np.arange(1, 13)
        numbers = rng.normal(0.4 * weekend, 1, (count, self.numbers))
        categories = rng.choice(12, (count, self.categories), p=shares / shares.sum())
        flags = rng.random((count, len(self.flag_rates)), dtype=np.float32) < self.flag_rates
        return np.hstack([numbers, categories, flags])

    def _draw(self, day: date) -> pd.DataFrame:
        scenario, rng = self.scenario, self.rng
        weekend = scenario.weekdays and day.weekday() >= 5
        count = max(1, rng.poisson(scenario.rows * (0.3 if weekend else 1)))
        features = self._features(count, weekend)
        fresh = rng.standard_t(3, 13) / np.sqrt(3) if scenario.heavy_tails else rng.normal(size=13)
        self.effects = scenario.lingering * self.effects + np.sqrt(1 - scenario.lingering**2) * fresh
        category = features[:, self.numbers].astype(int)
        truth = features @ self.slopes + self.intercept + 0.15 * self.effects[12] + 0.1 * self.effects[category]
        truth += weekend * (0.2 + 0.3 * (category == 1))
        noise = (rng.lognormal(0, 1, count) - np.exp(0.5)) / 2 if scenario.heavy_tails else rng.normal(size=count)
        label = (rng.random(count) < expit(truth)).astype(int) if scenario.rare_class else truth + noise
        return pd.DataFrame(features, columns=self.names).assign(scored_at=pd.Timestamp(day), label=label)
