"""Watch a deployed model through each feature's share of its loss."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.analysis.analyzing import analyze
    from monitor.attribution.explainer import LossExplainer

__all__ = ["LossExplainer", "analyze"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without numba and pandas.
    if name == "LossExplainer":
        from monitor.attribution.explainer import LossExplainer

        return LossExplainer
    if name == "analyze":
        from monitor.analysis.analyzing import analyze

        return analyze
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
