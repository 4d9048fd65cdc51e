"""What the config alone says of a model without a file: its inputs, and the scale on which it is imitated."""

from typing import NoReturn

import numpy as np

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.inputs import Input
from monitor.models.model import Link, Model, Objective
from monitor.models.stages import SMALLEST_MEAN, SMALLEST_PROBABILITY

_LARGEST = 1e18


def objective_of(settings: ModelSettings) -> Objective:
    if settings.task != "regression":
        return Objective("surrogate", "binary", "logit", settings.loss or "log_loss")
    link: Link = "log" if settings.loss in ("poisson", "gamma", "tweedie") else "identity"
    return Objective("surrogate", "regression", link, settings.loss or "squared_error", settings.loss_parameter)


def outline_of(settings: ModelSettings) -> Model:
    """A model that can say what its traffic must hold, before there is any to fit it to."""

    def refuse(_: Cells) -> NoReturn:
        raise InputError("The surrogate has not been fitted yet; load the reference days and call `monitor run`.")

    inputs = tuple(Input(name, "unknown") for name in settings.features or ())
    return Model(None, inputs, objective_of(settings), refuse, None)


def margins_of(predictions: Floats, link: Link | None) -> Floats:
    """NaN where none was logged."""
    if link == "logit":
        chance = np.clip(predictions, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        return np.asarray(np.log(chance) - np.log1p(-chance))
    bounded: Floats = np.clip(predictions, -_LARGEST, _LARGEST)
    return np.log(np.maximum(bounded, SMALLEST_MEAN)) if link == "log" else bounded


def predictions_of(margins: Floats, link: Link | None) -> Floats:
    if link == "logit":
        return np.asarray(0.5 + 0.5 * np.tanh(margins / 2))
    return np.exp(margins) if link == "log" else margins
