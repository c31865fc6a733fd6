"""Recursive ridge regression of the leaves' errors on the incoherence of the base forecasts.

Rønlev-Knudsen, Madsen and Møller, arXiv 2606.23326. With statistics K and L and a prior (Q, θ₀),
the weights are θ = (K + Q)⁻¹(L + Qθ₀). They are never formed: one solve, z = (K + Q)⁻¹x, gives the
correction (L + Qθ₀)ᵀz.
"""

import numpy as np
from msgspec import Struct
from scipy.linalg import blas, lapack

from streams.arrays import Floats
from streams.reconcile.structure import Move, Structure, carry

# A parent and its only child give equal rows. This much on the diagonal keeps them apart.
_JITTER = 1 + 1e-11


class Moments(Struct):
    """The statistics of one memory."""

    gram: Floats  # K, (uppers, uppers)
    cross: Floats  # L, (uppers, leaves)
    count: float = 0.0  # the effective sample size

    @classmethod
    def empty(cls, structure: Structure) -> "Moments":
        uppers, leaves = structure.summing.shape
        return cls(np.zeros((uppers, uppers)), np.zeros((uppers, leaves)))

    def add(self, forgetting: float, incoherence: Floats, errors: Floats) -> None:
        accumulate(self.gram, forgetting, incoherence, incoherence)
        accumulate(self.cross, forgetting, incoherence, errors)
        self.count = forgetting * self.count + 1

    def moved(self, move: Move) -> "Moments":
        gram = carry(self.gram, move.uppers, move.uppers)
        return Moments(gram, carry(self.cross, move.uppers, move.leaves), self.count)


class ShrinkagePrior:
    """The prior under which the regression is MinT with shrinkage, for error variances Δ.

    At a strength of c samples, Q = cB and Qθ₀ = c S_top Δ_leaf, with
    B = Δ_top + S_top Δ_leaf S_topᵀ. After N samples that is a shrinkage of γ = c / (c + N).
    """

    def __init__(self, structure: Structure, variances: Floats) -> None:
        uppers = structure.uppers
        self._spreading, self._leaves = structure.spreading, variances[uppers:]
        self._penalty = structure.shared(self._leaves)
        diagonal = diagonal_of(self._penalty)
        diagonal += variances[:uppers]
        diagonal *= _JITTER

    def alone(self, incoherence: Floats) -> Floats:
        """The leaves' correction at γ = 1, which is weighted least squares; a row per column."""
        return self._spread(solve(self._penalty.copy(), incoherence))

    def fit(self, moments: Moments, strength: float, incoherence: Floats) -> tuple[Floats, Floats]:
        """The leaves' correction, and z."""
        system = self._penalty * strength
        system += moments.gram
        solved = solve(system, incoherence)
        return solved.dot(moments.cross) + self._spread(solved * strength), solved

    def _spread(self, solved: Floats) -> Floats:
        spread: Floats = self._spreading.dot(solved).T * self._leaves
        return spread


def accumulate(total: Floats, forgetting: float, left: Floats, right: Floats) -> None:
    """total ← λ total + left rightᵀ, in place and in one pass. `total` is C-contiguous."""
    if total.size:
        blas.dgemm(1.0, right[:, None], left[None], forgetting, total.T, 0, 0, 1)


def diagonal_of(square: Floats) -> Floats:
    """A writable view of the diagonal of a C-contiguous matrix."""
    return square.ravel()[:: len(square) + 1]


def solve(system: Floats, right: Floats) -> Floats:
    """Solves a symmetric, positive semidefinite system, which it overwrites."""
    if not len(right):
        return right
    diagonal = system.diagonal().copy()
    solved: Floats
    _, solved, failed = lapack.dposv(system.T, right, 1, 1)
    if not failed:
        return solved
    # Rounding has swamped the penalty. The factorisation left the lower triangle as it was.
    below = np.tril(system, -1)
    scale = np.sqrt(diagonal)
    unit = (below + below.T + np.diag(diagonal)) / scale / scale[:, None]
    inverse: Floats = np.linalg.pinv(unit, 1e-12, hermitian=True) / scale / scale[:, None]
    return inverse @ right
