"""Robust quantile regression (RQR) as published: Vitali and Pinson, arXiv 2510.13385."""

import numpy as np
from msgspec import Struct

from streams.arrays import Floats, Ints
from streams.market.combination import Blend, Combination
from streams.market.roster import NEW, take_pairs, take_rows


def project(points: Floats) -> Floats:
    """The nearest point of the simplex to each column.

    >>> project(np.array([[0.75], [0.5], [-1.0]])).ravel()
    array([0.625, 0.375, 0.   ])
    """
    points = points - points.max(axis=0)  # or a huge gradient would swallow the 1 below
    excess = np.sort(points, axis=0)[::-1].cumsum(axis=0) - 1
    shift = (excess / np.arange(1, len(points) + 1)[:, None]).max(axis=0)
    projected: Floats = np.maximum(points - shift, 0)
    return projected


class PaperModel(Struct, tag="paper"):
    """Projected gradient descent on `weights` (w) and `absence_correction` (D), per level."""

    weights: Floats  # (n, m)
    absence_correction: Floats  # (n, n, m): [i, j] is added to i's weight while j is absent
    first_magnitude: float = 0.0  # stands in for a `scale` that the definition does not give

    @classmethod
    def start(cls, levels: int) -> "PaperModel":
        return cls(np.empty((0, levels)), np.empty((0, 0, levels)))

    def take_sellers(self, rows: Ints) -> None:
        """A newcomer gets the weight 1/n, and the others keep their proportions."""
        new = rows == NEW
        self.weights = take_rows(self.weights, rows, 1 / max(len(rows), 1))
        kept = self.weights[~new] + 1e-300  # in case those who left held all the weight
        self.weights[~new] = kept / kept.sum(axis=0) * (len(kept) / max(len(rows), 1))
        self.absence_correction = take_pairs(self.absence_correction, rows)

    def take_levels(self, columns: Ints) -> None:
        self.weights = self.weights.take(columns, axis=1)
        self.absence_correction = self.absence_correction.take(columns, axis=2)

    def blend(self, rows: Ints, absent: Ints, forecasts: Floats, levels: Floats) -> Blend:
        if not self.first_magnitude:
            self.first_magnitude = float(np.abs(np.median(forecasts, axis=0)).max())
        correction = self.absence_correction[rows[:, None], absent].sum(axis=1)
        weights = project(self.weights[rows] + correction)
        return Blend(weights, np.einsum("nm,nmk->mk", weights, forecasts))

    def learn(
        self, rows: Ints, absent: Ints, combination: Combination, outcomes: Floats, loss: Floats
    ) -> None:
        method, observed = combination.method, ~np.isnan(outcomes)
        slopes = (outcomes < combination.blend.forecast) - combination.levels[:, None]
        gradients = (combination.forecasts * slopes)[:, :, observed]

        steps = gradients.shape[2]
        starts = np.arange(0, steps, max(1, int(method.batch * steps)))
        rate = method.learning_rate / (method.scale or max(self.first_magnitude, 1e-30))
        moves = np.add.reduceat(gradients, starts, axis=2) * (rate / np.diff(starts, append=steps))
        for batch in range(len(starts)):
            self.weights[rows] -= moves[:, :, batch]
            self.weights = project(self.weights)
        self.absence_correction[rows[:, None], absent[absent != NEW]] -= moves.sum(axis=2)[:, None]
