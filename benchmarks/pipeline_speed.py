"""The market worker on Apache Kafka, beside a stock Faust app and bare confluent-kafka.

python -m benchmarks.pipeline_speed [settle] [intake] [latency]
"""

import base64
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import orjson
import psutil
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.common import print_table
from benchmarks.pipeline_load import (
    PARTITIONS,
    Cost,
    Load,
    broker,
    caught_up,
    expect,
    key_for,
    key_of,
    meter,
    work_off,
)
from streams.client.kafka import producer
from streams.connection import Connection
from streams.messages.codec import encode
from streams.messages.common import Message
from streams.runtime.log import Log
from streams.runtime.process import worker_process
from streams.runtime.replay import scratch_connection, send_in_order
from streams.signing import HEADER, sign
from streams.topics import MARKET, TOPIC_OF

_HEADER = ["", "Forecasts a second", "CPU per forecast (µs)", "Peak memory (MB)", "Ours ÷ this"]
_LATENCY_SECONDS, _WARM_UP_SECONDS = 12, 2
_REPEATS = 3
_LAG = 66  # slots from a round's forecasts to its gate, and from there to its outcome

Runs = dict[str, tuple[int, Cost]]  # by name: how many forecasts, and what they cost


@contextmanager
def baseline(module: str, *arguments: object) -> Iterator[tuple[subprocess.Popen, Path]]:
    """Runs it until the block ends, which begins once it prints "started"."""
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
        process, output = subprocess.Popen(command, stdout=file), Path(file.name)
        try:
            meter([process], lambda: "started" in output.read_text())
            yield process, output
        finally:
            process.kill()
            process.wait()


def stock(address: str, messages: Iterable[Message], rewards: int = 0) -> Cost:
    with scratch_connection(address, PARTITIONS) as connection:
        sender, count = producer(connection), 0
        for message in messages:
            sender.produce(connection.topic("forecasts"), encode(message), message.subject)
            count += 1
        sender.flush()
        with baseline("pipeline_stock", address, connection.prefix, PARTITIONS, count) as running:
            cost = meter(running[:1], lambda: "finished" in running[1].read_text())
        expect(connection, "rewards", b"amount", rewards, PARTITIONS)
        return cost


def bare(connection: Connection, count: int, signatures: bool) -> Cost:
    """Reads and parses the forecasts in this process."""
    topic = connection.topic("forecasts")
    with closing(Log(connection).consumer(**{"fetch.queue.backoff.ms": 10})) as consumer:
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        start, cpu, signed = time.perf_counter(), time.process_time(), f"{topic}\n".encode()
        while count:
            for record in consumer.consume(min(count, 1000), 1):
                forecast = orjson.loads(value := record.value())
                if signatures:
                    signature = base64.b64decode(record.headers()[0][1])
                    key_of(forecast["seller"]).verify_key.verify(signed + value, signature)
                count -= 1
        megabytes = psutil.Process().memory_info().rss / 1e6
        return Cost(time.perf_counter() - start, time.process_time() - cpu, megabytes)


def print_rates(title: str, runs: Runs) -> float:
    """Ours comes first. Returns its rate."""
    rates = [count / cost.seconds for count, cost in runs.values()]
    rows = [
        [
            name,
            f"{rate:,.0f}",
            f"{cost.cpu_seconds / count * 1e6:,.0f}",
            f"{cost.megabytes:.0f}",
            f"{rates[0] / rate:.2f}",
        ]
        for (name, (count, cost)), rate in zip(runs.items(), rates, strict=True)
    ]
    print_table(title, _HEADER, rows)
    return rates[0]


