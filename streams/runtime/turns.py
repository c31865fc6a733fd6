"""Where the engines of a worker's partitions take their turns."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from streams.topics import MARKET, Processor

Turns = Callable[[Callable[[], None]], Awaitable[None]]


def turns_for(processor: Processor) -> Turns:
    return _in_the_loop() if processor is MARKET else _on_threads(2)


def _in_the_loop() -> Turns:
    """For short steps: a thread would spend more on passing Python's lock than it gains."""
    floor = asyncio.Lock()

    async def take(turn: Callable[[], None]) -> None:
        async with floor:
            await asyncio.sleep(0)  # whatever the last turn set going, such as a commit, goes first
            turn()

    return take


def _on_threads(count: int) -> Turns:
    """A large hierarchy's step takes long, and must not hold up the other partitions."""
    threads = ThreadPoolExecutor(count)
    return lambda turn: asyncio.get_running_loop().run_in_executor(threads, turn)
