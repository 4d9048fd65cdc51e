"""Times the kernels beside their peers: `python -m benchmarks.kernel shap|scaling|plain|deep|wrappers|models`.

Every figure is a ratio within one run, or a time beside such a ratio. A peer's values must equal ours, and a
missed bar is an exit code of 1.
"""

import argparse
import sys
import time
import warnings
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from monitor import LossExplainer

FEATURES, TRAINING_ROWS, BACKGROUND_ROWS = 30, 40_000, 100
PAIRS_BAR = 7  # for slopes that do not separate, so that each pair of a row and a background row has its own
rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(240_000, FEATURES))).add_prefix("x")
NUMBER = (ROWS @ rng.normal(size=FEATURES) / 3 + ROWS.x0 * ROWS.x1 + np.sin(2 * ROWS.x2)).to_numpy()
NUMBER = NUMBER + rng.normal(size=len(ROWS))
FLAG = (NUMBER > 0).astype(int)
missed = []


class Hidden(MLPRegressor):
    """A subclass, and so a black box."""


def trained(model, labels, rows=TRAINING_ROWS, columns=FEATURES):
    return model.fit(ROWS.iloc[:rows, :columns], labels[:rows])


@cache
def usual(kind):
    """The model of most figures."""
    return boosted(kind, FLAG if kind is xgboost.XGBClassifier else NUMBER)


def boosted(kind, labels, **settings):
    return trained(kind(**{"n_estimators": 300, "max_depth": 6, "learning_rate": 0.05} | settings), labels)


def explaining(model, labels, rows, background=BACKGROUND_ROWS, threads=1):
    """A run over new rows, and their number. Loading the model and building its tables come first, as for shap."""
    frame = ROWS.iloc[:, : model.n_features_in_]
    explainer = LossExplainer(model, frame[:background], threads)
    explainer.explain(frame[:1], labels[:1])
    return lambda: explainer.explain(frame[-rows:], labels[-rows:]).values, rows


def shap_explaining(model, labels, rows):
    explainer = shap.TreeExplainer(model, ROWS[:BACKGROUND_ROWS], "log_loss", "interventional")
    explainer.model.objective = explainer.model.objective or "squared_error"  # it does not find that of a forest
    return lambda: explainer.shap_values(ROWS[-rows:], labels[-rows:]), rows


def race(*runs, repeats=3, clock=time.process_time):
    """Each run's best CPU microseconds a row, and its result. The runs take turns, so that they share any noise."""
    best, results = [np.inf] * len(runs), [None] * len(runs)
    with threadpool_limits(1):
        for _ in range(repeats):
            for k, (run, rows) in enumerate(runs):
                start = clock()
                results[k] = run()
                best[k] = min(best[k], (clock() - start) / rows * 1e6)
    return best, results


def report(what, ratio, bar, detail, at_most=False):
    print(f"{what}: {ratio:,.2f}× (bar: at {'most' if at_most else 'least'} {bar}×); {detail}", flush=True)
    if ratio > bar if at_most else ratio < bar:
        missed.append(what)


def against(what, bar, ours, peer, repeats=3):
    (our_time, peer_time), (our_values, peer_values) = race(ours, peer, repeats=repeats)
    # A peer that works in float32 sends the odd row down another branch.
    differences = np.abs(our_values[-len(peer_values) :] - peer_values).max(axis=1)
    if np.quantile(differences, 0.99) > 1e-4:
        sys.exit(f"{what}: the values differ by {differences.max():.2g}")
    detail = f"{our_time:,.1f} against {peer_time:,.0f} µs a row, values within {differences.max():.0e}"
    report(what, peer_time / our_time, bar, detail)


def beside_shap():
    for what, bar, kind, labels in [
        ("squared error", 700, xgboost.XGBRegressor, NUMBER),
        ("log loss", 550, xgboost.XGBClassifier, FLAG),
    ]:
        model = usual(kind)
        against(f"{what}, speed over shap", bar, explaining(model, labels, 40_960), shap_explaining(model, labels, 100))


def scaling():
    for what, kind, labels in [
        ("squared error", xgboost.XGBRegressor, NUMBER),
        ("log loss", xgboost.XGBClassifier, FLAG),
    ]:
        model = usual(kind)
        single, double, large = (explaining(model, labels, 40_960, *given) for given in [(100, 1), (100, 2), (2000, 1)])
        (one, more), _ = race(single, large)
        report(f"{what}, cost of 2,000 background rows over 100", more / one, 1.2, f"{more:.1f} µs", at_most=True)
        # No bar, as it tells as much about what else the machine is doing.
        (one, two), _ = race(single, double, clock=time.perf_counter)
        print(f"{what}, speed of two threads over one: {one / two:.2f}×; {two:.1f} against {one:.1f} µs a row")


def plain():
    from woodelf import WoodelfExplainer

    model, rows, background = usual(xgboost.XGBRegressor), ROWS[-200_000:], ROWS[:BACKGROUND_ROWS]
    LossExplainer(model, background, 1).attribute(rows[:1])

    # Both load the model and build their tables in the timed run. Ours also gives the expected SHAP loss.
    def ours():
        return LossExplainer(model, background, 1).attribute(rows).shap[..., 0]

    def peer():
        return WoodelfExplainer(model, background).shap_values(rows, verbose=False)

    against("plain SHAP, speed over woodelf", 4, (ours, len(rows)), (peer, len(rows)), repeats=1)


