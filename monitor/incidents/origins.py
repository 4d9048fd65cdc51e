"""Where an incident's cause can lie, and who should act on it."""

from typing import Literal

Origin = Literal["input", "label", "serving", "model", "world"]

OWNERS: dict[str, str] = {
    "input": "the owner of the input data",
    "label": "the owner of the labels",
    "serving": "the owner of the prediction service",
    "model": "whoever released the version",
    "world": "the model's owner",
}
