"""Python objects in files: skops, and pickles where the config trusts them."""

import importlib
import io
import logging
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from monitor.errors import InputError

# Besides estimators, what skops finds in ordinary models and does not trust by itself. None of it runs other code.
SKOPS_PARTS = frozenset(
    {
        "builtins.object",
        "collections.OrderedDict",
        "collections.defaultdict",
        "functools.partial",
        "lightgbm.basic.Booster",
        "numpy.dtype",
        "scipy.interpolate._bsplines.BSpline",
        "scipy._lib.array_api_compat.numpy._aliases.asarray",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
    }
)
SKOPS_MODULES = (
    "sklearn._loss.",
    "_loss.Cy",
    "sklearn.model_selection._split.",
    "sklearn.feature_selection._univariate_selection.",
)


def load_pickle(path: Path, content: bytes, trusted: bool) -> Any:
    if not trusted:
        raise InputError(
            f"{path} is a pickle, which can run any code when it is opened; save the model in its library's own "
            "format (skops for scikit-learn), or set `trusted_pickle: true` if you trust the file."
        )
    return _minding_releases(path, lambda: joblib.load(io.BytesIO(content)))


def load_skops(path: Path, content: bytes, trusted: bool) -> Any:
    import skops.io  # slow: it lists every estimator

    types = skops.io.get_untrusted_types(data=content)
    foreign = [] if trusted else [name for name in types if not _is_model_part(name)]
    if foreign:
        raise InputError(
            f"{path} holds {foreign[0]}, which could run any code; set `trusted_pickle: true` if you trust the file."
        )
    return _minding_releases(path, lambda: skops.io.loads(content, trusted=types))


def _minding_releases(path: Path, load: Callable[[], Any]) -> Any:
    """scikit-learn does not promise to read another release's objects, and warns of each. Say it once."""
    # Before 1.9 the compiled losses of gradient boosting gave this as their module.
    sys.modules.setdefault("_loss", importlib.import_module("sklearn._loss._loss"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        failure = loaded = None
        try:
            loaded = load()
        except Exception as error:
            failure = error
    if failure:
        _refuse_missing_code(path, failure)
    release = next(filter(None, (getattr(one.message, "original_sklearn_version", None) for one in caught)), None)
    if release:
        mismatch = f"{path} was saved by scikit-learn {release}, but {sklearn.__version__} is installed"
        if failure:
            raise InputError(f"{mismatch} and cannot read it; install scikit-learn=={release}.") from failure
        logging.getLogger(__name__).warning("%s; if the model fails, install that release.", mismatch)
    if failure:
        raise failure
    return loaded


def _refuse_missing_code(path: Path, error: Exception) -> None:
    """A file holds only the names of classes and functions. Say which one is not here."""
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("sklearn."):
        raise InputError(
            f"{path} needs the module {error.name}; install it, or if it is your own, put it beside the config."
        ) from None
    if isinstance(error, AttributeError) and "'__main__'" in str(error):
        name = [*re.findall(r"attribute '([\w.]+)'", str(error)), "code"][0]
        raise InputError(
            f"{path} needs {name}, which was defined in the training script or notebook (__main__) and is not in the "
            "file; move it to a module beside the config, import it from there and save the model again, "
            "or save the model with cloudpickle."
        ) from None


def _is_model_part(name: str) -> bool:
    if name in SKOPS_PARTS or name.startswith(SKOPS_MODULES):
        return True
    module, _, attribute = name.rpartition(".")
    if not name.startswith(("sklearn.", "xgboost.sklearn.", "lightgbm.sklearn.")):
        return False
    found = getattr(importlib.import_module(module), attribute, None)
    return isinstance(found, type) and issubclass(found, BaseEstimator)
