"""Opens a model file, whose kind is read from its content."""

import importlib
import io
import re
import warnings
from pathlib import Path
from typing import Any

from monitor.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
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
    "sklearn.model_selection._split.",
    "sklearn.feature_selection._univariate_selection.",
)


def reader_of(library: str) -> Any:
    """The module that reads a library's models. It imports that library, which is an extra."""
    try:
        return importlib.import_module(f"monitor.models.readers.{library}")
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise InputError(
            f"This model needs {library}, which is not installed; install shap-loss-monitor with its [{library}] extra."
        ) from None


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no model file {path}; correct `model` in the config.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"The model file {path} is over the limit of {MAX_FILE_BYTES >> 30} GB; use a smaller model.")


def open_file(path: Path, trusted_pickle: bool) -> Any:
    """The library's own object, or a `Model` where the file says more than that object does."""
    check_file(path)
    try:
        return _parse(path, path.read_bytes(), trusted_pickle)
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).strip().partition("\n")[0])[:200] or type(error).__name__
        raise InputError(f"The model file {path} cannot be read ({cause}); copy or save it again.") from error


def _parse(path: Path, content: bytes, trusted_pickle: bool) -> Any:
    if not content:
        raise ValueError("it is empty")
    if content.startswith(b"PK"):
        return _parse_skops(path, content, trusted_pickle)
    if content.startswith((b"tree\n", b"tree\r\n")):
        return reader_of("lightgbm").load(content)
    if content.startswith(b"CBM1") or (content.startswith(b"{") and b'"features_info"' in content):
        return reader_of("catboost").load(path, content)
    if content.startswith(b"{") and b"learner" in content:
        return reader_of("xgboost").load(content)
    # A pickle, bare or under one of joblib's compressors: zlib, gzip, bz2, xz, lzma.
    if content.startswith((b"\x80", b"\x78", b"\x1f\x8b", b"BZ", b"\xfd7zXZ", b"\x5d\x00")):
        if not trusted_pickle:
            raise InputError(
                f"{path} is a pickle, which can run any code when it is opened; save the model in its library's own "
                "format (skops for scikit-learn), or set `trusted_pickle: true` if you trust the file."
            )
        import joblib

        return joblib.load(io.BytesIO(content))
    raise InputError(
        f"{path} is not a model file of a known kind; save the model with XGBoost's save_model (as .json or .ubj), "
        "LightGBM's or CatBoost's save_model, or skops.io.dump."
    )


def _parse_skops(path: Path, content: bytes, trusted: bool) -> Any:
    import skops.io
    from sklearn.exceptions import InconsistentVersionWarning

    types = skops.io.get_untrusted_types(data=content)
    foreign = [] if trusted else [name for name in types if not _is_model_part(name)]
    if foreign:
        raise InputError(
            f"{path} holds {foreign[0]}, which could run any code; set `trusted_pickle: true` if you trust the file."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("once", InconsistentVersionWarning)
        return skops.io.loads(content, trusted=types)


def _is_model_part(name: str) -> bool:
    from sklearn.base import BaseEstimator

    if name in SKOPS_PARTS or name.startswith(SKOPS_MODULES):
        return True
    module, _, attribute = name.rpartition(".")
    if not name.startswith(("sklearn.", "xgboost.sklearn.", "lightgbm.sklearn.")):
        return False
    found = getattr(importlib.import_module(module), attribute, None)
    return isinstance(found, type) and issubclass(found, BaseEstimator)
