"""The diagnoses, along the chain from the inputs to the world: each is asked only about what those before it leave."""

from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.causes.inputs import InputBreak
from monitor.diagnosis.causes.labels import LabelBreak
from monitor.diagnosis.causes.notices import InputShift, Volume
from monitor.diagnosis.causes.performance import Performance
from monitor.diagnosis.causes.serving import ServingBreak
from monitor.diagnosis.causes.shift import ModelWide, Shift
from monitor.diagnosis.causes.worse_version import WorseVersion

DIAGNOSES: dict[str, Diagnosis] = {
    each.name: each
    for each in (
        InputBreak(),
        ServingBreak(),
        WorseVersion(),
        LabelBreak(),
        Shift(),
        ModelWide(),
        InputShift(),
        Volume(),
        Performance(),
    )
}
