"""The metrics of markets: rounds, money, sellers, skill and calibration."""

from statistics import fmean
from typing import TYPE_CHECKING, cast, get_args, get_type_hints

from streams.messages.common import Event
from streams.messages.market import (
    Adjustment,
    CombinedForecast,
    MarketDefinition,
    Reward,
    RoundOpened,
    RoundSettled,
)
from streams.runtime.metrics.series import (
    OTHERS,
    Counters,
    Machines,
    Names,
    Registry,
    Rivals,
    replace_all,
)
from streams.times import SECOND

if TYPE_CHECKING:
    from streams.market.machine import Market

MARKETS = 100
SELLERS = 20  # in each market
CURRENCIES = 5

_LEVELS = ("lowest", "middle", "highest")  # of a market's quantile levels, however many it has
_STATUSES = get_args(get_type_hints(RoundSettled)["status"])


class MarketMetrics:
    def __init__(self, registry: Registry) -> None:
        self._markets = Names(MARKETS)
        self._currencies = Names(CURRENCIES)
        self._sellers: dict[str, Names] = {}

        def counter(name: str, text: str, *labels: str) -> Counters:
            return registry.counter(f"market_{name}_total", text, "market", *labels)

        self._gates = counter("gates", "Gates closed.")
        self._rounds = counter("rounds", "Rounds ended.", "status")
        self._present = counter("attendance", "Gates at which the seller was present.", "seller")
        self._weight = counter("weight", "The seller's mean weight, summed over gates.", "seller")
        self._rewards = counter("rewards", "Money paid, before adjustments.", "seller", "currency")
        self._adjustments = counter("adjustments", "Rewards changed after a correction.")
        self._loss = Rivals(
            counter("loss", "Mean pinball loss, summed over paid rounds.", "forecast"),
            ("combined", "mean"),
        )
        self._coverage = counter(
            "coverage", "Share of outcomes below the quantile, summed over paid rounds.", "level"
        )
        self._nominal = counter("nominal_coverage", "The level, summed likewise.", "level")
        # The alert reads a time: a count can rise between a worker's start and its first scrape.
        self._last_empty = registry.gauge(
            "market_last_empty_round_timestamp_seconds", "When a gate last had no seller.", "market"
        )
        self._status = [
            registry.partition_gauge(f"market_{name}", text, "market", merge=merge)
            for name, text, merge in (
                ("open_rounds", "Rounds that take forecasts.", sum),
                ("waiting_rounds", "Rounds past their last step that lack outcomes.", sum),
                ("outcome_wait_seconds", "The longest such wait.", max),
            )
        ]

    def count(self, partition: int, event: Event) -> None:
        match event:
            case Reward():
                market = self._market(event.market)
                seller = self._sellers[market].label(event.seller)
                currency = self._currencies.label(event.currency)
                self._rewards(market, seller, currency).inc(float(event.amount))
            case CombinedForecast():
                self._count_gate(self._market(event.market), event)
            case RoundSettled(revision=0):
                self._count_round(self._market(event.market), event)
            case RoundOpened():
                self._market(event.market)
            case Adjustment():
                self._adjustments(self._market(event.market)).inc()

    def survey(self, partition: int, machines: Machines, now: int) -> None:
        rows = []
        for name, machine in machines.items():
            market = self._market(name)
            self._start_sellers(market, machine.definition)
            # A replayed market has its own clock, so `now` says nothing about what is overdue.
            if machine.definition.replay_from is None:
                open_rounds, waiting, wait = cast("Market", machine).status(now)
                rows.append((market, (open_rounds, waiting, wait / SECOND)))
        replace_all(self._status, partition, rows)

    def _market(self, name: str) -> str:
        """The market's label, with its counters started."""
        label = self._markets.label(name)
        if label not in self._sellers:
            self._start(label)
        return label

    def _start(self, market: str) -> None:
        """Starts the market's counters at zero, so that Prometheus sees their first increase."""
        self._sellers[market] = Names(0 if market == OTHERS else SELLERS)
        self._gates(market)
        self._adjustments(market)
        for status in _STATUSES:
            self._rounds(market, status)
        self._loss.add((market,), (0, 0))
        for level in _LEVELS:
            self._coverage(market, level)
            self._nominal(market, level)

    def _start_sellers(self, market: str, definition: MarketDefinition) -> None:
        if market == OTHERS:
            return
        currency = self._currencies.label(definition.currency)
        for name in [each.name for each in definition.sellers if each.status == "active"][:SELLERS]:
            seller = self._sellers[market].label(name)
            self._present(market, seller)
            self._weight(market, seller)
            self._rewards(market, seller, currency)

    def _count_gate(self, market: str, combined: CombinedForecast) -> None:
        self._gates(market).inc()
        if not combined.sellers:
            self._last_empty.labels(market).set_to_current_time()
            return
        for name, weights in zip(combined.sellers, combined.weights, strict=True):
            seller = self._sellers[market].label(name)
            self._present(market, seller).inc()
            self._weight(market, seller).inc(max(sum(weights) / len(weights), 0))

    def _count_round(self, market: str, settled: RoundSettled) -> None:
        self._rounds(market, settled.status).inc()
        if settled.status != "paid":
            return
        self._loss.add((market,), (fmean(settled.loss), fmean(settled.mean_loss)))
        for level, row in zip(_LEVELS, (0, len(settled.levels) // 2, -1), strict=True):
            self._coverage(market, level).inc(settled.coverage[row])
            self._nominal(market, level).inc(settled.levels[row])
