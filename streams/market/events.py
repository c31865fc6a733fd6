"""Builds the events that a market publishes."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, Literal

import numpy as np

from streams.market.entries import Paid, Round
from streams.market.learner import Combination
from streams.market.loss import pinball
from streams.market.money import to_currency
from streams.market.screening import mean
from streams.messages.feed import FedForecast
from streams.messages.market import (
    Adjustment,
    CombinedForecast,
    Explanation,
    MarketDefinition,
    Payment,
    Reward,
    RoundOpened,
    RoundSettled,
)
from streams.times import to_datetime, to_datetimes, to_text


def payment_id(market: str, gate: int, seller: str, revision: int) -> str:
    named = f"{market}\t{to_text(gate)}\t{seller}\t{revision}"
    return blake2b(named.encode(), digest_size=16).hexdigest()


def opened(market: MarketDefinition, round: Round) -> RoundOpened:
    return RoundOpened(
        **_about(market, round),
        times=to_datetimes(round.times),
        budget=to_currency(round.budget, market.decimals),
        currency=market.currency,
    )


def combined(
    market: MarketDefinition, round: Round, combination: Combination | None
) -> CombinedForecast:
    return CombinedForecast(
        **_about(market, round),
        times=to_datetimes(round.times),
        values=combination.quantiles.tolist() if combination else [],
        sellers=list(combination.sellers) if combination else [],
        weights=combination.weights.tolist() if combination else [],
    )


def fed(forecast: CombinedForecast, hierarchy: str) -> FedForecast:
    steps = zip(*forecast.values, strict=True)
    return FedForecast(
        hierarchy=hierarchy,
        market=forecast.market,
        issued=forecast.gate,
        times=forecast.times,
        values=[float(np.interp(0.5, forecast.levels, quantiles)) for quantiles in steps],
    )


def payments(
    market: MarketDefinition,
    round: Round,
    combination: Combination,
    paid: Paid,
    before: Paid | None,
    now: int,
) -> Iterator[Payment]:
    """Rewards for all present or, after a correction, adjustments for those whose pay changed."""
    about, score = _about(market, round), paid.score
    amounts = paid.amounts - (before.amounts if before else 0)
    shapley_amounts = paid.shapley_amounts - (before.shapley_amounts if before else 0)
    figures = np.array(
        [
            combination.weights,
            score.shapley,
            score.remembered,
            score.loss,
            score.shapley_part,
            score.accuracy_part,
        ]
    )
    for seller, amount, shapley_amount, own in zip(
        combination.sellers,
        amounts.tolist(),
        shapley_amounts.tolist(),
        figures.swapaxes(0, 1).tolist(),
        strict=True,
    ):
        if before and not amount and not shapley_amount:
            continue
        weight, shapley, remembered, loss, shapley_share, accuracy_share = own
        yield (Adjustment if before else Reward)(
            **about,
            id=payment_id(market.name, round.gate, seller, paid.revision),
            seller=seller,
            revision=paid.revision,
            settled=to_datetime(now),
            currency=market.currency,
            amount=to_currency(amount, market.decimals),
            shapley_amount=to_currency(shapley_amount, market.decimals),
            accuracy_amount=to_currency(amount - shapley_amount, market.decimals),
            explanation=Explanation(
                weight=weight,
                shapley=shapley,
                remembered_shapley=remembered,
                loss=loss,
                shapley_share=shapley_share,
                accuracy_share=accuracy_share,
            ),
        )


def unpaid(
    market: MarketDefinition,
    round: Round,
    status: Literal["empty", "void", "cancelled"],
    sellers: list[str],
    now: int,
) -> RoundSettled:
    return RoundSettled(
        **_ending(market, round, now),
        status=status,
        revision=0,
        unspent=to_currency(round.budget, market.decimals),
        sellers=sellers,
    )


def settled(
    market: MarketDefinition, round: Round, combination: Combination, paid: Paid, now: int
) -> RoundSettled:
    outcomes, quantiles, levels = paid.outcomes, combination.quantiles, combination.levels
    # A tie, like solar power's zero at night, suits every level: it counts as that level.
    below = (outcomes < quantiles).sum(axis=1) + levels * (outcomes == quantiles).sum(axis=1)
    return RoundSettled(
        **_ending(market, round, now),
        status="paid",
        revision=paid.revision,
        unspent=to_currency(0, market.decimals),
        sellers=list(combination.sellers),
        loss=paid.score.combined_loss.tolist(),
        mean_loss=pinball(outcomes, mean(combination.forecasts), levels).tolist(),
        coverage=(below / round.outcomes.known).tolist(),
    )


def _about(market: MarketDefinition, round: Round) -> dict[str, Any]:
    return {
        "market": market.name,
        "gate": to_datetime(round.gate),
        "levels": round.terms.levels,
        "clock": "replay" if market.replay_from else "broker",
    }


def _ending(market: MarketDefinition, round: Round, now: int) -> dict[str, Any]:
    return _about(market, round) | {
        "settled": to_datetime(now),
        "currency": market.currency,
        "budget": to_currency(round.budget, market.decimals),
        "steps": len(round.times),
        "observed_steps": round.outcomes.known,
    }
