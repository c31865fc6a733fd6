"""Lets a replay settle a tie for an odd minor unit the way that it was settled when it was paid.

Sellers who submit the same forecast have the same claim, up to the last bits of a matrix product.
Those bits differ between processors, and whoever gets the unit has other arrears ever after.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from streams.arrays import Floats
from streams.market.entries import Paid
from streams.market.events import payment_id
from streams.market.money import exact_amounts
from streams.messages.market import MarketDefinition

Precedent = Callable[[str], Sequence[Decimal] | None]  # by id: `amount` and `shapley_amount`

_DUST = 1e-8  # of the budget: claims that are this close count as tied


def follow(
    precedent: Precedent,
    market: MarketDefinition,
    sellers: list[str],
    paid: Paid,
    before: Paid | None,
) -> None:
    """Changes `paid` to what was published, if that is as right a rounding as its own."""
    ids = (payment_id(market.name, paid.gate, seller, paid.revision) for seller in sellers)
    published = np.rint(
        np.array([precedent(id) or (0, 0) for id in ids], float).T * 10**market.decimals
    )
    amounts, parts = published + ([before.amounts, before.shapley_amounts] if before else 0)
    budget = int(paid.amounts.sum())
    dust = min(_DUST * budget, 0.1)
    exact = exact_amounts(budget, paid.score.shares)
    if amounts.sum() == budget and _is_rounding(amounts, exact, paid.arrears, dust):
        paid.amounts = amounts.astype(np.int64)
        exact = paid.score.by_shapley(paid.amounts)
        near = np.abs(parts - exact) <= 0.5 + dust
        paid.shapley_amounts = np.where(near, parts, np.rint(exact)).astype(np.int64)


def _is_rounding(amounts: Floats, exact: Floats, arrears: Floats, dust: float) -> bool:
    """Whether `allocate` could have given these amounts, had `exact` been off by `dust`."""
    surplus = amounts - exact
    if not (np.abs(surplus) < 1 + dust).all() or (amounts < 0).any() or amounts[exact == 0].any():
        return False
    owed = arrears - surplus
    weakest_met = owed[surplus > dust].min(initial=np.inf) + 1
    return bool(weakest_met + dust >= owed[surplus < -dust].max(initial=-np.inf))
