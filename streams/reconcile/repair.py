"""Stands in for missing or wild base forecasts, and keeps reconciled ones from going negative."""

import numpy as np

from streams.arrays import Bools, Floats
from streams.reconcile.adaptive import Adaptive
from streams.reconcile.paper import Paper
from streams.reconcile.ridge import ShrinkagePrior
from streams.reconcile.structure import Structure

_DISTRUST = 1e7  # how many times its usual variance a doubtful forecast has


def is_sane(values: Floats) -> bool:
    """False for NaN and past 1e110, which can come of inputs that differ by many powers of ten."""
    return bool(values.dot(values) < 1e220)


def fill_missing(
    model: Adaptive | Paper, structure: Structure, base: Floats, missing: Bools, step: int
) -> Floats:
    """Replaces missing forecasts by what the others imply, or else by their usual level."""
    uppers = structure.uppers
    leaves = np.where(missing[uppers:], model.usual_leaves(structure, step), base[uppers:])
    return overrule(model, structure, np.where(missing, structure.sum_up(leaves), base), missing)


def overrule(
    model: Adaptive | Paper, structure: Structure, base: Floats, doubtful: Bools
) -> Floats:
    """Moves doubtful forecasts to what the others imply, by weighted least squares.

    Where the others agree or imply nothing, they stay.
    """
    uppers = structure.uppers
    variances = model.base_variances(structure, base)
    variances[uppers:][doubtful[uppers:]] *= _DISTRUST
    below = structure.sum_up(variances[uppers:])
    variances[:uppers][doubtful[:uppers]] = below[:uppers][doubtful[:uppers]] * _DISTRUST
    change = ShrinkagePrior(structure, variances).alone(structure.incoherence(base))
    if not is_sane(change):
        return base
    moved = np.where(doubtful, structure.sum_up(base[uppers:] + change), base)
    # One pass leaves a ten-millionth of a wild value, which may still be wild.
    if np.abs(moved).max() < 1e-3 * np.abs(base).max():
        return overrule(model, structure, moved, doubtful)
    return moved


def lift_to_zero(structure: Structure, values: Floats, floor: Floats) -> Floats:
    """Raises leaves until no series is below its floor, which is zero or minus infinity."""
    if not np.count_nonzero(values < floor):
        return values
    uppers = structure.uppers
    leaves = np.maximum(values[uppers:], floor[uppers:])
    # A sum can still be negative if it holds signed leaves. Raising those lowers no other sum.
    low = np.flatnonzero(structure.summing @ leaves < floor[:uppers])
    low = low[np.argsort(structure.sizes[low], kind="stable")]
    for members in structure.members(low) if len(low) else ():
        above, below = members.dot(np.maximum(leaves, 0.0)), -members.dot(np.minimum(leaves, 0.0))
        if below > above:
            leaves[members * leaves < 0] *= above / below
    return np.maximum(structure.sum_up(leaves), floor)
