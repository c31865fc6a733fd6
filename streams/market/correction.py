"""A learnt correction to the weighted forecast: what all the sellers get wrong together.

One ridge quantile regression per level, fitted by stochastic Newton steps. Every regressor is a
difference of two values, so neither the unit nor its origin matters.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streams.arrays import Floats, Ints
from streams.market.screening import TINY, mean

REGRESSORS = 10
PRIOR = 100.0  # in observations; a round of k steps counts as √k, as its errors are correlated
FADING = 0.01
# In units of the expected error: the most that a regressor counts for, and that is corrected.
REGRESSOR_LIMIT, CORRECTION_LIMIT = 3.0, 1.6
_IDENTITY = np.eye(REGRESSORS)


class Context(Struct):
    """What a round's regressors are made of, beside its weighted forecast."""

    disagreement: Floats  # (m, k): the sellers' mean distance from the weighted forecast
    error: Floats  # (k,): the expected size of the error, about one standard deviation
    room: Floats  # (k,): the largest correction, either way
    usual_outcome: float | None
    last_outcome: float | None
    bias: float  # recent, in units of `error`
    change: Floats  # (m,): of the mean weighted forecast since the round before

    @property
    def unit(self) -> float:
        """The expected error of the round as a whole."""
        return float(mean(self.error))


class Correction(Struct):
    gram: Floats  # (m, p, p)
    moments: Floats  # (m, p)
    evidence: float = 0.0
    error_ratio: float = 1.0  # of the error to the sellers' spread
    bias: float = 0.0
    last_outcome: float | None = None
    last_forecast: Floats | None = None  # (m,)

    @classmethod
    def start(cls, levels: int) -> "Correction":
        return cls(np.zeros((levels, REGRESSORS, REGRESSORS)), np.zeros((levels, REGRESSORS)))

    def at_levels(self, columns: Ints) -> "Correction":
        gram, moments = self.gram[columns], self.moments[columns]
        return replace(self, gram=gram, moments=moments, last_forecast=None)

    def context(
        self, average: Floats, disagreement: Floats, usual_outcome: float | None, usual_error: float
    ) -> Context:
        """Take in a new round's weighted forecast (m, k)."""
        spread = mean(disagreement + np.abs(average - mean(average)))
        steadied = np.maximum(0.7 * spread + 0.3 * mean(spread), max(0.1 * usual_error, TINY))
        overall = mean(average, axis=1)
        change = overall - (overall if self.last_forecast is None else self.last_forecast)
        self.last_forecast = overall
        error = steadied * self.error_ratio
        # Where all sellers are certain and agree, as on solar power at night, they are left alone.
        room = np.minimum(CORRECTION_LIMIT * error, 10 * self.error_ratio * spread)
        return Context(
            disagreement, error, room, usual_outcome, self.last_outcome, self.bias, change
        )

    def predict(self, average: Floats, context: Context, levels: Floats) -> Floats:
        """What to add to the weighted forecast (m, k)."""
        information = _noise(tuple(levels.tolist()))[1]
        # The prior grows with a regressor's size, so that none is let in just for being large.
        sizes = self.gram.diagonal(axis1=1, axis2=2) / (self.evidence or 1)
        prior = PRIOR * (0.3 + sizes) / information
        system = self.gram + prior[:, :, None] * _IDENTITY
        slopes = np.linalg.solve(system, self.moments[:, :, None])
        shift = (slopes.swapaxes(1, 2) @ _regressors(average, context))[:, 0]
        correction: Floats = (shift * context.error).clip(-context.room, context.room)
        return correction

    def learn(
        self,
        average: Floats,
        context: Context,
        levels: Floats,
        forecast: Floats,
        outcomes: Floats,
        rate: float,
    ) -> None:
        """`forecast` is `average` as it was corrected; `rate` is that of the error's scale."""
        observed = ~np.isnan(outcomes)
        error = context.error
        # Where a Newton step on the pinball loss would have put the correction.
        slopes = levels[:, None] - (outcomes < forecast)
        targets = (forecast - average) / error + slopes / _noise(tuple(levels.tolist()))[0]
        regressors = _regressors(average, context)
        weights = context.room * observed
        weights *= np.count_nonzero(observed) ** 0.5 / (weights.sum() + TINY)
        weighted = regressors * weights
        self.gram = (1 - FADING) * self.gram + weighted @ regressors.swapaxes(1, 2)
        self.moments = (1 - FADING) * self.moments + (weighted @ targets[:, :, None])[:, :, 0]
        self.evidence = (1 - FADING) * self.evidence + float(weights.sum())

        misses = ((outcomes - mean(average)) / error)[observed]
        self.bias += 0.1 * (float(mean(misses.clip(-2.5, 2.5))) - self.bias)
        # A normal error's standard deviation is 1.25 times its mean size.
        excess = 1.25 * float(mean(np.minimum(np.abs(misses), 8))) - 1
        self.error_ratio = min(max(self.error_ratio * (1 + rate * excess), 0.01), 100.0)
        self.last_outcome = float(outcomes[observed][-1])


def _regressors(average: Floats, context: Context) -> Floats:
    """(m, p, k), in units of the expected error."""
    levels, steps = average.shape
    middle, error = mean(average), context.error
    regressors = np.zeros((levels, REGRESSORS, steps))
    tilt, carried = _shapes(steps)
    # An offset, the recent bias, and a drift over the steps.
    regressors[:, 0] = unit = context.unit
    regressors[:, 1] = context.bias * unit
    regressors[:, 2] = tilt * error
    # Intervals too narrow or too wide.
    regressors[:, 3] = context.disagreement
    regressors[:, 4] = average - middle
    # Movements over- or understated: within the round, since the last, and from the usual.
    regressors[:, 5] = average - average[:, :1]
    regressors[:, 6] = context.change[:, None]
    if context.usual_outcome is not None and context.last_outcome is not None:
        regressors[:, 7] = average - context.usual_outcome
        # The jump from the last known outcome to the first step, dying away at two speeds.
        regressors[:, 8:] = (context.last_outcome - middle[0]) * carried
    regressors /= error
    return regressors.clip(-REGRESSOR_LIMIT, REGRESSOR_LIMIT, out=regressors)


@lru_cache(maxsize=64)
def _shapes(steps: int) -> tuple[Floats, Floats]:
    ahead = np.arange(steps) / steps
    return 3 * (ahead - ahead.mean()), np.exp([-16 * ahead, -4 * ahead])


@lru_cache(maxsize=64)
def _noise(levels: tuple[float, ...]) -> tuple[Floats, Floats]:
    """For normal errors (m, 1): their density at each level, and what an outcome tells about that
    quantile relative to the median."""
    normal, chance = NormalDist(), np.array(levels)[:, None]
    density = np.array([[normal.pdf(normal.inv_cdf(level))] for level in levels])
    return density, np.pi / 2 * density**2 / (chance * (1 - chance))
