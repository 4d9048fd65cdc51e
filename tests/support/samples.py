"""Plain tables as the detector's samples."""

import numpy as np
import pandas as pd

from monitor.detection.sample import Codebook, Sample

ROWS = 100  # a day


def sample_of(features):
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(features.index // ROWS, "D")
    log = pd.DataFrame(
        {"id": features.index.astype(str), "day": days, "label": None, "prediction": np.nan, "weight": 1}
    )
    return Sample.of(Codebook(features, 1), features, log, "")
