"""Tells a shadow model's rows from corrections: they answer a request that another version has answered."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Flags
from monitor.config.settings import ModelSettings
from monitor.traffic.cells import PackedCells
from monitor.traffic.files.validation import Checked
from monitor.traffic.to_frame import versions

# Further apart, one id may be that of another request, as where ids start again each day.
NEAR_SECONDS = 3600


def versions_in(cells: PackedCells | None, settings: ModelSettings) -> pa.Array:
    """The version of each row; null where none is logged."""
    assert cells is not None
    if (column := settings.columns.version) not in cells.names:
        return pa.nulls(len(cells), pa.string())
    return versions(cells.column(cells.names.index(column)), settings).cast(pa.string())


def are_shadows(given: Checked, stored: Checked, settings: ModelSettings) -> Flags:
    """Pair by pair. A stored row of a version that the config does not know is there to be corrected."""
    new, old = (versions_in(each.cells, settings) for each in (given, stored))
    differs = pc.not_equal(new, old).fill_null(False)
    if listed := list(settings.versions.listed):
        differs = pc.and_(differs, pc.is_in(old, pa.array(listed)))
    apart = np.abs(given.log["at"].to_numpy() - stored.log["at"].to_numpy())
    found: Flags = np.asarray(differs) & (apart <= np.timedelta64(NEAR_SECONDS, "s"))
    return found
