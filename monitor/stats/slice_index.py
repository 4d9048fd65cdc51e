"""Numbers every slice of every feature, and finds the slices of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.models.compiled import outer_loop
from monitor.stats.feature_slices import FeatureSlices

_LOCATED_ROWS = 512  # at once, so that their codes stay in the cache from one column to the next


class Slicing:
    """All features' slices in one range of indices, feature after feature.

    `segments` are columns that the model does not read. They follow the first `explained` entries of `features`
    and `names`, and have slices and residual sums but no SHAP values.
    """

    def __init__(self, features: Sequence[FeatureSlices], segments: Sequence[FeatureSlices] = ()) -> None:
        self.explained = len(features)
        self.features = features = (*features, *segments)
        self.names = tuple(feature.name for feature in features)
        labels = [feature.labels for feature in features]
        sizes = np.array([len(own) for own in labels])
        self.labels = tuple(label for own in labels for label in own)
        self.starts: Ints = np.cumsum(sizes) - sizes
        self.unseen: Ints = self.starts + sizes - 2
        self.missing: Ints = self.starts + sizes - 1
        self.feature_of: Ints = np.repeat(np.arange(len(features)), sizes)

        self._numeric = np.flatnonzero([feature.kind in ("levels", "bins") for feature in features])
        numeric = [features[index] for index in self._numeric.tolist()]
        self._numeric_columns = [feature.columns[0] for feature in numeric]
        self._points = np.array([point for feature in numeric for point in feature.points], dtype=float)
        self._bounds = np.cumsum([0, *(len(feature.points) for feature in numeric)])
        self._binned = np.array([feature.kind == "bins" for feature in numeric], dtype=bool)
        self._positions = {
            feature.name: dict.fromkeys(feature.rare, len(feature.values))
            | {value: position for position, value in enumerate(feature.values)}
            for feature in features
            if feature.kind == "categories"
        }

    def __len__(self) -> int:
        return len(self.labels)

    def of_feature(self, feature: int) -> Ints:
        return np.arange(self.starts[feature], self.missing[feature] + 1)

    def codes(self, rows: pd.DataFrame) -> Ints:
        """The slice of each row in each feature: (rows, features)."""
        codes = np.empty((len(rows), len(self.features)), dtype=np.int32)
        # Always read-only and in one layout, as each other kind of array would be compiled anew.
        numbers = np.ascontiguousarray(rows[self._numeric_columns].to_numpy(dtype=float).T).view()
        numbers.flags.writeable = False
        counts = np.empty(_LOCATED_ROWS, np.int64)
        _locate_numbers(numbers, self._points, self._bounds, self._binned, self._numeric, counts, codes)
        for index, feature in enumerate(self.features):
            if feature.kind == "categories":
                codes[:, index] = self._locate_categories(feature, rows[feature.columns[0]])
            elif feature.kind == "one_hot":
                codes[:, index] = _locate_hot_column(rows[list(feature.columns)].to_numpy(dtype=float))
        codes += self.starts.astype(np.int32)
        return codes

    def _locate_categories(self, feature: FeatureSlices, column: pd.Series) -> Ints:
        positions, unseen = self._positions[feature.name], len(feature.values) + 1
        categorical = column.astype("category").cat
        # pandas gives a missing value the code -1, which picks the last entry.
        by_code = np.array([*(positions.get(value, unseen) for value in categorical.categories), unseen + 1])
        located: Ints = by_code[categorical.codes.to_numpy()]
        return located


def _locate_hot_column(flags: Floats) -> Ints:
    none = flags.shape[1]
    on = (flags != 0).sum(axis=1)
    odd = [np.isnan(flags).any(axis=1), on > 1, on == 0]
    located: Ints = np.select(odd, [none + 2, none + 1, none], flags.argmax(axis=1))
    return located


@outer_loop
def _locate_numbers(
    columns: Floats, points: Floats, bounds: Ints, binned: Flags, targets: Ints, counts: Ints, codes: Ints
) -> None:
    for start in range(0, columns.shape[1], len(counts)):
        for column in range(columns.shape[0]):
            first, count = bounds[column], bounds[column + 1] - bounds[column]
            unseen = count - 1 if binned[column] else count
            values, found = columns[column, start : start + len(counts)], codes[start:, targets[column]]
            for row in range(len(values)):
                counts[row] = 0
            for point in points[first : first + count]:
                for row in range(len(values)):
                    counts[row] += values[row] >= point
            last = points[first + count - 1] if count else 0.0
            if binned[column]:
                for row in range(len(values)):
                    reached = counts[row]
                    inside = (reached > 0) & (values[row] <= last)
                    counts[row] = (unseen if reached > unseen else reached) - 1 if inside else unseen
            else:
                for row in range(len(values)):
                    reached = counts[row]
                    counts[row] = reached - 1 if reached and values[row] == points[first + reached - 1] else unseen
            for row in range(len(values)):
                found[row] = counts[row] + np.isnan(values[row])  # a gap has been taken for unseen, and follows it
