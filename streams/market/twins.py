"""Sellers who submit nearly the same forecasts share one seller's pay."""

import numpy as np

from streams.arrays import Floats

# Distances in units of the market's error: one seller below the first, two above the second.
TWINS, STRANGERS = 0.18, 0.3


def squared_distances(paths: Floats, error: float) -> Floats:
    """Between the sellers' `paths` (n, k) in one round, in units of `error`, and at most 1."""
    # Means over a few steps keep real differences of opinion, and shed noise put on as a disguise.
    steps = paths.shape[1]
    block = min(max(steps // 8, 1), 6)
    paths = np.add.reduceat(paths, np.arange(0, steps, block), axis=1) / block
    scaled = (paths / error).clip(-1e4, 1e4)
    products = scaled @ scaled.T / paths.shape[1]
    squares = products.diagonal()
    distances: Floats = (squares[:, None] + squares - 2 * products).clip(0.0, 1.0)
    return distances


def originality(distances: Floats) -> Floats:
    """Credit (n,) such that each seller and its twins hold 1 between them."""
    credit: Floats = 1 / _likeness(distances).sum(axis=1)
    if credit.min() == 1:
        return credit
    # Where all sellers are closer to each other than to the outcome, only the closest are twins.
    usual = credit @ distances @ credit / (credit.sum() ** 2 - credit @ credit)
    likeness = _likeness(distances / np.clip(1.3 * usual, 1e-3, 1))
    # Dividing once by the count of twins would let a seller with a half-twin gain by a full one.
    credit = np.ones(len(credit))
    for _ in range(8):
        credit /= likeness @ credit
    return credit


def _likeness(distances: Floats) -> Floats:
    return ((STRANGERS - distances) / (STRANGERS - TWINS)).clip(0.0, 1.0)
