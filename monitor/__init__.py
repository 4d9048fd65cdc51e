"""Watch a deployed model through each feature's share of its loss."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.attribution.explainer import LossExplainer

__all__ = ["LossExplainer"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without numba and pandas.
    if name == "LossExplainer":
        from monitor.attribution.explainer import LossExplainer

        return LossExplainer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
