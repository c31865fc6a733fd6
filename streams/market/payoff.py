"""Who has earned what part of a round's budget."""

from functools import cache

import numpy as np
from msgspec import Struct

from streams.arrays import Floats, Ints
from streams.market.combination import Combination, Workings
from streams.market.loss import pinball
from streams.market.shapley import Game, shapley_values, without_dust

PAPER_FADING = 0.001  # 1 − λ
ROUND_LIMIT = 10.0  # expected errors: the most that one round can count for
EVEN = 0.1  # the part of the weights in the adaptive game that is spread evenly
REFERENCE_REACH = 4.0  # expected errors: how far the reference may lie from the weighted forecast
FULL_PAY = 0.6  # of the usual skill; below it, pay falls steeply
SAMPLE, SAMPLE_PER_ROUND = 256, 16


class Past(Struct):
    """What earlier rounds have to say about a round's pay."""

    # (n, 2, m): running Shapley value (φ), and running skill over `reference`. `adaptive` keeps
    # both in units of each round's expected error; `paper` keeps φ alone, in the data's units.
    standing: Floats
    reference: Floats | None  # c (m,): quantiles of the recent outcomes, if there were any


class Score(Struct):
    """A round's result, per seller and level (n, m). Both parts together sum to 1."""

    shapley_part: Floats
    accuracy_part: Floats
    shapley: Floats  # in this round; like all below, in the data's units
    remembered: Floats  # accumulated, this round included
    loss: Floats
    combined_loss: Floats  # (m,)
    past: Past  # a correction is scored from it

    @property
    def shares(self) -> Floats:
        """Of the budget, (n,)."""
        shares: Floats = self.shapley_part.sum(axis=1) + self.accuracy_part.sum(axis=1)
        return shares

    def by_shapley(self, amounts: Ints) -> Floats:
        """How much of each seller's amount is for its Shapley value."""
        shares = self.shares
        parts: Floats = amounts * self.shapley_part.sum(axis=1) / np.where(shares > 0, shares, 1)
        return parts


def quantiles_of(outcomes: Floats, levels: Floats) -> Floats:
    quantiles: Floats = np.sort(outcomes)[(levels * len(outcomes)).astype(int)]
    return quantiles


def resampled(sample: Floats, outcomes: Floats) -> Floats:
    """The sample of recent outcomes that the reference is taken from, after one more round."""
    outcomes = outcomes[~np.isnan(outcomes)]
    latest = quantiles_of(outcomes, _spaced(min(len(outcomes), SAMPLE_PER_ROUND)))
    return np.concatenate((sample, latest))[-SAMPLE:]


