"""How the market worker's time and memory grow with markets, partitions, workers and rounds.

python -m benchmarks.pipeline_growth [markets] [sharing] [history]
"""

import json
import signal
import sys
import time
from contextlib import ExitStack
from itertools import chain

from benchmarks.common import print_table
from benchmarks.pipeline_load import (
    PARTITIONS,
    Cost,
    Load,
    broker,
    caught_up,
    expect,
    key_for,
    meter,
    work_off,
)
from streams.connection import Connection
from streams.runtime.process import WorkerProcess, worker_process
from streams.runtime.replay import scratch_connection, send_in_order
from streams.topics import MARKET

_COSTS = ["Rounds a second", "CPU per round (ms)", "Peak memory (MB)"]
_STARTS = ["Start to ready (s)", "Of which restoring (s)", "Memory after (MB)"]
_CLEANER_SECONDS = 20  # Kafka looks for logs to compact every 15


def settle(connection: Connection, load: Load, days: int, partitions=PARTITIONS) -> list[str]:
    send_in_order(connection, chain(load.definitions(), load.rounds(days)), key_for)
    return costs(connection, work_off(connection, partitions), load.markets * days, partitions)


def share(
    connection: Connection, load: Load, days: int, partitions: int, workers: int
) -> list[str]:
    """The workers divide the partitions first, and are then paused while the backlog is written."""
    messages = list(load.rounds(days))
    send_in_order(connection, load.definitions())
    with ExitStack() as stack:
        started = [stack.enter_context(worker_process(connection, MARKET)) for _ in range(workers)]
        processes = [worker.process for worker in started]
        meter(processes, lambda: all(held(one) == partitions // workers for one in started))
        for worker in started:
            worker.wait_until_ready()
        with ExitStack() as paused:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
                paused.callback(process.send_signal, signal.SIGCONT)
            send_in_order(connection, messages, key_for)
            done = stack.enter_context(caught_up(connection, partitions))
        return costs(connection, meter(processes, done), load.markets * days, partitions)


def logged(worker: WorkerProcess, message: str) -> list[dict]:
    lines = map(json.loads, worker.log.read_text().splitlines())
    return [line for line in lines if line["message"] == message]


def held(worker: WorkerProcess) -> int:
    return len(logged(worker, "assigned")[-1]["partitions"])


def costs(connection: Connection, cost: Cost, rounds: int, partitions: int) -> list[str]:
    expect(connection, "rounds", b'"paid"', rounds, partitions)
    return [
        f"{rounds / cost.seconds:.0f}",
        f"{cost.cpu_seconds / rounds * 1000:.2f}",
        f"{cost.megabytes:.0f}",
    ]


def restart(connection: Connection) -> list[str]:
    start = time.perf_counter()
    with worker_process(connection, MARKET) as worker:
        ready = time.perf_counter() - start
        megabytes = meter([worker.process], lambda: True).megabytes
        restoring = max(line["seconds"] for line in logged(worker, "restored"))
    return [f"{ready:.1f}", f"{restoring:.1f}", f"{megabytes:.0f}"]


def markets(address: str) -> None:
    rows = []
    for count in 1_000, 10_000:
        with scratch_connection(address, PARTITIONS) as connection:
            rows.append([f"{count:,}", *settle(connection, Load(count), 1), *restart(connection)])
    title = "Markets on one worker: defining each, then one round of 9 sellers"
    print_table(title, ["Markets", *_COSTS, *_STARTS], rows)


def sharing(address: str) -> None:
    rows = []
    for partitions, workers in (1, 1), (4, 1), (16, 1), (4, 2):
        with scratch_connection(address, partitions) as connection:
            rows.append([partitions, workers, *share(connection, Load(), 10, partitions, workers)])
    print_table("Sharing 200 markets", ["Partitions", "Workers", *_COSTS], rows)


def history(address: str) -> None:
    """Both lengths exceed the correction window, so both end with as much state."""
    with scratch_connection(address) as short, scratch_connection(address) as long:
        runs = {20: short, 200: long}
        rows = {days: settle(own, Load(20), days, partitions=1) for days, own in runs.items()}
        time.sleep(_CLEANER_SECONDS)
        table = [[days, *rows[days], *restart(own)] for days, own in runs.items()]
    print_table("History of 20 markets", ["Rounds each", *_COSTS, *_STARTS], table)


if __name__ == "__main__":
    with broker() as address:
        for part in history, sharing, markets:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(address)
