"""How a column follows from its parents, and what it would have been under other parents.

A mechanism is built over a pool of rows whose first `fitted_rows` are the reference. `imagine` keeps what is a pool
row's own, the part that its parents do not explain, and gives it other parents.
"""

import numpy as np

from monitor.arrays import Flags, Floats, Ints


class Gaps:
    """Missing values: whether a gap in a parent leaves one in the child, and parents with their gaps filled."""

    def __init__(self, parents: Floats, missing: Flags, fitted_rows: int) -> None:
        self.missing = missing
        gap_above = np.isnan(parents).any(axis=1)
        # Judged on the whole pool: the reference may have no gaps to learn from.
        self._passed_on = bool(gap_above.any() and missing[gap_above].mean() > 0.5)
        self._own = missing & ~(gap_above & self._passed_on)
        self._typical = np.array(
            [np.median(c[np.isfinite(c)]) if np.isfinite(c).any() else 0 for c in parents[:fitted_rows].T]
        )

    def filled(self, parents: Floats) -> Floats:
        # Trees compute in float32.
        known = np.clip(np.where(np.isfinite(parents), parents - self._typical, 0.0), -1e30, 1e30)
        return np.hstack([known, np.isnan(parents)])

    def left_by(self, parents: Floats, rows: Ints) -> Flags:
        gaps: Flags = self._own[rows] | (np.isnan(parents).any(axis=1) & self._passed_on)
        return gaps


class NumberMechanism:
    """The mechanism of a number: a function of its parents plus a remainder of its own."""

    def __init__(self, parents: Floats, values: Floats, fitted_rows: int, seed: int) -> None:
        self._gaps = Gaps(parents, np.isnan(values), fitted_rows)
        known = np.flatnonzero(np.isfinite(values[:fitted_rows]))
        design = self._gaps.filled(parents[known])
        # The line carries a broken parent beyond the reference's range, where trees are flat.
        from sklearn.ensemble import GradientBoostingRegressor
        from sklearn.linear_model import LinearRegression

        self._line = LinearRegression().fit(design, values[known])
        curve = values[known] - self._line.predict(design)
        self._trees = None
        if len(known) >= 50 and curve.std() > 1e-6 * values[known].std():
            self._trees = GradientBoostingRegressor(
                learning_rate=0.2, max_depth=4, min_samples_leaf=5, n_iter_no_change=3, tol=0, random_state=seed
            ).fit(design, curve)
        self._remainders = np.where(self._gaps.missing, 0.0, values - self._predict(parents))

    def _predict(self, parents: Floats) -> Floats:
        design = self._gaps.filled(parents)
        return np.asarray(self._line.predict(design) + (0 if self._trees is None else self._trees.predict(design)))

    def imagine(self, parents: Floats, rows: Ints, luck: Floats) -> Floats:
        return np.where(self._gaps.left_by(parents, rows), np.nan, self._predict(parents) + self._remainders[rows])


class LevelMechanism:
    """The mechanism of a category or flag: a draw with odds that its parents set. A value is a pool row with it.

    Under other parents a row keeps its level as often as the new odds allow (a maximal coupling), so a level that
    its parents could not have caused stays the row's own.
    """

    def __init__(self, parents: Floats, codes: Ints, missing: Flags, fitted_rows: int, seed: int) -> None:
        self._gaps = Gaps(parents, missing, fitted_rows)
        self._parents, self._codes = parents, codes
        # A split must gain more than chance would give it.
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=8 / fitted_rows, random_state=seed)
        self._tree = tree.fit(self._gaps.filled(parents[:fitted_rows]), codes[:fitted_rows])
        self._row_with = np.unique(codes, return_index=True)[1][self._tree.classes_]

    def imagine(self, parents: Floats, rows: Ints, luck: Floats) -> Ints:
        new = self._tree.predict_proba(self._gaps.filled(parents))
        old = self._tree.predict_proba(self._gaps.filled(self._parents[rows]))
        is_own = self._tree.classes_ == self._codes[rows, None]
        keeps = luck[:, 0] * (old * is_own).sum(axis=1) <= (new * is_own).sum(axis=1)
        inherited_gap = self._gaps.missing[rows]
        gained = np.where(inherited_gap[:, None], new, np.maximum(new - old, 0)).cumsum(axis=1)
        drawn = self._row_with[(gained < luck[:, 1:] * gained[:, -1:]).sum(axis=1)]
        levels = np.where(keeps & ~inherited_gap, rows, drawn)
        return np.where(self._gaps.left_by(parents, rows), np.argmax(self._gaps.missing), levels)
