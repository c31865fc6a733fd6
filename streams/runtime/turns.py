"""Where the engines of a worker's partitions take their turns.

Always on threads: one input can take long, and the event loop must still answer a rebalance.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor, wait

from streams.topics import MARKET, Processor

Turns = Callable[[Callable[[], None]], Awaitable[None]]

_SHORT = 0.1  # seconds


def turns_for(processor: Processor) -> Turns:
    return _one_at_a_time() if processor is MARKET else _side_by_side(2)


def _one_at_a_time() -> Turns:
    """The loop stands still for a short turn. A market's many small NumPy calls each let go of
    Python's lock, and passing it back and forth would cost more than the loop's own work."""
    thread, floor = ThreadPoolExecutor(1), asyncio.Lock()

    async def take(turn: Callable[[], None]) -> None:
        async with floor:
            await asyncio.sleep(0)  # whatever the last turn set going, such as a commit, goes first
            running = thread.submit(turn)
            if wait([running], _SHORT).not_done:
                await asyncio.wrap_future(running)
            running.result()

    return take


def _side_by_side(count: int) -> Turns:
    """A large hierarchy's step takes long, and must not hold up the other partitions."""
    threads = ThreadPoolExecutor(count)
    return lambda turn: asyncio.get_running_loop().run_in_executor(threads, turn)
