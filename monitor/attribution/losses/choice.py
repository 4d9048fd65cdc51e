"""Settles task, link and loss from what the model says and what the user says."""

from dataclasses import replace
from typing import get_args

from monitor.attribution.losses.base import Loss
from monitor.attribution.losses.classification import Logistic, Probability, Softmax
from monitor.attribution.losses.regression import Deviance, Quantile, Relinked, SquaredError
from monitor.config.section import suggestion
from monitor.config.settings import LossName, Task
from monitor.errors import InputError
from monitor.models.model import Objective

DEVIANCES = ("poisson", "gamma", "tweedie")


def settle(
    own: Objective, outputs: int, task: Task | None, loss: LossName | None, parameter: float | None
) -> Objective:
    """The objective with nothing left open. `outputs` is the width of what the model returns."""
    for given, kind, choices in ((task, "task", get_args(Task)), (loss, "loss", get_args(LossName))):
        if given is not None and given not in choices:
            raise InputError(f"There is no {kind} {given!r}; {suggestion(given, list(choices))}")
    # Two classes may be called either, and a share between 0 and 1 may be called a regression.
    alike = (outputs <= 2 and "regression" not in (task, own.task)) or own.name in ("reg:logistic", "cross_entropy")
    if task and own.task and task != own.task and not alike:
        raise InputError(f"The task is given as {task}, but the model ({own.name}) is {own.task}; correct `task`.")
    task = own.task or task or ("multiclass" if outputs > 1 else "binary" if loss == "log_loss" else "regression")
    if task == "regression" and outputs > 1:
        raise InputError(f"The model returns {outputs} numbers a row, but a regression has one; monitor each alone.")
    if task == "binary" and outputs > 2:
        raise InputError(f"The model returns {outputs} numbers a row, so it is not binary; set `task: multiclass`.")
    if task == "multiclass" and outputs == 1:
        raise InputError("The model returns one number a row; a multiclass model must return each class's probability.")
    if own.loss is None and loss is None and own.link is not None:
        raise InputError(
            f"The model was trained with {own.name}, whose loss is not supported; "
            f"set `loss` to the one to watch: {', '.join(get_args(LossName))}."
        )
    loss = loss or own.loss or ("squared_error" if task == "regression" else "log_loss")
    if (loss == "log_loss") != (task != "regression"):
        raise InputError(f"The loss {loss} does not fit a {task} model; correct or remove `loss`.")
    if parameter is None and loss == own.loss:
        parameter = own.parameter
    link = own.link or ("log" if loss in DEVIANCES else "identity")
    if loss == "log_loss" and (own.link is None or own.task is None):
        link = "logit"
    return replace(own, task=task, link=link, loss=loss, parameter=parameter)


def loss_of(objective: Objective) -> Loss:
    name, parameter = objective.loss, objective.parameter
    if parameter is not None and name not in ("tweedie", "quantile"):
        raise InputError(f"The loss {name} has no parameter; remove `loss_parameter`.")
    if name == "log_loss":
        if objective.link == "identity":
            return Probability()
        return Softmax() if objective.task == "multiclass" else Logistic()
    loss: Loss
    if name == "tweedie":
        if parameter is None or parameter < 1:
            raise InputError("The Tweedie deviance needs its power, 1 or more; set `loss_parameter`.")
        loss = Deviance(name, parameter)
    elif name == "quantile":
        if parameter is None or not 0 < parameter < 1:
            raise InputError("The quantile loss needs its quantile, between 0 and 1; set `loss_parameter`.")
        loss = Quantile(name, parameter)
    elif name in DEVIANCES:
        loss = Deviance(name, 1 if name == "poisson" else 2)
    else:
        loss = Quantile(name, 0.5, factor=2) if name == "absolute_error" else SquaredError()
    is_log = objective.link == "log"
    return loss if is_log == (name in DEVIANCES) else Relinked(loss, is_log)
