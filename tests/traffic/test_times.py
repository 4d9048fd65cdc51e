from datetime import datetime

import pyarrow as pa
import pytest

from monitor.traffic.times import read_times


@pytest.mark.parametrize(
    "text",
    [
        "2022-01-10 0:00:00+01:00",
        "2022-01-10 00:00:00+1:00",
        "2022-01-10 00:00:00+1",
        "2022-01-10T00+01:00",
        "2022-01-10 00:00:00  +0100",
        "2022-01-09 23:00 UTC",
    ],
)
def test_every_offset_that_is_applied_is_known_to_be_one(text):
    at, zoned = read_times(pa.array([text]))
    assert (at.to_pylist(), zoned.to_pylist()) == ([datetime(2022, 1, 9, 23)], [True])
