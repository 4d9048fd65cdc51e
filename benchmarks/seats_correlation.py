"""How well D'Hondt seats by split gain agree with mean |SHAP|, on scikit-learn's breast cancer data.

Run it with `python -m benchmarks.seats_correlation`.
"""

import numpy as np
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from monitor import LossExplainer
from monitor.explain import apportion
from monitor.explain.trees import split_gains

SEATS = 600


def rank_correlations(seed):
    rows, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    trained, held_out, trained_labels, _ = train_test_split(rows, labels, test_size=0.3, random_state=seed)
    models = {
        "XGBoost": XGBClassifier(n_jobs=1),
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
        "Random forest": RandomForestClassifier(random_state=seed),
    }
    found = {}
    for name, model in models.items():
        explainer = LossExplainer(model.fit(trained, trained_labels), trained)
        seats = apportion(dict(zip(explainer.features, split_gains(explainer), strict=True)), SEATS).seats
        importance = np.abs(explainer.attribute(held_out).shap[:, :, 0]).mean(axis=0)
        found[name] = spearmanr([seats[feature] for feature in explainer.features], importance).statistic
    return found


if __name__ == "__main__":
    runs = [rank_correlations(seed) for seed in range(10)]
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"{name}: median {np.median(values):.2f}, from {min(values):.2f} to {max(values):.2f} over 10 splits")
