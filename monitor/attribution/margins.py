"""A model's margins: from its structure where it has one, else from its own predictions."""

import numpy as np
from scipy.special import logit

from monitor.arrays import Floats
from monitor.attribution.losses.classification import SMALLEST_PROBABILITY
from monitor.attribution.losses.regression import SMALLEST_MEAN
from monitor.errors import InputError, MonitorError
from monitor.models.cells import Cells
from monitor.models.ensemble import Ensemble
from monitor.models.model import Linear, Model, Objective


def native_output(model: Model, cells: Cells) -> Floats:
    """(rows, outputs), as the library gives them."""
    try:
        output = np.asarray(model.native_output(cells), dtype=float)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the user's own model or code
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"The model fails on these rows ({type(error).__name__}: {cause}); mend one or the other."
        ) from error
    if output.ndim not in (1, 2) or len(output) != len(cells):
        raise InputError(f"The model returned the shape {output.shape} for {len(cells)} rows; it must score each row.")
    if not np.isfinite(output).all():
        raise InputError("The model returned NaN or infinity for some rows; make it return a number for every row.")
    return output.reshape(len(cells), -1)


def native_margin(model: Model, objective: Objective, cells: Cells) -> Floats:
    """The library's output on the scale of the settled objective's link."""
    output = native_output(model, cells)
    if model.objective.link is not None or objective.link == "identity":
        return output
    if objective.link == "log":
        return np.log(np.maximum(output, SMALLEST_MEAN))
    if output.min() < -1e-6 or output.max() > 1 + 1e-6 or (output.shape[1] > 1 and abs(output.sum(1) - 1).max() > 1e-3):
        raise InputError("The model returns numbers that are not probabilities; a classifier must return those.")
    clipped = np.clip(output, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    margin: Floats = np.log(clipped) if objective.task == "multiclass" else logit(clipped[:, -1:])
    return margin


def check_reading(model: Model, form: Ensemble | Linear, encoded: Floats, native: Floats) -> None:
    """Refuse to explain a model that is not the one its library runs. Some libraries add up in float32."""
    ours = form.margin(encoded)
    terms = np.abs(form.bounds()) if isinstance(form, Ensemble) else np.abs(form.weights) @ np.abs(encoded)
    tolerance = 1e-5 * np.abs(native).max() + 2e-6 * terms.max() + 1e-6 * (model.objective.link != "identity")
    if ours.shape != native.shape or not (np.abs(ours - native) <= tolerance).all():
        raise MonitorError(
            f"This {type(model.native).__name__} was misread: its library predicts other values. "
            "Name a module:function that calls it, which is explained as a black box."
        )
