"""The diagnoses, sharpest first: each is asked only about what those before it leave unexplained."""

from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.kinds.exchanged import Exchanged
from monitor.diagnosis.kinds.missing import Missing
from monitor.diagnosis.kinds.model_wide import Detached, ModelWide
from monitor.diagnosis.kinds.new_category import NewCategory
from monitor.diagnosis.kinds.notices import InputShift, PredictionMismatch, Volume
from monitor.diagnosis.kinds.performance import Performance
from monitor.diagnosis.kinds.scrambled import Scrambled
from monitor.diagnosis.kinds.shift import Shift
from monitor.diagnosis.kinds.stuck import Stuck
from monitor.diagnosis.kinds.swap import Swap
from monitor.diagnosis.kinds.units import UnitChange
from monitor.diagnosis.kinds.unnamed import Unnamed
from monitor.diagnosis.kinds.worse_version import WorseVersion

DIAGNOSES: dict[str, Diagnosis] = {
    each.name: each
    for each in (
        Missing(),
        Stuck(),
        Exchanged(),
        UnitChange(),
        NewCategory(),
        Swap(),
        WorseVersion(),
        Scrambled(),
        Detached(),
        Shift(),
        ModelWide(),
        Unnamed(),
        InputShift(),
        Volume(),
        PredictionMismatch(),
        Performance(),
    )
}
