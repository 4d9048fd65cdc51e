"""Exact values for a linear margin: against one background row, a player's value is the change in its own term."""

import numpy as np

from monitor.arrays import Floats, Ints


class LinearKernel:
    """The counterpart of `TreeKernel`."""

    def __init__(
        self, factors: Floats, player_of_column: Ints, players: int, background: Floats, weights: Floats | None
    ) -> None:
        from scipy.sparse import csr_array, eye_array

        columns = len(factors)
        self.to_players = csr_array((factors, (player_of_column, np.arange(columns))), shape=(players, columns))
        self.origin = background[:, :1]  # measured from here, a constant column gives exactly 0
        own = self.to_players @ (background - self.origin)
        weights = eye_array(own.shape[1], format="csr") if weights is None else weights
        self.mean, self.mass, self.weighted = own.mean(axis=1), weights.mean(axis=0), own @ weights / own.shape[1]

    def weigh(self, encoded: Floats, coefficients: Floats, terms: Ints) -> Floats:
        """(channels, players, rows)."""
        own = self.to_players @ (encoded - self.origin)
        out = np.empty((len(terms), *own.shape))
        for channel, factors in enumerate(coefficients):
            if terms[channel] == 1:
                out[channel] = (own - self.mean[:, None]) * factors[0]
            else:
                out[channel] = own * (self.mass @ factors) - self.weighted @ factors
        return out
