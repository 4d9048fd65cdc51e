"""What the explainer returns."""

from dataclasses import dataclass

from monitor.arrays import Floats


@dataclass(frozen=True)
class Explanation:
    """SHAP loss values: `values.sum(1) + base_values` is each row's loss."""

    features: tuple[str, ...]
    values: Floats  # (rows, features); positive adds loss
    base_values: Floats  # (rows,)
    standard_errors: Floats | None = None  # (rows, features); None unless the values are sampled
    method: str = "exact"  # how the values were found, in words


@dataclass(frozen=True)
class Scores:
    """The model's verdict on some rows, without attribution. What needs a label is NaN where there is none.

    `outputs` is the number of classes for a multiclass model and 1 for any other.
    """

    margin: Floats  # (rows, outputs); the scale on which plain SHAP values add up
    prediction: Floats  # (rows, outputs); what a service would log: the mean, the quantile or the probability
    loss: Floats  # (rows,)
    residual: Floats  # (rows, outputs); −dloss/dmargin: zero mean if the model is right, positive if labels are higher
    residual_scale: Floats  # (rows, outputs); its standard deviation as the loss implies it, up to one factor


@dataclass(frozen=True)
class Attribution:
    """All that the daily job needs of some rows. What needs a label is NaN where there is none."""

    scores: Scores
    shap: Floats  # (rows, features, outputs); plain SHAP values of the margin
    shap_loss: Floats  # (rows, features)
    expected: Floats  # (rows, features); needs no label. The excess is shap_loss − expected
    base_values: Floats  # (rows,); of the loss


@dataclass(frozen=True)
class Weighed:
    """What a kernel returns for one block of rows."""

    values: list[Floats]  # (rows, features) for each set of targets that it was given
    shap: Floats | None  # (rows, features, outputs), if asked for
    standard_errors: Floats | None = None  # of the first values, where they are sampled
