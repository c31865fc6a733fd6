"""The pinball loss, by which every forecast in a market is judged."""

from math import isnan

import numpy as np

from streams.arrays import Floats


def pinball(outcomes: Floats, forecasts: Floats, levels: Floats) -> Floats:
    """Mean loss of `forecasts` (..., m, k) over the steps whose outcome is not NaN: (..., m).

    >>> forecasts = np.array([[8.0, 0.0], [14.0, 0.0]])
    >>> pinball(np.array([10.0, np.nan]), forecasts, np.array([0.25, 0.5]))
    array([0.5, 2. ])
    """
    if isnan(outcomes.dot(outcomes)):
        observed = ~np.isnan(outcomes)
        outcomes, forecasts = outcomes[observed], forecasts[..., observed]
    errors = outcomes - forecasts
    loss: Floats = np.vecdot(errors, levels[:, None] - (errors < 0)) / len(outcomes)
    return loss
