"""Where an incident's cause can lie."""

from typing import Literal

Origin = Literal["input", "label", "serving", "model", "world"]
