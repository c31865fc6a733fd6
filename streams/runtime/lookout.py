"""Asks Kafka for what a merge must know before it can go on: the time, and the inputs' ends."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from streams.runtime.log import Interrupted
from streams.runtime.merge import Merge

logger = logging.getLogger(__name__)

_CLOCK_TRUST = 60  # seconds for which the worker's clock is trusted to keep the broker's pace
_END_TRUST = 1  # seconds to wait for an end: what was not replicated may go with its leader


class Lookout:
    def __init__(
        self,
        merge: Merge,
        partition: int,
        broker_time: Callable[[int], int],
        ends: Callable[[int], Awaitable[dict[str, int]]],
    ) -> None:
        self._merge = merge
        self._partition = partition
        self._broker_time = broker_time
        self._ends = ends
        self._stamp = 0  # the broker's time when it was last asked for
        self._stamped = self._marked = -math.inf  # on the monotonic clock
        self.answered = True  # by Kafka, when last asked

    async def look(self, due: int | None, changed: asyncio.Event) -> None:
        """Does the one thing that can tell the merge what comes next, or waits for a change."""
        merge, awaited = self._merge, self._merge.awaited(due)
        try:
            if awaited is None:
                deadline = self._marked + _END_TRUST if merge.expecting() else None
                if not await self._wait(changed, deadline):
                    await self._mark()
            elif awaited <= merge.now:
                await self._mark()
            else:
                deadline = self._stamped + min((awaited - self._stamp) / 1000, _CLOCK_TRUST)
                if deadline <= time.monotonic() or not await self._wait(changed, deadline):
                    await self._probe()
        except Interrupted as error:  # nothing was committed, so the state still holds
            self.answered = False
            logger.warning("waiting: %s", error, extra={"partition": self._partition})
            await asyncio.sleep(0.5)

    async def _wait(self, changed: asyncio.Event, deadline: float | None) -> bool:
        """Whether a change came in time."""
        try:
            async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                await changed.wait()
        except TimeoutError:
            return False
        # Before any work, so that all partitions share the request and a fetch makes one commit.
        if self._merge.outdated():
            await self._mark()
        return True

    async def _mark(self) -> None:
        now = self._merge.now
        self._merge.mark(now, await self._ends(self._partition))
        self._marked, self.answered = time.monotonic(), True

    async def _probe(self) -> None:
        self._stamp = await asyncio.to_thread(self._broker_time, self._partition)
        self._stamped, self.answered = time.monotonic(), True
        self._merge.now = max(self._merge.now, self._stamp)
