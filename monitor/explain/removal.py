"""What LIME for text and for images share: a fit to the model's output as parts of its input are removed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.explain.lime import sparse_fit
from monitor.models.inputs import category_text

KERNEL_WIDTH = 0.25  # in cosine distance, as in the authors' package


def removal_fit(names: Sequence[str], kept: Flags, outcomes: Floats, features: int) -> dict[str, Any]:
    """The numbers of a `LimeFit`. `kept` is (neighbours, parts), and its first row is the whole input."""
    distance = 1 - np.sqrt(kept.mean(axis=1))
    base, weights, r2 = sparse_fit(kept, outcomes, np.exp(-0.5 * (distance / KERNEL_WIDTH) ** 2), features)
    values = dict(zip(names, weights.tolist(), strict=True))
    return {"base": base, "output": float(outcomes[0]), "values": values, "r2": r2}


def chosen_output(model: Any, original: Any, of_class: object) -> tuple[str, Callable[[Any], Floats]]:
    """The name of the output to explain, and a function from a batch to it. `original` is a batch of one."""
    predict = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    if not callable(predict):
        raise InputError(f"A {type(model).__name__} is no model; give a function, or an object with predict.")

    def outputs(batch: Any) -> Floats:
        given = np.asarray(predict(batch))
        if given.dtype.kind not in "biuf" or given.shape[:1] != (len(batch),) or not np.isfinite(given).all():
            raise InputError("The model must give a finite number, or one for each class, for every input of a batch.")
        return given.astype(float).reshape(len(batch), -1)

    first = outputs(original)[0]
    if len(first) == 1:
        if of_class is not None:
            raise InputError("The model gives one number, so no class can be chosen; leave it out.")
        return "prediction", lambda batch: outputs(batch)[:, 0]
    classes = [category_text(name) for name in getattr(model, "classes_", range(len(first)))]
    name = classes[int(first.argmax())] if of_class is None else category_text(of_class)
    if name not in classes:
        raise InputError(f"The model has no class {name!r}; {suggestion(name, classes)}")
    scale = "probability" if hasattr(model, "predict_proba") else "output"
    return f"{scale} of class {name}", lambda batch: outputs(batch)[:, classes.index(name)]
