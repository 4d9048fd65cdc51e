"""Which labels a model's traffic may hold."""

from collections.abc import Sequence

import numpy as np

from monitor.attribution.losses.choice import loss_of, settle
from monitor.config.settings import ModelSettings
from monitor.models.inputs import category_text
from monitor.models.model import Model
from monitor.traffic.labels import LabelRule


def rule_for(settings: ModelSettings, models: Sequence[Model]) -> LabelRule:
    """The labels that at least one of the models can be given."""
    objectives = [model.objective for model in models]
    if settings.task == "regression":
        if len({(objective.loss, objective.parameter) for objective in objectives}) != 1:
            return LabelRule(np.isfinite, wanted="a number")
        loss = loss_of(settle(objectives[0], 1, settings.task, settings.loss, settings.loss_parameter))
        return LabelRule(loss.accepts, wanted=f"{loss.domain}, as the loss {loss.name} needs")
    lists = [settings.classes or model.objective.classes or _numbered_classes(model) for model in models]
    lists = lists or [settings.classes or ()]
    classes = sorted({category_text(label) for labels in lists for label in labels})
    if settings.task == "binary" and (models or classes) and set(classes) <= {"0", "1"}:
        wanted = "0, 1 or a share between them (other labels are listed under `classes` in the config)"
        return LabelRule(lambda labels: (labels >= 0) & (labels <= 1), wanted=wanted)
    if not all(lists):
        return LabelRule()
    return LabelRule(classes=classes, wanted=f"one of the model's classes ({', '.join(classes[:10])})")


def _numbered_classes(model: Model) -> Sequence[object]:
    return range(model.structure.form.width) if model.structure else ()
