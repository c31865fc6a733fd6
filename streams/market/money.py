"""Money in whole minor units."""

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from streams import limits
from streams.arrays import Floats, Ints
from streams.messages.common import Reason, Rejected


def to_minor(budget: Decimal, decimals: int) -> int:
    """
    >>> to_minor(Decimal("12.3"), decimals=2)
    1230
    """
    most = to_currency(limits.BUDGET, decimals)
    if not budget.is_finite() or not 0 <= budget <= most:
        raise Rejected(Reason("invalid", f"`budget` must lie between 0 and {most}"))
    if budget != round(budget, decimals):
        raise Rejected(Reason("invalid", f"`budget` must have at most {decimals} decimals"))
    return int(budget.scaleb(decimals))


@lru_cache(maxsize=1 << 14)
def to_currency(minor: int, decimals: int) -> Decimal:
    return Decimal(minor).scaleb(-decimals)


def exact_amounts(budget: int, shares: Floats) -> Floats:
    exact: Floats = shares * (budget / shares.sum())
    return exact


def allocate(
    budget: int, shares: Floats, sellers: Sequence[str], arrears: Floats, seed: int
) -> tuple[Ints, Floats]:
    """Splits `budget` exactly, and returns the amounts and each seller's new arrears.

    Everyone gets their exact share rounded down or up. The units left over go to those whom
    rounding has cost most so far (their arrears), and ties are drawn by lot from the round's seed.

    >>> allocate(100, np.ones(3), "abc", np.array([0.0, 0.5, 0.0]), seed=0)[0].tolist()
    [33, 34, 33]
    """
    exact = exact_amounts(budget, shares)
    amounts = exact.astype(np.int64)
    remainders = exact - amounts
    claims = np.where(remainders > 0, remainders + arrears, -np.inf)
    lots = [blake2b(f"{seed} {seller}".encode(), digest_size=8).digest() for seller in sellers]
    amounts[np.lexsort((np.array(lots), -claims))[: budget - amounts.sum()]] += 1
    return amounts, arrears + exact - amounts
