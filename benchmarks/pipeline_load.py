"""What the pipeline benchmarks share: signed day-ahead markets, and a meter for a process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from hashlib import sha256
from operator import add
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka import TopicPartition
from nacl.signing import SigningKey

from streams.connection import Connection
from streams.messages.common import Message
from streams.messages.market import (
    Forecast,
    MarketDefinition,
    MarketTick,
    Outcome,
    Schedule,
    Seller,
)
from streams.messages.methods import MarketMethod
from streams.runtime.broker import local_broker
from streams.runtime.log import Log
from streams.runtime.process import worker_process
from streams.signing import public_key
from streams.topics import MARKET

LEVELS = [0.1, 0.5, 0.9]
STEPS = 96
CAPACITY = 2200
PARTITIONS = 4
START = datetime(2025, 1, 1, tzinfo=UTC)
_DEADLINE = 600


def broker():
    """The one in STREAMS_TEST_BROKER, or one started for the run."""
    address = os.environ.get("STREAMS_TEST_BROKER")
    return nullcontext(address) if address else local_broker()


@cache
def key_of(holder: str) -> SigningKey:
    return SigningKey(sha256(holder.encode()).digest())


def key_for(message: Message) -> SigningKey:
    return key_of(getattr(message, "seller", "client"))


@dataclass(frozen=True)
class Load:
    """Markets with a round a day, on replay clocks, so that a tick is the gate."""

    markets: int = 200
    sellers: int = 9
    open_rounds: int = 1
    method: str = "adaptive"

    def definitions(self) -> Iterator[MarketDefinition]:
        names = [f"s{n}" for n in range(self.sellers)]
        sellers = [Seller(name=name, keys=(public_key(key_of(name)),)) for name in names]
        for market in range(self.markets):
            yield MarketDefinition(
                name=f"m{market}",
                levels=LEVELS,
                budget=Decimal(100),
                method=MarketMethod(
                    name=self.method, scale=CAPACITY if self.method == "paper" else None
                ),
                schedule=Schedule(resolution="PT15M", horizon="P1D", open_rounds=self.open_rounds),
                sellers=sellers,
                client_keys=(public_key(key_of("client")),),
                replay_from=START - timedelta(hours=1),
            )

    def forecasts(self, market: int, day: int) -> list[Forecast]:
        random = np.random.default_rng([market, day, 1])
        spread = np.linspace(60, 200, self.sellers)[:, None, None]
        errors = random.normal(size=(self.sellers, 1, STEPS)) + np.array([[-1.28], [0], [1.28]])
        quantiles = (_wind(market, day) + spread * errors).round(2)
        common = {"market": f"m{market}", "gate": _gate(day), "sequence": 1, "levels": LEVELS}
        return [Forecast(seller=f"s{n}", values=own, **common) for n, own in enumerate(quantiles)]

    def tick(self, market: int, day: int) -> MarketTick:
        return MarketTick(market=f"m{market}", time=_gate(day) + timedelta(hours=23, minutes=50))

    def outcome(self, market: int, day: int) -> Outcome:
        values = _wind(market, day).round(2)
        return Outcome(market=f"m{market}", sequence=1, times=_steps(day), values=values)

    def intake(self, days: int) -> Iterator[Message]:
        for day in range(days):
            for market in range(self.markets):
                yield from self.forecasts(market, day)

    def rounds(self, days: int) -> Iterator[Message]:
        """All markets share their gate, and their outcomes come later."""
        markets = range(self.markets)
        for day in range(days):
            yield from (message for market in markets for message in self.forecasts(market, day))
            yield from (self.tick(market, day) for market in markets)
            yield from (self.outcome(market, day) for market in markets)


def _gate(day: int) -> datetime:
    return START + timedelta(days=day)


@cache
def _steps(day: int) -> list[datetime]:
    return [_gate(day) + timedelta(minutes=15 * step) for step in range(STEPS)]


def _wind(market: int, day: int) -> np.ndarray:
    return CAPACITY / 2 + np.random.default_rng([market, day]).normal(0, 40, STEPS).cumsum()


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak resident memory of the largest process, with its children


def meter(processes: Sequence[subprocess.Popen], done: Callable[[], bool], pause=0.02) -> Cost:
    """What the processes use from now until the condition holds."""
    watched = [psutil.Process(process.pid) for process in processes]

    def cpu() -> float:
        return sum(sum(one.cpu_times()[:2]) for each in watched for one in (each, *each.children()))

    cpu_start, start, peaks = cpu(), time.perf_counter(), [0] * len(watched)
    while True:
        peaks = list(map(max, peaks, (process.memory_info().rss for process in watched)))
        if done():
            seconds = time.perf_counter() - start
            children = (sum(one.memory_info().rss for one in each.children()) for each in watched)
            return Cost(seconds, cpu() - cpu_start, max(map(add, peaks, children)) / 1e6)
        if time.perf_counter() > start + _DEADLINE or any(p.poll() is not None for p in processes):
            sys.exit("a process under test ended or stalled")
        time.sleep(pause)


@contextmanager
def caught_up(connection: Connection, partitions: int) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether the market's workers have committed all that its inputs now hold."""
    log = Log(connection, MARKET.name)
    ends = log.ends((topic, n) for topic in MARKET.inputs for n in range(partitions))
    ends = {(connection.topic(topic), n): end for (topic, n), end in ends.items() if end}
    # Asking as a committed reader would wait, with a long back-off, for open transactions.
    with closing(log.consumer(**{"isolation.level": "read_uncommitted"})) as consumer:

        def done() -> bool:
            found = consumer.committed([TopicPartition(*place) for place in ends], 60)
            return all(place.offset >= ends[place.topic, place.partition] for place in found)

        done()
        yield done


def work_off(connection: Connection, partitions: int = PARTITIONS) -> Cost:
    """The market's backlog, from the moment that a worker can take its first input."""
    with (
        caught_up(connection, partitions) as done,
        worker_process(connection, MARKET, wait=False) as worker,
    ):
        meter([worker.process], lambda: '"restored"' in worker.log.read_text(), pause=0.002)
        return meter([worker.process], done)


def expect(connection: Connection, topic: str, text: bytes, count: int, partitions: int) -> None:
    """A run that skipped work must not be reported."""
    log = Log(connection)
    found = sum(text in (r.value() or b"") for n in range(partitions) for r in log.read(topic, n))
    if found != count:
        sys.exit(f"expected {count} {topic} with {text!r}, and found {found}")
