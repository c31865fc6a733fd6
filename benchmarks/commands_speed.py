"""`streams backtest` and `streams reconcile` as whole processes, against reading plus the engine.

The baseline reads the same files with polars, told their types, and runs the engine over messages
that are already built. It pays for no start-up, checks, tables, report or output. Name data sets
as arguments to run only those.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from functools import partial
from pathlib import Path

from benchmarks.common import best_seconds, data_folder, print_table

MARKETS = ("wind", "flu", "prices", "wind×10")
HIERARCHIES = ("heat", "load", "tourism", "gdp")
RUNS = 3  # of each side; the quickest counts
FORMATS = ("parquet", "csv")


def stems(name: str) -> tuple[str, str]:
    return "forecasts" if name in MARKETS else "base_forecasts", "observations"


def baseline(name: str, scratch: Path) -> tuple[int, dict[str, float]]:
    """Saves a set in both formats, and gives its rows and the baseline's seconds for each."""
    import polars as pl

    from streams import engine
    from streams.analysis import backtesting, issues, reconciling, timeline
    from streams.files import Dialect
    from streams.messages.methods import MarketMethod
    from streams.topics import MARKET, RECONCILER

    source, _, copies = name.partition("×")
    folder = data_folder() / source
    frames = {stem: pl.read_parquet(folder / f"{stem}.parquet") for stem in stems(name)}
    for stem, frame in frames.items():
        if copies:
            renamed = (frame.with_columns(pl.col("market") + str(n)) for n in range(int(copies)))
            frames[stem] = pl.concat(renamed)
        frames[stem].write_parquet(scratch / f"{stem}.parquet")
        frames[stem].write_csv(scratch / f"{stem}.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")

    def read(format: str) -> None:
        for stem, frame in frames.items():
            path = scratch / f"{stem}.{format}"
            pl.read_csv(path, schema=frame.schema) if format == "csv" else pl.read_parquet(path)

    if name in MARKETS:
        history = backtesting.read_history(*frames.values(), Dialect())
        processor, messages = MARKET, list(timeline.messages(history, MarketMethod(), Decimal(100)))
    else:
        arranged = reconciling.read_issues(*frames.values(), folder / "edges.csv", Dialect())
        processor, messages = RECONCILER, list(issues.messages(arranged))
    running = best_seconds(lambda: deque(engine.run(processor, messages), maxlen=0), RUNS)
    seconds = {format: best_seconds(partial(read, format), RUNS) + running for format in FORMATS}
    return frames[stems(name)[0]].height, seconds


def whole_process(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    command = [Path(sys.executable).with_name("streams"), *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(name: str) -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # In a process of its own: a command's peak memory would count that of its parent.
        with ProcessPoolExecutor(1) as pool:
            rows, bare = pool.submit(baseline, name, scratch).result()
        command = ["backtest"]
        if name in HIERARCHIES:
            command = ["reconcile", "--edges", str(data_folder() / name / "edges.csv")]
        for format in FORMATS:
            inputs = [scratch / f"{stem}.{format}" for stem in stems(name)]
            runs = (whole_process(*command, *inputs, "--out", scratch / "out") for _ in range(RUNS))
            seconds, megabytes = min(runs)
            yield (
                f"{command[0]} {name}",
                format,
                f"{rows:,}",
                f"{seconds:.2f}",
                f"{bare[format]:.2f}",
                f"{seconds / bare[format]:.2f}x",
                f"{megabytes:,.0f}",
            )


def main() -> None:
    header = ("Command", "Input", "Rows", "Process, s", "Reading + engine, s", "Ratio", "Peak MB")
    rows = [row for name in sys.argv[1:] or (*MARKETS, *HIERARCHIES) for row in measure(name)]
    print_table("File commands as whole processes", header, rows)


if __name__ == "__main__":
    main()