def medians(measure: Callable[[str], dict[str, tuple]], address: str) -> dict[str, tuple]:
    """Measures all in turn, several times, and keeps the middle run of each."""
    rounds = [measure(address) for _ in range(_REPEATS)]
    return {name: sorted(runs[name] for runs in rounds)[_REPEATS // 2] for name in rounds[0]}


def settle(address: str, days: int = 12, stock_days: int = 4) -> Runs:
    runs = {}
    for method in "adaptive", "paper":
        load = Load(method=method)
        count = load.markets * load.sellers * days
        with scratch_connection(address, PARTITIONS) as connection:
            send_in_order(connection, chain(load.definitions(), load.rounds(days)), key_for)
            runs[f"Worker, `{method}`"] = count, work_off(connection)
            expect(connection, "rewards", b"amount", count, PARTITIONS)
    count = load.markets * load.sellers * stock_days
    messages = chain(load.definitions(), load.rounds(stock_days))
    runs["Stock Faust app"] = count, stock(address, messages, count)
    return runs


def intake(address: str, days: int = 4) -> Runs:
    load = Load(sellers=50, open_rounds=days)
    daily = load.markets * load.sellers
    count = daily * days
    with scratch_connection(address, PARTITIONS) as connection:
        send_in_order(connection, chain(load.definitions(), load.intake(days)), key_for)
        runs = {"Worker": (count, work_off(connection))}
        expect(connection, "receipts", b'"accepted"', load.markets + count, PARTITIONS)
        runs["confluent-kafka and orjson"] = count, bare(connection, count, False)
        runs["The same, checking signatures"] = count, bare(connection, count, True)
    runs["Stock Faust app"] = daily, stock(address, chain(load.definitions(), load.intake(1)))
    return runs


def slots(connection: Connection, load: Load, count: int) -> list[list[tuple]]:
    """Each holds a round's forecasts, an earlier round's gate and a still earlier outcome."""

    def record(message: Message) -> tuple:
        topic, value = connection.topic(TOPIC_OF[type(message)]), encode(message)
        return (
            topic,
            value,
            message.subject.encode(),
            [(HEADER, sign(key_for(message), topic, value))],
        )

    result: list[list[tuple]] = [[] for _ in range(count + 2 * _LAG)]
    for slot in range(count):
        day, market = divmod(slot, load.markets)
        result[slot] += map(record, load.forecasts(market, day))
        result[slot + _LAG].append(record(load.tick(market, day)))
        result[slot + 2 * _LAG].append(record(load.outcome(market, day)))
    return result


def delays(connection: Connection, rounds_a_second: float) -> np.ndarray:
    """Milliseconds from sending each outcome to reading its first reward, or its echo."""
    count = round(rounds_a_second * _LATENCY_SECONDS)
    prepared, sender = slots(connection, Load(), count), producer(connection)
    sent: dict[bytes, deque[float]] = defaultdict(deque)

    def send() -> None:
        sender.list_topics(connection.topic("forecasts"))
        start = time.perf_counter()
        for slot, records in enumerate(prepared):
            moment = start + slot / rounds_a_second  # a sender that is held up hides no delay
            time.sleep(max(0, moment - time.perf_counter()))
            for topic, value, key, headers in records:
                if b'"outcome"' in value[:30]:
                    sent[key].append(moment)
                sender.produce(topic, value, key, headers=headers)
            if slot % _LAG == 0:  # no gate may overtake its forecasts
                sender.flush()
        sender.flush()

    seconds: list[float] = []
    with closing(Log(connection).consumer()) as consumer:
        topic = connection.topic("rewards")
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        threading.Thread(target=send, daemon=True).start()
        while len(seconds) < count:
            if (record := consumer.poll(60)) is None:
                sys.exit(f"only {len(seconds)} of {count} outcomes were answered")
            if b'"seller":"s0"' in record.value() or b'"outcome"' in record.value()[:30]:
                seconds.append(time.perf_counter() - sent[record.key()].popleft())
    return 1000 * np.array(seconds[round(rounds_a_second * _WARM_UP_SECONDS) :])


def latency(address: str, rate: float) -> dict[str, tuple[float, float, float]]:
    """The 99th percentile, the median and the megabytes of each, at `rate` rounds a second."""
    runs = {}
    with scratch_connection(address, PARTITIONS) as connection:
        send_in_order(connection, Load().definitions())
        with (
            worker_process(connection, MARKET) as worker,
            caught_up(connection, PARTITIONS) as done,
        ):
            meter([worker.process], done)
            runs["Worker"] = delays(connection, rate), meter([worker.process], done)
    with (
        scratch_connection(address, PARTITIONS) as connection,
        baseline("pipeline_echo", address, connection.prefix) as (process, _),
    ):
        runs["Transactional echo"] = delays(connection, rate), meter([process], lambda: True)
    return {
        name: (*np.percentile(times, [99, 50]), cost.megabytes)
        for name, (times, cost) in runs.items()
    }


def print_delays(rate: float, runs: dict[str, tuple[float, float, float]]) -> None:
    print_table(
        f"Outcome to visible reward, at {rate:.0f} rounds a second",
        ["", "99th percentile (ms)", "Median (ms)", "Memory (MB)", "Ours ÷ this, 99th percentile"],
        [
            [name, *(f"{figure:.0f}" for figure in run), f"{runs['Worker'][0] / run[0]:.2f}"]
            for name, run in runs.items()
        ],
    )


def main(parts: list[str]) -> None:
    with broker() as address:
        if "intake" in parts:
            title = "Intake: 200 markets, 50 sellers, 96 steps, 3 levels"
            print_rates(title, medians(intake, address))
        if "settle" in parts or "latency" in parts:
            title = "Settling: 200 markets, 9 sellers, 96 steps, 3 levels"
            rate = print_rates(title, medians(settle, address)) / Load().sellers
        if "latency" in parts:
            for part in rate / 2, rate / 4:  # half load is the goal's; a quarter shows the slope
                print_delays(part, medians(partial(latency, rate=part), address))


if __name__ == "__main__":
    main(sys.argv[1:] or ["intake", "settle", "latency"])
