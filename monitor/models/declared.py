"""Steps that the service took outside the model's file, as the config declares them."""

from dataclasses import replace
from typing import Literal

import numpy as np

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.forms import Composition, Linear
from monitor.models.inputs import Input
from monitor.models.model import Model, Structure, rounded
from monitor.models.stages import EXP, EXPM1, Affine, forward

TargetTransform = Literal["log", "log1p"]
INVERSES = {"log": EXP, "log1p": EXPM1}


def with_missing_value(model: Model, value: float) -> Model:
    """The model, taking one value of any number for a missing one."""
    mark = rounded(np.array(value))

    def marked(cells: Cells) -> Cells:
        missing = rounded(cells.values) == mark
        missing[list(cells.levels)] = False
        return replace(cells, values=np.where(missing, np.nan, cells.values))

    return model.behind(marked, model.inputs)


def with_offset(model: Model, name: str) -> Model:
    """The model with a column added to its margin. That column is one of its inputs, and so gets its own values."""
    objective, names = model.objective, [one.name for one in model.inputs]
    if (
        objective.link is None
        or objective.task == "multiclass"
        or (objective.task, objective.link) == ("binary", "identity")
    ):
        raise InputError(
            f"columns.offset is added to one margin, which this model ({objective.name}) does not have; "
            "remove it, and name a module:function that applies the offset."
        )
    place = names.index(name) if name in names else len(names)
    inputs = (*model.inputs[:place], Input(name, "number"), *model.inputs[place + 1 :])

    def own(cells: Cells) -> Cells:
        return cells.chosen(range(len(names)), model.inputs)

    def offsets(cells: Cells) -> Floats:
        if not np.isfinite(cells.values[place]).all():
            raise InputError(f"The offset {name!r} is missing or infinite in some rows; log what the model was given.")
        return cells.values[[place]]

    def shifted(plain: Model) -> Model:
        wide = plain.behind(own, inputs)
        inside, structure = wide.structure, None
        if inside:
            offset = Composition.of(Linear(np.ones((1, 1)), np.array([-plain.base_margin])), 1)
            form = Composition.side_by_side([inside.composition, offset], [len(inside.sources), 1])
            structure = Structure(
                form.then(Affine.of([1, 1])),
                lambda cells: np.concatenate([inside.encode(cells), offsets(cells)]),
                np.append(inside.sources, place),
            )

        def native_output(cells: Cells) -> Floats:
            return np.ravel(wide.native_output(cells)) + offsets(cells).ravel() - plain.base_margin

        return replace(wide, structure=structure, native_output=native_output, base_margin=0.0)

    return model.changed(shifted, own)


def with_target_transform(model: Model, transform: TargetTransform) -> Model:
    """The model that was trained on a transform of the label, predicting the label itself."""
    if transform not in INVERSES:
        raise InputError(f"There is no target_transform {transform!r}; choose from {', '.join(INVERSES)}.")
    if model.objective.task not in ("regression", None):
        raise InputError("target_transform is for regressions, and this model is a classifier; remove it.")
    stages = (*model.to_prediction(1), INVERSES[transform])

    def inverted(plain: Model) -> Model:
        inside = plain.structure
        return replace(
            plain,
            objective=replace(plain.objective, task="regression", link=None),
            structure=inside and replace(inside, form=inside.composition.then(*stages)),
            native_output=lambda cells: forward(stages, np.asarray(plain.native_output(cells), dtype=float)),
        )

    return model.changed(inverted)