@cache
def _spaced(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def score_round(
    past: Past, combination: Combination, outcomes: Floats, seed: int
) -> tuple[Score, Floats]:
    """The score, and the standing of the round's sellers after it."""
    loss = pinball(outcomes, combination.forecasts, combination.levels)
    total = loss.sum(axis=0)
    accuracy = (total - loss) / np.where(total > 0, total, 1)
    workings = combination.blend.workings

    if workings is None:
        shapley = _published_values(combination, outcomes, seed)
        standing = (1 - PAPER_FADING) * past.standing
        standing[:, 0] += PAPER_FADING * shapley
        remembered = standing[:, 0].copy()
        claims = np.maximum(remembered, 0), accuracy, np.ones((len(loss), 1))
    else:
        values = _adaptive_values(combination, workings, past.reference, outcomes, seed)
        # Rounds have like budgets, so they count alike, however large their values.
        unit = workings.context.unit
        standing = _adaptive_standing(past.standing, values / unit, outcomes)
        shapley, remembered = values[:, 0].copy(), standing[:, 0] * unit
        claims = _adaptive_claims(standing, accuracy, workings.originality[:, None])

    shapley_part, accuracy_part = _split(*claims, combination.method.shapley_share)
    combined_loss = pinball(outcomes, combination.quantiles, combination.levels)
    score = Score(shapley_part, accuracy_part, shapley, remembered, loss, combined_loss, past)
    return score, standing


def _published_values(combination: Combination, outcomes: Floats, seed: int) -> Floats:
    """Shapley values of v(S) = L(y, 0) − L(y, Σθx)."""
    observed, levels = ~np.isnan(outcomes), combination.levels
    outcomes, forecasts = outcomes[observed], combination.forecasts.compress(observed, axis=2)
    empty_loss = pinball(outcomes, np.zeros_like(forecasts[0]), levels)
    game = Game(outcomes, forecasts, combination.weights, levels, empty_loss, averaged=False)
    return shapley_values(game, seed)


def _adaptive_values(
    combination: Combination,
    workings: Workings,
    reference: Floats | None,
    outcomes: Floats,
    seed: int,
) -> Floats:
    """(n, 2, m): Shapley values of v(S) = L(y, c) − L(y, Σθx / Σθ), and skill, which is v({i})."""
    observed, levels = ~np.isnan(outcomes), combination.levels
    if reference is None:
        reference = quantiles_of(outcomes[observed], levels)
    # In a trend any forecast beats c by far, which would make good and bad sellers look alike.
    reach = REFERENCE_REACH * workings.context.error
    naive = reference[:, None].clip(workings.average - reach, workings.average + reach)
    # With the market's correction, so that nobody is paid for leaning against the crowd's bias.
    centre = workings.screen.centre + (workings.corrected - workings.average)
    clipped = centre + workings.screen.deviations(combination.forecasts)
    # This changes no difference of losses, and keeps an outcome of 1e30 from drowning them.
    everything = np.concatenate([combination.forecasts, clipped, naive[None]])
    outcomes = outcomes.clip(everything.min(axis=(0, 1)), everything.max(axis=(0, 1)))

    empty_loss = pinball(outcomes, naive, levels)
    loss = pinball(outcomes, combination.forecasts, levels)
    weights = (1 - EVEN) * combination.weights + EVEN / len(loss)
    game = Game(
        outcomes[observed], clipped.compress(observed, axis=2), weights, levels, empty_loss, True
    )
    # Clipping shields the others from a wild seller. What it would lose alone stays its own.
    clipped_loss = pinball(outcomes, clipped, levels)
    values = np.empty((len(loss), 2, len(levels)))
    values[:, 0] = shapley_values(game, seed) + (clipped_loss - loss) / len(loss)
    values[:, 1] = empty_loss - loss
    return without_dust(values, empty_loss + clipped_loss.max(axis=0))


def _adaptive_standing(standing: Floats, latest: Floats, outcomes: Floats) -> Floats:
    # A round of few steps says little, so more such rounds are remembered.
    rate = min(0.08, 0.03 * np.count_nonzero(~np.isnan(outcomes)) ** 0.5)
    # Nobody stands lower than a newcomer, so a new name has no debt to escape.
    updated: Floats = np.maximum(standing + rate * (np.minimum(latest, ROUND_LIMIT) - standing), 0)
    return updated


def _adaptive_claims(
    standing: Floats, accuracy: Floats, originality: Floats
) -> tuple[Floats, Floats, Floats]:
    """Claims (n, m) to the two parts, and (n, 1) to a level where nobody has either."""
    shapley, skill = standing[:, 0], standing[:, 1]
    overall = skill.sum(axis=1, keepdims=True)
    if not np.count_nonzero(overall):
        return 0 * shapley, accuracy * originality, originality
    # A mean weighted by skill itself, so that a crowd of unskilled entries cannot lower the bar.
    overall = overall / overall.max()
    usual = (originality * overall**2).sum() / (originality * overall).sum()
    credit = originality * np.minimum(overall / (FULL_PAY * usual), 1) ** 2
    return shapley * credit, accuracy * skill * credit, credit


def _split(
    shapley: Floats, accuracy: Floats, fallback: Floats, shapley_share: float
) -> tuple[Floats, Floats]:
    """Turn claims into parts of the budget. A part that nobody claims follows the other."""
    shapley = _or_else(_or_else(shapley, accuracy), fallback)
    accuracy = _or_else(accuracy, shapley)
    levels = shapley.shape[1]
    return (
        shapley / shapley.sum(axis=0) * (shapley_share / levels),
        accuracy / accuracy.sum(axis=0) * ((1 - shapley_share) / levels),
    )


def _or_else(claims: Floats, others: Floats) -> Floats:
    """`claims`, with `others` at each level where there are none."""
    if np.count_nonzero(claims) == claims.size:
        return claims
    return np.where(claims.any(axis=0), claims, others)
