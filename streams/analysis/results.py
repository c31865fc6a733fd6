"""A backtest's tables: what the markets published, beside what simpler rules would have scored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from streams.analysis.history import History
from streams.files import Dropped
from streams.files.frames import INSTANT, instants
from streams.market.loss import pinball
from streams.market.screening import median
from streams.messages.common import Event
from streams.messages.market import CombinedForecast, Reward, RoundEvent, RoundSettled
from streams.times import to_millis, to_millis_array

_MONEY = pl.Decimal(18, 2)
_ROUND = ["market", "gate"]


@dataclass(frozen=True, repr=False)
class Backtest:
    """Polars frames. A loss is the mean pinball loss over levels and observed steps."""

    combined: pl.DataFrame  # market, gate, time, quantile, value
    rewards: pl.DataFrame  # market, gate, seller, amount, shapley_amount, accuracy_amount
    weights: pl.DataFrame  # market, gate, seller, quantile, weight
    rounds: pl.DataFrame  # each round's end, and the losses of the market, the mean and the median
    losses: pl.DataFrame  # market, gate, seller, loss: a row for each seller present
    outcomes: pl.DataFrame  # market, time, value
    skill: pl.DataFrame  # per market that paid a round: its losses, and its ratios to others'
    dropped: list[Dropped]
    method: str

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Those that `streams backtest` writes."""
        return {name: getattr(self, name) for name in ("combined", "rewards", "weights", "rounds")}


def evaluate(history: History, events: Iterable[Event], method: str) -> Backtest:
    """`events` are those of replaying the history, in any order."""
    published, payments, endings = [], [], []
    for event in events:
        if isinstance(event, Reward):
            amounts = map(str, (event.amount, event.shapley_amount, event.accuracy_amount))
            payments.append((event.market, to_millis(event.gate), event.seller, *amounts))
        elif isinstance(event, CombinedForecast) and event.sellers:
            published.append(event)
        elif isinstance(event, RoundSettled):
            endings.append(event)
    for events_by_round in (published, endings):
        events_by_round.sort(key=lambda event: (event.market, event.gate))
    losses, medians = _baselines(history)
    rounds = _rounds(endings).join(medians, _ROUND, "left", maintain_order="left")
    return Backtest(
        combined=_combined(published),
        rewards=_rewards(payments),
        weights=_weights(published),
        rounds=rounds,
        losses=losses,
        outcomes=history.outcomes,
        skill=_skill(rounds, losses),
        dropped=history.dropped,
        method=method,
    )


def typical(ratio: pl.Expr) -> pl.Expr:
    """The geometric mean, in which markets of any size count alike."""
    return ratio.log().mean().exp()


def _keys(events: Sequence[RoundEvent], rows: Sequence[int] | int = 1) -> pl.DataFrame:
    """Each event's market and gate, repeated for each of its rows."""
    markets = pl.Series([event.market for event in events], dtype=pl.String)
    gates = instants(to_millis_array(event.gate for event in events))
    return pl.DataFrame({"market": markets, "gate": gates})[np.repeat(np.arange(len(events)), rows)]


def _joined(arrays: Iterable[Any]) -> Any:
    return np.concatenate([np.empty(0), *arrays], axis=None)


def _combined(events: list[CombinedForecast]) -> pl.DataFrame:
    times = _joined(to_millis_array(e.times).repeat(len(e.levels)) for e in events)
    return _keys(events, [len(e.times) * len(e.levels) for e in events]).with_columns(
        time=instants(times.astype(np.int64)),
        quantile=_joined(e.levels * len(e.times) for e in events),
        value=_joined(np.transpose(e.values) for e in events),
    )


def _weights(events: list[CombinedForecast]) -> pl.DataFrame:
    sellers = [seller for e in events for seller in e.sellers for _ in e.levels]
    return _keys(events, [len(e.sellers) * len(e.levels) for e in events]).with_columns(
        seller=pl.Series(sellers, dtype=pl.String),
        quantile=_joined(e.levels * len(e.sellers) for e in events),
        weight=_joined(e.weights for e in events),
    )


