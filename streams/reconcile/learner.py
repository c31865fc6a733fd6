"""Online reconciliation of one window: `reconcile` an issue now, `learn` from it once observed.

>>> structure = Structure([("total", "a"), ("total", "b")])
>>> learner = start(structure, RidgeMethod())
>>> result = reconcile(learner, structure, np.array([10.0, 4.0, 4.0]))
>>> result.mean.round(1)
array([8.7, 4.3, 4.3])
>>> learn(learner, structure, result.memo, np.array([9.0, 5.0, 4.0]))
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from streams.arrays import Bools, Floats, Ints
from streams.messages.ridge import RidgeMethod
from streams.reconcile.adaptive import Adaptive
from streams.reconcile.forecast import Memo, Outcome
from streams.reconcile.paper import Paper
from streams.reconcile.repair import fill_missing, is_sane, lift_to_zero, overrule
from streams.reconcile.ridge import accumulate, diagonal_of
from streams.reconcile.structure import Move, Structure, carry
from streams.reconcile.variances import TINY

__all__ = [
    "Learner",
    "Memo",
    "Reconciled",
    "learn",
    "reconcile",
    "restructure",
    "restructure_memo",
    "start",
]


class Learner(Struct):
    model: Adaptive | Paper
    learnt: int = 0  # windows so far
    # V up to a factor, (leaves, leaves). It is large, so it is kept only while it is asked for.
    error_products: Floats | None = None


class Reconciled(Struct):
    mean: Floats  # (series,)
    std: Floats  # (series,)
    quantiles: Floats  # (levels, series)
    covariance: Floats | None  # (series, series)
    shrinkage: float  # γ; 0 under a fixed prior
    forgetting: float  # λ
    incoherence: float  # of the base forecasts, relative to the upper ones: 0 to 1
    memo: Memo


def start(structure: Structure, method: RidgeMethod) -> Learner:
    """Raises InputError if the method's matrices do not fit the structure."""
    if method.name == "paper":
        return Learner(Paper.empty(structure, method))
    return Learner(Adaptive.empty(structure))


@np.errstate(over="ignore", invalid="ignore")  # what overflows is caught by `is_sane`, or clipped
def reconcile(
    learner: Learner,
    structure: Structure,
    base: Floats,
    levels: Sequence[float] | Floats = (),
    covariance: bool = False,
    signed: Bools | None = None,
    step: int = 0,
) -> Reconciled:
    """Makes base forecasts, NaN where missing, add up. The learner is not changed.

    The default method publishes nothing below zero except where `signed`; None allows it anywhere.
    `step` numbers the window's first step on the local clock, from any origin. It tells how stale
    the latest learnt window is, and how its steps line up with this one's.
    """
    model, missing, claimed = learner.model, None, None
    if math.isnan(base.dot(base)):
        missing = np.isnan(base)
        base = fill_missing(model, structure, base, missing, step)
    uppers, incoherence = base[: structure.uppers], structure.incoherence(base)
    excess = incoherence.dot(incoherence)
    relative = math.sqrt(excess / max(uppers.dot(uppers), excess, TINY))
    if (doubtful := model.doubtful_forecasts(base)) is not None:
        claimed, base = base.copy(), overrule(model, structure, base, doubtful)
        incoherence = structure.incoherence(base)
    correction = model.correct(structure, base, incoherence, step)
    if not (is_sane(correction.leaves) and is_sane(correction.candidates.ravel())):
        candidates = np.zeros_like(correction.candidates)
        correction = correction._replace(leaves=base[structure.uppers :], candidates=candidates)
    mean, stretch = structure.sum_up(correction.leaves), correction.stretch
    floor = None
    if signed is not None and isinstance(model, Adaptive):
        floor = np.where(signed, -np.inf, 0.0)
        mean = lift_to_zero(structure, mean, floor)
    if missing is not None:  # what rests on a guess is less certain
        stretch = stretch * (1 + 3 * structure.share(missing[structure.uppers :]))

    scale, matrix = np.sqrt(model.variances(structure, base, mean, stretch)), None
    if covariance:
        matrix = _covariance(learner, structure, scale)
        scale = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    deviation, quantiles = model.quantiles(structure, mean, scale, tuple(levels))
    if matrix is not None:  # one factor for all spans, or the covariance would not add up
        deviation = float(np.sum(deviation * structure.importance))
        matrix *= deviation**2
    std = scale * deviation
    if floor is not None:
        np.maximum(quantiles, floor, out=quantiles)

    memo = Memo(
        base.copy(),
        mean,
        scale,
        stretch,
        correction.candidates,
        learner.learnt,
        step,
        correction.age,
        covariance,
        missing,
        claimed,
    )
    return Reconciled(
        mean, std, quantiles, matrix, correction.shrinkage, correction.forgetting, relative, memo
    )


