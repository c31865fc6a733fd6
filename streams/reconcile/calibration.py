"""Quantiles from the errors that published forecasts really had, in units of their own scale.

That scale was itself an estimate at the time, so its uncertainty is in the histogram, along with
heavy tails and whatever else a normal distribution would miss.
"""

from functools import cached_property
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from streams.arrays import Floats
from streams.reconcile.structure import Move, Structure, carry

_FORGETTING = 0.998
_NORMAL_80 = NormalDist().inv_cdf(0.9)
_EDGES = np.concatenate(([0.0], np.geomspace(0.02, 50, 47)))
_BINS = len(_EDGES)  # the first holds nothing, so that a running sum is the share below each edge
# Student's t with 4 degrees of freedom, worth 3 windows, until the data outweighs it.
_SINES = 1.2 * _EDGES / np.hypot(1.2 * _EDGES, 2)
_PRIOR = 3 * np.diff(_SINES * (3 - _SINES**2) / 2, prepend=0.0)


class Calibration(Struct, dict=True):
    """One distribution of absolute errors per span, since sums are closer to normal."""

    histogram: Floats  # (spans, bins)
    below: Floats  # (spans, bins), the share of errors below each edge, as of the last refit
    deviations: Floats  # (spans,), the `std` of a normal distribution with the same 80% interval

    @classmethod
    def of(cls, histogram: Floats, overlap: float) -> "Calibration":
        below = (histogram * (len(histogram) / overlap) + _PRIOR).cumsum(axis=1)
        below /= below[:, -1:]
        widths = np.array([np.interp(0.8, row, _EDGES) for row in below])
        return cls(histogram, below, widths / _NORMAL_80)

    @classmethod
    def empty(cls, structure: Structure) -> "Calibration":
        return cls.of(np.zeros((len(structure.spans), _BINS)), 1.0)

    def add(self, structure: Structure, errors: Floats, counted: Floats) -> None:
        """`counted` sums to one over a window in which everything counts."""
        histogram = self.histogram.ravel()
        bins = _EDGES[:-1].searchsorted(np.abs(errors), "right") + structure.span_rows * _BINS
        histogram *= _FORGETTING
        histogram += np.bincount(bins, counted, len(histogram))

    def multiples(self, structure: Structure, levels: tuple[float, ...]) -> tuple[Floats, Floats]:
        """In scales: each series' `std`, and each level's offset from the mean (levels, series)."""
        if levels not in self._by_span:
            centred = np.array(levels) * 2.0 - 1.0
            widths = [np.interp(np.abs(centred), row, _EDGES) for row in self.below]
            self._by_span[levels] = np.vstack((self.deviations, np.copysign(widths, centred).T))
        multiples = self._by_span[levels].take(structure.span_rows, 1)
        return multiples[0], multiples[1:]

    @cached_property
    def _by_span(self) -> dict[tuple[float, ...], Floats]:
        """What `multiples` has worked out since the refit. It is not stored."""
        return {}

    def moved(self, move: Move, overlap: float) -> "Calibration":
        return self.of(carry(self.histogram.T, move.spans).T.copy(), overlap)