def deep():
    # shap crashes on a tree of more than 32,767 nodes, so the forest beside it is trained on fewer rows.
    forest = trained(RandomForestRegressor(5, random_state=0), NUMBER, rows=25_000)
    leafy = trained(lightgbm.LGBMRegressor(n_estimators=100, num_leaves=255, verbose=-1), NUMBER)
    nodes = forest.estimators_[0].tree_.node_count
    for what, model in [(f"5 unpruned trees of {nodes:,} nodes", forest), ("LightGBM, 100 trees of 255 leaves", leafy)]:
        against(f"{what}, speed over shap", 10, explaining(model, NUMBER, 4096), shap_explaining(model, NUMBER, 100))


def wrappers():
    """Each beside the plain trees inside it, 300 in all."""

    def trees(kind, count=300):
        return kind(n_estimators=count, max_depth=6, learning_rate=0.05)

    def compare(what, bar, wrapped, labels, inside, inside_labels):
        runs = [explaining(wrapped, labels, 8192), *(explaining(one, inside_labels, 8192) for one in inside)]
        (spent, *plain), _ = race(*runs)
        report(f"{what}, cost", spent / sum(plain), bar, f"{spent:.1f} against {sum(plain):.1f} µs a row", at_most=True)

    amount, three = np.exp(NUMBER / 4), np.digitize(NUMBER, [-1, 1])
    logged = TransformedTargetRegressor(trees(xgboost.XGBRegressor), func=np.log1p, inverse_func=np.expm1)
    compare("log target", 3, trained(logged, amount), amount, [logged.regressor_], np.log1p(amount))
    binary = usual(xgboost.XGBClassifier)
    for method in ("sigmoid", "isotonic"):
        single = CalibratedClassifierCV(FrozenEstimator(binary), method=method).fit(
            ROWS[50_000:60_000], FLAG[50_000:60_000]
        )
        compare(f"{method} calibration", 2 if method == "sigmoid" else PAIRS_BAR, single, FLAG, [binary], FLAG)
        folds = trained(CalibratedClassifierCV(trees(xgboost.XGBClassifier, 100), method=method, cv=3), FLAG)
        inside = [fold.estimator for fold in folds.calibrated_classifiers_]
        compare(f"{method} calibration of three folds", PAIRS_BAR, folds, FLAG, inside, FLAG)
    compare("three classes", PAIRS_BAR, trained(trees(xgboost.XGBClassifier, 100), three), three, [binary], FLAG)


def models():
    """The cost of each kind of model and loss, as a multiple of the first."""
    import catboost

    regressor, classifier = xgboost.XGBRegressor, xgboost.XGBClassifier
    count, three = rng.poisson(np.exp(NUMBER / 4)), np.digitize(NUMBER, [-1, 1])
    oblivious = catboost.CatBoostRegressor(300, depth=6, verbose=0, allow_writing_files=False)
    network = {"hidden_layer_sizes": 32, "max_iter": 9}
    cases = [
        ("300 trees of depth 6, squared error", usual(regressor), NUMBER, 16_384),
        ("the same, Poisson", boosted(regressor, count, objective="count:poisson"), count, 16_384),
        ("the same, Tweedie", boosted(regressor, count, objective="reg:tweedie"), count, 16_384),
        ("the same, absolute error", boosted(regressor, NUMBER, objective="reg:absoluteerror"), NUMBER, 4096),
        ("the same, three classes", boosted(classifier, three, n_estimators=100), three, 4096),
        ("the same, CatBoost", trained(oblivious, NUMBER), NUMBER, 16_384),
        ("2 unpruned trees of 50,000 nodes", trained(RandomForestRegressor(2, random_state=0), NUMBER), NUMBER, 4096),
        ("100 trees of depth 8, a forest classifier", trained(RandomForestClassifier(max_depth=8), FLAG), FLAG, 4096),
        ("logistic regression", trained(LogisticRegression(), FLAG), FLAG, 200_000),
        ("a network of 32 units, Deep SHAP", trained(MLPRegressor(**network), NUMBER), NUMBER, 4096),
        ("the same as a black box, 10 features", trained(Hidden(**network), NUMBER, columns=10), NUMBER, 20),
        ("the same as a black box, 30 features", trained(Hidden(**network), NUMBER), NUMBER, 100),
    ]  # fmt: skip
    times, _ = race(*(explaining(*case) for _, *case in cases), repeats=2)
    for (what, *_), spent in zip(cases, times, strict=True):
        print(f"{what}: {spent:,.1f} µs a row, {spent / times[0]:,.2f}× the first")


if __name__ == "__main__":
    parts = {
        "shap": beside_shap,
        "scaling": scaling,
        "plain": plain,
        "deep": deep,
        "wrappers": wrappers,
        "models": models,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts:
        parts[part]()
    sys.exit(bool(missed))
