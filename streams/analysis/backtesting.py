"""Runs a market over past forecasts and outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase

import msgspec
import polars as pl

from streams.analysis.history import History, arrange
from streams.analysis.replay import Delay, replay, reporting
from streams.analysis.results import Backtest, evaluate
from streams.analysis.timeline import messages
from streams.errors import InputError
from streams.files import Dialect, Dropped, Source, read_forecasts, read_outcomes
from streams.market.money import to_minor
from streams.market.rules import canonical_levels
from streams.messages.common import Rejected, listing
from streams.messages.market import CombinedForecast
from streams.messages.methods import MarketMethod, MethodName
from streams.times import Duration, time_zone
from streams.topics import MARKET


def backtest(
    forecasts: Source,
    observations: Source,
    *,
    method: MethodName = "adaptive",
    scale: float | None = None,
    budget: Decimal | float | str = 100,
    delay: str = "PT0S",
    levels: Sequence[float | str] | None = None,
    markets: Sequence[str] = (),
    timezone: str | None = None,
    dialect: Dialect | None = None,
    broker: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Backtest:
    """Combines and pays each round as a live market would have, with no look ahead.

    `forecasts` and `observations` are paths, or pandas or polars frames. The other arguments are
    the flags of `streams backtest`; `progress` is called with the rounds closed and their total.

    >>> forecasts = pl.DataFrame(
    ...     {"gate": "2025-01-01", "seller": ["a", "b"], "time": "2025-01-02", "q50": [9, 12]}
    ... )
    >>> result = backtest(forecasts, pl.DataFrame({"time": ["2025-01-02"], "value": [10]}))
    >>> result.rewards["amount"].sum()
    Decimal('100.00')
    """
    rule = _method(method, scale)
    try:
        pot = Decimal(str(budget))
        to_minor(pot, decimals=2)
        chosen = canonical_levels(levels) if levels else None
    except InvalidOperation:
        raise InputError(f"the budget is an amount such as 100 or 12.50, not {budget!r}") from None
    except Rejected as rejection:
        raise InputError(str(rejection)) from None
    dialect = dialect or Dialect()
    dialect = replace(dialect, timezone=timezone or dialect.timezone)
    history = read_history(forecasts, observations, dialect, delay, chosen, markets)
    events = replay(MARKET, messages(history, rule, pot), broker)
    if progress:
        rounds = sum(len(market.rounds) for market in history.markets)
        events = reporting(events, lambda e: isinstance(e, CombinedForecast), rounds, progress)
    return evaluate(history, events, method)


def read_history(
    forecasts: Source,
    observations: Source,
    dialect: Dialect,
    delay: str = "PT0S",
    levels: Sequence[float] | None = None,
    markets: Sequence[str] = (),
) -> History:
    wait = Delay(Duration.parse(delay), time_zone(dialect.timezone or "UTC"))
    offered, dropped = read_forecasts(forecasts, dialect)
    names = offered["market"].unique(maintain_order=True).to_list()
    observed, unobserved = read_outcomes(observations, dialect, markets=set(names))
    if markets:
        rows = offered.height
        offered = offered.filter(pl.col("market").is_in(_matching(names, markets)))
        if offered.height < rows:
            dropped.append(Dropped("forecasts", rows - offered.height, "of markets not chosen"))
    history = arrange(offered, observed, wait, levels)
    return replace(history, dropped=[*dropped, *unobserved, *history.dropped])


def _matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    chosen = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not found:
            raise InputError(f"--market {pattern!r} matches none of {listing(names)}")
        chosen += found
    return chosen


def _method(name: str, scale: float | None) -> MarketMethod:
    if scale is not None and name != "paper":
        raise InputError("--scale is for --method paper; no other takes one")
    try:
        return msgspec.convert({"name": name, "scale": scale and float(scale)}, MarketMethod)
    except msgspec.ValidationError:
        raise InputError("the method is adaptive or paper, and a scale is above zero") from None
