"""Shapley values of a round: exact for a few sellers, estimated in linear time for many."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import comb, prod
from typing import NamedTuple

import numpy as np

from streams.arrays import Floats, Ints

EXACT_SELLERS = 12
# Numbers in one working array: it stays in the processor's cache, whatever the size of the round.
_BLOCK = 1 << 16
_PER_SEAT = 1 << 10  # likewise, for each seat of a circle


class Game(NamedTuple):
    """What each coalition of sellers would have lost, at every level.

    A coalition forecasts Σθx over its members or, if `averaged`, Σθx / Σθ. Its worth is
    `empty_loss` less the pinball loss of that forecast.
    """

    outcomes: Floats  # (k,), all observed
    forecasts: Floats  # (n, m, k)
    weights: Floats  # (n, m), positive if `averaged`
    levels: Floats  # (m,)
    empty_loss: Floats  # (m,)
    averaged: bool


def shapley_values(game: Game, seed: int) -> Floats:
    """Each seller's value (n, m). Per level they sum to the worth of all sellers together."""
    if len(game.weights) <= EXACT_SELLERS:
        values = exact(game)
    else:
        # With few steps a draw is noisier, and cheaper.
        values = estimate(game, seed, draws=min(256, max(32, 800 // len(game.outcomes))))
    return without_dust(values, np.maximum(game.empty_loss, np.abs(values).max(axis=0)))


def without_dust(values: Floats, scale: Floats) -> Floats:
    """Shares are normalised, so a rounding error would win a budget that nobody else claims."""
    values[np.abs(values) <= 1e-10 * scale] = 0
    return values


def exact(game: Game) -> Floats:
    """Evaluate all 2ⁿ − 1 coalitions, as matrix products."""
    members, coefficients = _coalitions(len(game.weights))
    terms = _terms(game).transpose(1, 0, 2)
    absolute = np.zeros((len(game.levels), len(members)))
    # One array serves all blocks: fresh memory of this size costs more than the products do.
    space = np.empty(_BLOCK)
    for levels, steps in _blocks(game, max(1, _BLOCK // len(members))):
        block = terms[levels, :, steps]
        shape = len(block), len(members), block.shape[2]
        errors = np.matmul(members, block, out=space[: prod(shape)].reshape(shape))
        if not game.averaged:
            errors += game.outcomes[steps]
        absolute[levels] += np.abs(errors, out=errors) @ np.ones(errors.shape[-1])
    losses = _losses(game, absolute.T, members @ terms.sum(axis=2).T, members @ game.weights)
    return coefficients @ (game.empty_loss - losses)


def estimate(game: Game, seed: int, draws: int) -> Floats:
    """An unbiased estimate from 2·draws·n coalitions, whatever the order of the sellers.

    A value is the mean, over coalition sizes, of what a seller adds to a coalition of that size.
    Size 0 is exact. Each draw takes one other size and seats the sellers in a random circle, where
    each joins the neighbours on its left and then those on its right. So all sellers are measured
    at the same sizes, which random permutations leave to chance.
    """
    sellers, levels = game.weights.shape
    random = np.random.default_rng(seed)
    terms = _terms(game)
    # Seats go by what a seller submitted, not by its name or row.
    marks = (terms * random.random(terms.shape[2])).sum(axis=2)
    order = np.lexsort((game.weights, marks), axis=0), np.arange(levels)
    terms, weights, marks = terms[order], game.weights[order], marks[order]

    sizes, importance = _draw_sizes(sellers, draws, game.averaged, random)
    circles = random.permuted(np.tile(np.arange(sellers), (draws, 1)), axis=1)
    totals = np.stack([terms.sum(axis=2), weights], axis=2)
    gains = np.zeros((sellers, levels))
    batch = max(1, _PER_SEAT // terms[0].size)
    for first in range(0, draws, batch):
        some = slice(first, first + batch)
        added = _gains(game, terms, totals, circles[some].T, sizes[some])
        gains += (added * importance[some, None]).sum(axis=1)
    values = (game.empty_loss - _loss_of(game, terms, weights) + gains) / sellers

    worth = game.empty_loss - _loss_of(game, terms.sum(axis=0), weights.sum(axis=0))
    values[weights == 0] = 0
    values += (worth - values.sum(axis=0)) * weights / weights.sum(axis=0)
    result = np.empty((sellers, levels))
    result[order] = _level_identical(values, marks, weights)
    return result


def _terms(game: Game) -> Floats:
    """What each seller adds to a coalition's error (n, m, k), before any division by Σθ."""
    errors = game.outcomes - game.forecasts if game.averaged else -game.forecasts
    return errors * game.weights[:, :, None]


def _losses(game: Game, absolute: Floats, signed: Floats, weight: Floats) -> Floats:
    """Pinball losses (..., m) from coalitions' sums of |error|, of terms and of θ."""
    if not game.averaged:
        signed = signed + game.outcomes.sum()
    losses = (absolute + (2 * game.levels - 1) * signed) / (2 * len(game.outcomes))
    return losses / weight if game.averaged else losses


def _loss_of(game: Game, terms: Floats, weight: Floats) -> Floats:
    errors = terms if game.averaged else terms + game.outcomes
    return _losses(game, np.abs(errors).sum(axis=-1), terms.sum(axis=-1), weight)


def _blocks(game: Game, size: int) -> Iterator[tuple[slice, slice]]:
    """Cut levels and steps into pieces of at most `size` values."""
    _, levels, steps = game.forecasts.shape
    width = min(steps, size)
    height = size // width
    for level in range(0, levels, height):
        for step in range(0, steps, width):
            yield slice(level, level + height), slice(step, step + width)


@cache
def _coalitions(sellers: int) -> tuple[Floats, Floats]:
    """Who is in each non-empty coalition (c, n), and what its worth counts for whom (n, c)."""
    members = (np.arange(1, 1 << sellers)[:, None] >> np.arange(sellers)) & 1
    chance = np.array([1 / (sellers * comb(sellers - 1, size)) for size in range(sellers)] + [0])
    sizes = members.sum(axis=1)
    return members.astype(np.float64), np.where(members.T, chance[sizes - 1], -chance[sizes])


def _draw_sizes(
    sellers: int, draws: int, averaged: bool, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """Sizes from 1 to n − 1, evenly spread, and how many sizes each draw stands for."""
    sizes = np.arange(1, sellers)
    # One more member moves an average of s by about 1/s, so small coalitions matter most.
    chance = 1 / sizes if averaged else np.ones(len(sizes))
    chance /= chance.sum()
    drawn = np.searchsorted(chance.cumsum()[:-1], (np.arange(draws) + random.random()) / draws)
    return sizes[drawn], 1 / (draws * chance[drawn])


def _gains(game: Game, terms: Floats, totals: Floats, circles: Ints, sizes: Ints) -> Floats:
    """What each seller saves its neighbours in `circles` (n, d), over both sides: (n, d, m)."""
    sellers, draws = circles.shape
    columns = np.arange(draws)
    # Running sums start from the last seat and go on round, so that every arc is one difference.
    tour = np.vstack([circles[-1:], circles, circles[: sizes.max()]])
    ends = np.array([sizes, sizes + 1])[:, None] + np.arange(sellers)[:, None]

    def arcs(values: Floats) -> Floats:
        """Sums over `sizes` neighbours and over one more, from each seat: (2, n, d, ...)."""
        running = values[tour]
        for earlier, later in pairwise(running):  # several times faster than `cumsum`
            later += earlier
        sums: Floats = running[ends, columns]
        sums -= running[:sellers]
        return sums

    absolute = np.zeros((*ends.shape, len(game.levels)))
    for levels, steps in _blocks(game, _PER_SEAT):
        errors = arcs(terms[:, levels, steps])
        if not game.averaged:
            errors += game.outcomes[steps]
        flat = np.abs(errors, out=errors).reshape(-1, errors.shape[-1])
        absolute[..., levels] += (flat @ np.ones(flat.shape[1])).reshape(errors.shape[:-1])
    sums = arcs(totals)
    without, joined = _losses(game, absolute, sums[..., 0], sums[..., 1])
    seats = np.argsort(circles, axis=0)
    left = (without - joined)[seats - sizes, columns]
    right = without[(seats + 1) % sellers, columns] - joined[seats, columns]
    gains: Floats = (left + right) / 2
    return gains


def _level_identical(values: Floats, marks: Floats, weights: Floats) -> Floats:
    """Give sellers that are alike, and so adjacent in every column, the mean of their values."""
    first = np.ones(values.shape, dtype=bool)
    first[1:] = (marks[1:] != marks[:-1]) | ~np.isclose(weights[1:], weights[:-1], 1e-9, 0)
    group = first.T.cumsum() - 1
    means = np.bincount(group, values.T.ravel()) / np.bincount(group)
    levelled: Floats = means[group].reshape(values.T.shape).T
    return levelled