@np.errstate(over="ignore", invalid="ignore")
def learn(learner: Learner, structure: Structure, memo: Memo, observed: Floats) -> None:
    """Learns from the leaves of `observed`, (series,). A leaf node with a NaN anywhere in the
    window is not learnt from, and the others are."""
    uppers, sent = structure.uppers, memo.base if memo.claimed is None else memo.claimed
    outcome = _outcome(structure, memo, learner.model.screen(observed[uppers:], sent[uppers:]))
    if outcome is None:
        return
    errors = learner.model.learn(structure, memo, outcome, learner.learnt)[uppers:]
    learner.learnt += 1
    if not memo.covariance:
        learner.error_products = None
        return
    if learner.error_products is None:
        learner.error_products = np.zeros((len(errors), len(errors)))
    accumulate(learner.error_products, learner.model.error_forgetting(), errors, errors)


def restructure(learner: Learner, old: Structure, new: Structure) -> Learner:
    """Keeps what was learnt about the series that remain. New ones start from the prior."""
    move, products = Move(old, new), learner.error_products
    if products is not None:
        products = carry(products, move.leaves, move.leaves)
    return Learner(learner.model.moved(move), learner.learnt, products)


def restructure_memo(memo: Memo, old: Structure, new: Structure) -> Memo:
    """Restates an issue in a new structure, as if its base forecasts had been as far off."""
    move = Move(old, new)
    mean = new.sum_up(carry(memo.mean[old.uppers :], move.leaves))
    fresh = move.series < 0

    return Memo(
        mean + carry(memo.base - memo.mean, move.series),
        mean,
        np.where(fresh, math.sqrt(TINY), carry(memo.scale, move.series)),
        np.where(fresh, 1.0, carry(memo.stretch, move.series)),
        carry(memo.candidates, move.leaves),
        memo.learnt,
        memo.step,
        memo.age,
        memo.covariance,
        _new_or(memo.missing, move.series),
        None if memo.claimed is None else carry(memo.claimed, move.series),
        _new_or(memo.added, move.leaves),
    )


def _new_or(marked: Bools | None, positions: Ints) -> Bools:
    new = positions < 0
    return new if marked is None else new | (carry(marked.astype(float), positions) > 0)


def _outcome(structure: Structure, memo: Memo, leaves: Floats) -> Outcome | None:
    if memo.added is not None:
        leaves = np.where(memo.added, np.nan, leaves)
    if not math.isnan(leaves.dot(leaves)):
        return Outcome(structure.sum_up(leaves), None, 0.0)
    gaps = np.isnan(leaves).reshape(-1, structure.window).any(axis=1).repeat(structure.window)
    if gaps.all():
        return None
    uppers = structure.uppers
    return Outcome(
        structure.sum_up(np.where(gaps, memo.mean[uppers:], leaves)),
        structure.share(~gaps),
        structure.sum_up(np.where(gaps, (memo.scale**2 / memo.stretch)[uppers:], 0.0)),
    )


def _covariance(learner: Learner, structure: Structure, scale: Floats) -> Floats:
    """S V Sᵀ, with V from the leaves' own variances and the correlations of their errors."""
    leaves = scale[structure.uppers :]
    if learner.error_products is None:
        among_leaves = np.diag(leaves * leaves)
    else:
        spread = np.sqrt(learner.error_products.diagonal() + TINY)
        among_leaves = learner.error_products / spread / spread[:, None]
        among_leaves *= learner.model.trust_in_correlations()
        diagonal_of(among_leaves).fill(1.0)
        among_leaves *= leaves * leaves[:, None]
    return structure.sum_up(structure.sum_up(among_leaves).T)
