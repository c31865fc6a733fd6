"""The method as published: one memory and one prior, both fixed."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from streams.arrays import Floats
from streams.errors import InputError
from streams.messages.ridge import RidgeMethod
from streams.reconcile.forecast import Correction, Memo, Outcome
from streams.reconcile.ridge import Moments, ShrinkagePrior, accumulate, diagonal_of, solve
from streams.reconcile.structure import Move, Structure, carry
from streams.reconcile.variances import Running, variances


class Paper(Struct, tag=True):
    forgetting: float  # λ
    shrinkage: float | None  # γ, or None for the fixed prior
    penalty: Floats  # Q: (uppers, uppers), or (1,) for a multiple of I
    pull: Floats | None  # Qθ₀, (uppers, leaves)
    moments: Moments
    squared_gram: Floats  # H, (uppers, uppers)
    base_squares: Running  # Δ
    squares: Running  # the diagonal of S V Sᵀ

    @classmethod
    def empty(cls, structure: Structure, method: RidgeMethod) -> "Paper":
        uppers, series = structure.uppers, len(structure.series)
        return cls(
            method.forgetting,
            method.shrinkage if method.prior == "shrinkage" else None,
            *_fixed_prior(structure, method),
            Moments.empty(structure),
            np.zeros((uppers, uppers)),
            Running.empty(series),
            Running.empty(series),
        )

    def base_variances(self, structure: Structure, base: Floats) -> Floats:
        return variances(self.base_squares, structure, base, 1)

    def usual_leaves(self, structure: Structure, step: int) -> float:
        return 0.0

    def doubtful_forecasts(self, base: Floats) -> None:
        return None

    def screen(self, observed: Floats, base: Floats) -> Floats:
        return observed

    def error_forgetting(self) -> float:
        return self.forgetting

    def trust_in_correlations(self) -> float:
        return 1.0

    def correct(
        self, structure: Structure, base: Floats, incoherence: Floats, step: int
    ) -> Correction:
        if self.shrinkage is None:
            correction, solved = self._fit_fixed(incoherence)
        else:
            strength = self.shrinkage / (1 - self.shrinkage) * max(self.moments.count, 1)
            prior = ShrinkagePrior(structure, self.base_variances(structure, base))
            correction, solved = prior.fit(self.moments, strength, incoherence)
        leverage = min(max(0.0, solved.dot(self.squared_gram).dot(solved)), 1e60)  # xᵀΨx
        stretch = np.empty_like(base)
        stretch.fill(1 + leverage)
        leaves = base[structure.uppers :] + correction
        none = np.empty((0, len(leaves)))
        return Correction(leaves, stretch, none, self.shrinkage or 0.0, self.forgetting)

    def _fit_fixed(self, incoherence: Floats) -> tuple[Floats, Floats]:
        if self.penalty.ndim == 2:
            system = self.moments.gram + self.penalty
        else:
            system = self.moments.gram.copy()
            diagonal = diagonal_of(system)
            diagonal += self.penalty
        solved = solve(system, incoherence)
        correction = solved.dot(self.moments.cross)
        return correction if self.pull is None else correction + solved.dot(self.pull), solved

    def variances(
        self, structure: Structure, base: Floats, mean: Floats, stretch: Floats
    ) -> Floats:
        return variances(self.squares, structure, base, 1) * stretch

    def quantiles(
        self, structure: Structure, mean: Floats, scale: Floats, levels: tuple[float, ...]
    ) -> tuple[float, Floats]:
        return 1.0, _normal(levels) * scale + mean

    def learn(self, structure: Structure, memo: Memo, outcome: Outcome, learnt: int) -> Floats:
        forgetting = self.forgetting
        incoherence = structure.incoherence(memo.base)
        base_errors, errors = outcome.values - memo.base, outcome.values - memo.mean
        self.moments.add(forgetting, incoherence, base_errors[structure.uppers :])
        accumulate(self.squared_gram, forgetting**2, incoherence, incoherence)
        self.squares.add(forgetting, outcome.squares(errors), outcome.known)
        if self.shrinkage is not None:
            self.base_squares.add(forgetting, outcome.squares(base_errors), outcome.given(memo))
        return errors

    def moved(self, move: Move) -> "Paper":
        return Paper(
            self.forgetting,
            self.shrinkage,
            self.penalty,
            self.pull,
            self.moments.moved(move),
            carry(self.squared_gram, move.uppers, move.uppers),
            self.base_squares.moved(move.series),
            self.squares.moved(move.series),
        )


@lru_cache(maxsize=64)
def _normal(levels: tuple[float, ...]) -> Floats:
    """The standard normal distribution's quantiles, (levels, 1)."""
    return np.array([NormalDist().inv_cdf(level) for level in levels])[:, None]


def _fixed_prior(structure: Structure, method: RidgeMethod) -> tuple[Floats, Floats | None]:
    """Q and Qθ₀."""
    uppers, leaves = structure.summing.shape
    if isinstance(method.penalty, tuple):
        penalty = _matrix("penalty", method.penalty, uppers, uppers)
        if not np.allclose(penalty, penalty.T, atol=0) or (np.linalg.eigvalsh(penalty) <= 0).any():
            raise InputError("penalty must be symmetric and positive definite")
    else:
        penalty = np.array([float(method.penalty)])
    if method.prior_weights is None:
        return penalty, None
    weights = _matrix("prior_weights", method.prior_weights, uppers, leaves)
    return penalty, penalty @ weights if penalty.ndim == 2 else penalty * weights


def _matrix(name: str, rows: tuple[tuple[float, ...], ...], height: int, width: int) -> Floats:
    if len(rows) != height or any(len(row) != width for row in rows):
        raise InputError(f"{name} must have {height} rows, one per upper series, of {width} values")
    return np.array(rows, dtype=float).reshape(height, width)
