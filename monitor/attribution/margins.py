"""A model's margins: from its structure where it has one, else from its own predictions."""

import logging
from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.errors import InputError, MonitorError
from monitor.models.cells import Cells
from monitor.models.ensemble import Ensemble
from monitor.models.forms import Composition, Form
from monitor.models.model import Model, Objective, Structure
from monitor.models.stages import LOG_MEAN, LOG_SHARE, LOGIT, SMALLEST_MEAN, SMALLEST_PROBABILITY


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
    margin: Floats = np.log(clipped if objective.task == "multiclass" else clipped[:, -1:] / (1 - clipped[:, -1:]))
    return margin


def margin_form(structure: Structure, own: Objective, settled: Objective) -> Composition:
    """The form that gives margins. One that gives predictions goes on through the link, as a black box's do."""
    if own.link is not None or settled.link == "identity":
        return structure.composition
    link = LOG_MEAN if settled.link == "log" else LOG_SHARE if settled.task == "multiclass" else LOGIT
    return structure.composition.then(link)


def is_read_rightly(form: Form, encoded: Floats, native: Floats, link: str | None) -> bool:
    """Whether the form gives what the library gives. Some libraries add up in float32."""
    ours = form.margin(encoded)
    if isinstance(form, Composition):
        native = native[:, 1:] if (ours.shape[1], native.shape[1]) == (1, 2) else native
        # A steep stage, such as a step of an isotonic calibration, magnifies the rounding of the odd row.
        errors = np.abs(ours - native) if ours.shape == native.shape else np.full(1, np.inf)
        size = np.abs(native).max() + (link in ("log", "logit"))
        return bool(np.quantile(errors, 0.9) <= 3e-5 * size and errors.max() <= 1e-2 * size)
    terms = np.abs(form.bounds()) if isinstance(form, Ensemble) else np.abs(form.weights) @ np.abs(encoded)
    tolerance = 1e-5 * np.abs(native).max() + 2e-6 * terms.max() + 1e-6 * (link != "identity")
    return ours.shape == native.shape and bool((np.abs(ours - native) <= tolerance).all())


def checked_reading(model: Model, cells: Cells, native: Floats) -> Model:
    """Never explain a model that is not the one its library runs. A wrapper that is misread becomes a black box."""
    structure, name = model.structure, type(model.native).__name__
    if structure is None or is_read_rightly(structure.form, structure.encode(cells), native, model.objective.link):
        return model
    if isinstance(structure.form, Composition):
        logging.getLogger(__name__).warning("This %s predicts in a way of its own, so it is a black box.", name)
        return replace(model, structure=None)
    raise MonitorError(
        f"This {name} was misread: its library predicts other values. "
        "Name a module:function that calls it, which is explained as a black box."
    )
