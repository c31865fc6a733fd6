"""What a market learns, round by round: how to combine its sellers and what to pay them.

Pure, and alike for both methods: they differ in the model that weighs sellers and in how
`payoff` values them. Shapes are in n sellers, m levels and k steps.

>>> learner = start([0.5], MarketMethod())
>>> combination = combine(learner, ["a", "b"], np.array([[[9.0, 19.0]], [[13.0, 23.0]]]))
>>> combination.quantiles
array([[11., 21.]])
>>> settle(learner, combination, np.array([10.0, 20.0]), seed=0).loss
array([[0.5],
       [1.5]])
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import count

import numpy as np
from msgspec import Struct

from streams import limits
from streams.arrays import Floats, Ints
from streams.market.adaptive import AdaptiveModel
from streams.market.combination import Combination
from streams.market.paper import PaperModel
from streams.market.payoff import PAPER_FADING, Past, Score, quantiles_of, resampled, score_round
from streams.market.roster import NEW, take_rows
from streams.messages.methods import MarketMethod

__all__ = [
    "Combination",
    "Learner",
    "Score",
    "combine",
    "forget",
    "redefine",
    "rescore",
    "settle",
    "start",
]

LONG_GONE = 1_000  # rounds
REMEMBERED_SELLERS = 2 * limits.SELLERS


class Learner(Struct):
    levels: Floats
    method: MarketMethod
    model: PaperModel | AdaptiveModel
    standing: Floats  # (n, 2, m), as in `Past`
    sample: Floats  # of recent outcomes
    last_seen: dict[str, int]  # the round, per seller, in the order of the arrays' rows
    rounds: int = 0
    lowest_outcome: float | None = None


def start(levels: Sequence[float], method: MarketMethod) -> Learner:
    model = PaperModel if method.name == "paper" else AdaptiveModel
    return Learner(
        levels=np.array(levels, float),
        method=method,
        model=model.start(len(levels)),
        standing=np.empty((0, 2, len(levels))),
        sample=np.empty(0),
        last_seen={},
    )


def combine(learner: Learner, sellers: Sequence[str], forecasts: Floats) -> Combination:
    """Combine the `forecasts` (n, m, k) of the sellers present, admitting any that are new."""
    learner.rounds += 1
    _admit(learner, sellers)
    learner.last_seen.update(dict.fromkeys(sellers, learner.rounds))
    absent = [seller for seller, seen in learner.last_seen.items() if seen < learner.rounds]
    if gone := _long_gone(learner, absent):
        forget(learner, gone)
        absent = [seller for seller in absent if seller not in gone]

    forecasts = np.ascontiguousarray(forecasts, float)
    rows = _rows(learner, sellers)
    blend = learner.model.blend(rows, _rows(learner, absent), forecasts, learner.levels)
    return Combination(
        method=learner.method,
        levels=learner.levels,
        sellers=list(sellers),
        absent=absent,
        forecasts=forecasts,
        blend=blend,
        quantiles=_publishable(learner, blend.forecast),
        standing=learner.standing[rows],
    )


def settle(learner: Learner, combination: Combination, outcomes: Floats, seed: int) -> Score:
    """Score a round and learn from it. NaN in `outcomes` (k,) marks a step never observed."""
    retired = _admit(learner, combination.sellers)
    rows = _rows(learner, combination.sellers)
    standing = learner.standing[rows].take(_nearest(learner.levels, combination.levels), axis=2)
    same_method = combination.method.name == learner.method.name
    if retired or not same_method:
        lost = np.isin(combination.sellers, retired) | (not same_method)
        standing[lost] = combination.standing[lost]
    reference = quantiles_of(learner.sample, combination.levels) if len(learner.sample) else None
    score, standing = score_round(Past(standing, reference), combination, outcomes, seed)

    if same_method:
        ours, theirs = np.nonzero(learner.levels[:, None] == combination.levels)
        if learner.method.name == "paper":  # under `adaptive`, a missed round costs only its pay
            learner.standing[:, :, ours] *= 1 - PAPER_FADING
        learner.standing[rows[:, None], :, ours] = standing[:, :, theirs].swapaxes(1, 2)
        if len(ours) == len(learner.levels) == len(combination.levels):
            absent = _rows(learner, combination.absent)
            learner.model.learn(rows, absent, combination, outcomes, score.loss)
    if learner.method.name == "adaptive":
        learner.sample = resampled(learner.sample, outcomes)
    lowest = float(np.fmin.reduce(outcomes))
    if learner.lowest_outcome is None or lowest < learner.lowest_outcome:
        learner.lowest_outcome = lowest
    forget(learner, retired)
    return score


def rescore(combination: Combination, score: Score, outcomes: Floats, seed: int) -> Score:
    """What `settle` would have paid for these outcomes. Nothing is learnt."""
    return score_round(score.past, combination, outcomes, seed)[0]


def forget(learner: Learner, sellers: Iterable[str]) -> None:
    if gone := learner.last_seen.keys() & sellers:
        _reseat(learner, [seller for seller in learner.last_seen if seller not in gone])


def redefine(learner: Learner, levels: Sequence[float], method: MarketMethod) -> Learner:
    """Carry a learner over to a new definition. A new level starts from the nearest old one."""
    fresh = start(levels, method)
    fresh.rounds, fresh.lowest_outcome = learner.rounds, learner.lowest_outcome
    # The two methods value sellers in different games, so nothing else carries between them.
    if method.name == learner.method.name:
        columns = _nearest(learner.levels, fresh.levels)
        fresh.last_seen, fresh.sample = dict(learner.last_seen), learner.sample
        fresh.standing = learner.standing.take(columns, axis=2)
        fresh.model = deepcopy(learner.model)
        fresh.model.take_levels(columns)
    return fresh


def _rows(learner: Learner, sellers: Sequence[str]) -> Ints:
    row_of = dict(zip(learner.last_seen, count())) if sellers else {}
    return np.array([row_of.get(seller, NEW) for seller in sellers], np.int64)


def _nearest(levels: Floats, wanted: Floats) -> Ints:
    columns: Ints = np.abs(wanted[:, None] - levels).argmin(axis=1)
    return columns


def _admit(learner: Learner, sellers: Sequence[str]) -> list[str]:
    """Make room for those of `sellers` that are unknown, and name them."""
    if new := [seller for seller in sellers if seller not in learner.last_seen]:
        _reseat(learner, [*learner.last_seen, *new])
    return new


def _reseat(learner: Learner, sellers: list[str]) -> None:
    rows = _rows(learner, sellers)
    learner.model.take_sellers(rows)
    learner.standing = take_rows(learner.standing, rows)
    learner.last_seen = {seller: learner.last_seen.get(seller, 0) for seller in sellers}


def _long_gone(learner: Learner, absent: list[str]) -> set[str]:
    cutoff = learner.rounds - LONG_GONE
    if (excess := len(learner.last_seen) - REMEMBERED_SELLERS) > 0:
        # All who were last seen in one round go together, so that names decide nothing.
        cutoff = max(cutoff, sorted(learner.last_seen.values())[excess - 1])
    return {seller for seller in absent if learner.last_seen[seller] <= cutoff}


def _publishable(learner: Learner, forecast: Floats) -> Floats:
    """Sort the levels, and keep at or above zero what has never been below it."""
    quantiles = np.sort(forecast, axis=0)
    lowest = learner.lowest_outcome
    if lowest is None:
        lowest = quantiles[np.abs(learner.levels - 0.5).argmin()].min()
    return quantiles if lowest < 0 else np.maximum(quantiles, 0.0)