def _rewards(payments: list[tuple[Any, ...]]) -> pl.DataFrame:
    amounts = dict.fromkeys(("amount", "shapley_amount", "accuracy_amount"), pl.String)
    schema = {"market": pl.String, "gate": pl.Int64, "seller": pl.String, **amounts}
    frame = pl.DataFrame(payments, schema, orient="row").sort(*_ROUND, "seller")
    return frame.with_columns(
        pl.col(*amounts).cast(_MONEY), gate=instants(frame["gate"].to_numpy())
    )


def _rounds(endings: list[RoundSettled]) -> pl.DataFrame:
    def mean(losses: Sequence[float]) -> float | None:
        return sum(losses) / len(losses) if losses else None

    def money(amounts: Iterator[Decimal]) -> pl.Series:
        return pl.Series(map(str, amounts), dtype=pl.String).cast(_MONEY)

    return _keys(endings).with_columns(
        status=pl.Series([e.status for e in endings]),
        sellers=pl.Series([len(e.sellers) for e in endings]),
        steps=pl.Series([e.steps for e in endings]),
        observed_steps=pl.Series([e.observed_steps for e in endings]),
        budget=money(e.budget for e in endings),
        unspent=money(e.unspent for e in endings),
        loss=pl.Series([mean(e.loss) for e in endings], dtype=pl.Float64),
        mean_loss=pl.Series([mean(e.mean_loss) for e in endings], dtype=pl.Float64),
    )


def _baselines(history: History) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The loss of each seller in each round, and that of the sellers' median."""
    markets, gates, sellers, losses = [], [], [], []
    for market in history.markets:
        levels = np.array(market.levels)
        for round in (round for round in market.rounds if round.sellers):
            rows = len(round.sellers) + 1
            markets += [market.name] * rows
            gates += [round.gate] * rows
            sellers += [*round.sellers, None]
            if np.isnan(round.outcomes).all():
                losses.append(np.full(rows, np.nan))
                continue
            # Sorted as the market takes crossed quantiles, and in one memory order, for equal bits.
            forecasts = np.ascontiguousarray(round.forecasts)
            if np.count_nonzero(forecasts[:, 1:] < forecasts[:, :-1]):
                forecasts = np.sort(forecasts, axis=1)
            forecasts = np.concatenate([forecasts, median(forecasts)[None]])
            losses.append(pinball(round.outcomes, forecasts, levels).mean(axis=1))
    frame = pl.DataFrame(
        {
            "market": markets,
            "gate": instants(np.array(gates, np.int64)),
            "seller": sellers,
            "loss": pl.Series(_joined(losses), nan_to_null=True),
        },
        schema={"market": pl.String, "gate": INSTANT, "seller": pl.String, "loss": pl.Float64},
    )
    medians = frame.filter(pl.col("seller").is_null()).select(*_ROUND, median_loss="loss")
    return frame.drop_nulls("seller"), medians


def _skill(rounds: pl.DataFrame, losses: pl.DataFrame) -> pl.DataFrame:
    """A seller is compared over the rounds that it entered, if it entered half as many as any."""

    def pooled(loss: str) -> pl.Expr:
        return (pl.col(loss) * pl.col("observed_steps")).sum() / pl.col("observed_steps").sum()

    paid = rounds.filter(status="paid")
    best = (
        losses.rename({"loss": "own"})
        .join(paid, _ROUND, maintain_order="left")
        .group_by("market", "seller")
        .agg(pl.len(), best_seller_ratio=(pooled("loss") / pooled("own")).fill_nan(1))
        .filter(2 * pl.col("len") >= pl.col("len").max().over("market"))
        .sort("best_seller_ratio", "seller", descending=[True, False])
        .unique("market", keep="first")
        .select("market", pl.col("seller").alias("best_seller"), "best_seller_ratio")
    )
    overall = paid.group_by("market").agg(
        pl.len().alias("rounds"), *map(pooled, ("loss", "mean_loss", "median_loss"))
    )
    ratios = {
        f"{rule}_ratio": (pl.col("loss") / pl.col(f"{rule}_loss")).fill_nan(1)
        for rule in ("mean", "median")
    }
    return overall.with_columns(**ratios).join(best, "market").sort("market")
