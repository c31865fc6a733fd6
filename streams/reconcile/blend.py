"""A small online regression that decides how much of each candidate correction to apply.

One coefficient per candidate is shared by all leaves, so a few windows are enough to learn it and
the blend stays coherent. Errors are far from independent, across series and between overlapping
windows, so the evidence is weighed by the scatter that the gradient really shows.
"""

import numpy as np
from msgspec import Struct

from streams.arrays import Floats
from streams.reconcile.ridge import diagonal_of

_FORGETTING = 0.9995
_EFFECT = 0.15  # a priori, a candidate moves a forecast by about this many standard errors
_CAUTION = 1.0  # independent windows of imagined noise, before any has been seen
_DOUBT = 2.0  # the squared t-statistic at which half of a coefficient is believed
_LIMIT = 1e3  # standard errors: the most that one value counts for
_WILD = 100.0  # a window's mean squared standardised error, past which it teaches nothing


class Beliefs(Struct, frozen=True):
    """What is expected of each candidate's coefficient before any data."""

    mean: Floats
    precision: Floats
    lowest: Floats


class Blend(Struct):
    weights: Floats  # the coefficients in use
    fitted: Floats  # the same, before those that could be chance were damped
    surprise: Floats  # each one's expected squared distance from its prior mean
    products: Floats  # of the candidates and, last, the error left to explain
    gradient: Floats  # summed over the windows that overlap the latest
    scatter: Floats  # the long-run variance of the gradient, summed
    count: float = 0.0

    @classmethod
    def empty(cls, beliefs: Beliefs) -> "Blend":
        size = len(beliefs.mean)
        surprise, gradient, scatter = np.zeros((3, size))
        products = np.zeros((size + 1, size + 1))
        return cls(beliefs.mean.copy(), beliefs.mean.copy(), surprise, products, gradient, scatter)

    def add(self, rows: Floats, overlap: float) -> None:
        """Learns from (candidates + 1, series) standardised rows, the error last.

        `overlap` is how many windows are open at once, and so share their surprises.
        """
        products = rows.dot(rows.T)
        if not max(products.diagonal().tolist()) <= _LIMIT**2:
            rows = rows.clip(-_LIMIT, _LIMIT)
            products = rows.dot(rows.T)
        if products[-1, -1] > _WILD:
            return
        shared = 1 - 1 / overlap
        self.gradient *= shared
        self.gradient += products[-1, :-1] - products[:-1, :-1].dot(self.fitted)
        self.scatter *= _FORGETTING
        self.scatter += self.gradient * self.gradient * (1 - shared * shared)
        self.products *= _FORGETTING
        self.products += products
        self.count = _FORGETTING * self.count + 1

    def refit(self, beliefs: Beliefs, overlap: float) -> None:
        if not self.count:
            return
        system = self.products[:-1, :-1].copy()
        target = self.products[-1, :-1] - system.dot(beliefs.mean)
        diagonal = diagonal_of(system)
        imagined = _CAUTION * overlap
        seen = self.count / (self.count + imagined)
        noise = self.scatter / (diagonal + 1e-12) * seen + overlap * (1 - seen)
        # A Student-t prior, one EM step a refit: a coefficient that proves large is set free.
        expected = 2 / (beliefs.precision + diagonal / (self.count * _EFFECT**2))
        diagonal += 3 * noise / (expected + self.surprise)
        inverse = np.linalg.inv(system)
        shift = inverse.dot(target)
        squared = shift * shift
        uncertainty = noise * inverse.diagonal()
        self.surprise = squared + uncertainty
        self.fitted = beliefs.mean + shift
        damped = shift * squared / (squared + _DOUBT * uncertainty)
        self.weights = np.maximum(beliefs.mean + damped, beliefs.lowest)
