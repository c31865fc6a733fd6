"""A worker: the partitions that the group gives it, each restored again whenever it fails."""

import asyncio
import gc
import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from streams.connection import Connection
from streams.engine import state_codec
from streams.errors import BrokerError
from streams.runtime.admin import check_topics
from streams.runtime.checker import Checker
from streams.runtime.clock import BrokerClock, local_time
from streams.runtime.faust_app import HEARTBEAT, App, LogEnds, TrackedTable
from streams.runtime.log import Interrupted, Log, Place
from streams.runtime.merge import Batch
from streams.runtime.metrics import Metrics
from streams.runtime.mock import create_mock_topics
from streams.runtime.partition import Partition, Shared
from streams.runtime.restore import restore
from streams.runtime.store import Store
from streams.runtime.turns import turns_for
from streams.topics import MARKET, Processor

logger = logging.getLogger(__name__)

_GRACE = 10  # seconds for commits under way to end, and as many to leave the group


def run_worker(
    connection: Connection, processor: Processor, metrics: Metrics, mock: bool = False
) -> None:
    """Works until SIGTERM or SIGINT. Threads that wait for an absent broker may outlive it."""
    if mock:
        partitions = create_mock_topics(connection, processor)
    else:
        partitions = check_topics(connection, processor)
    broker_time = local_time if mock else BrokerClock(connection, processor).read
    log = Log(connection, processor.name)
    turns = turns_for(processor)
    checker = Checker() if processor is MARKET else None
    loop = asyncio.new_event_loop()
    # Threads start on demand. A commit that hangs keeps its own, and must not hold up the others.
    loop.set_default_executor(ThreadPoolExecutor(10_000))

    async def run() -> None:  # Faust and aiokafka bind to the loop that creates them
        ends = LogEnds(connection, processor)
        shared = Shared(processor, partitions, log, broker_time, ends, metrics, turns, checker)
        await Worker(shared, mock).run()

    loop.run_until_complete(run())


class Worker:
    def __init__(self, shared: Shared, mock: bool) -> None:
        self._shared = shared
        self._app = App(shared.log, shared.processor, self, mock=mock)
        self._codec = state_codec(shared.processor)
        self._owners: dict[int, asyncio.Task[None]] = {}
        self._running: dict[int, Partition] = {}
        self._member = asyncio.Event()  # the assignment is current
        self._stopping = asyncio.Event()
        self._error: BaseException | None = None

    async def run(self) -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        tasks = [asyncio.create_task(self._app.start()), asyncio.create_task(self._watch())]
        for task in tasks:
            task.add_done_callback(self._fail_with)
        await self._stopping.wait()
        # A transaction left open would hold up every reader until another worker ended it.
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                for partition in list(self._running.values()):
                    await partition.committing.acquire()
        for task in *tasks, *self._owners.values():
            task.cancel()
        await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_GRACE)
        if self._error:
            raise self._error
        logger.info("stopped")

    def rebalancing(self) -> None:
        self._member.clear()

    def assign(self, partitions: set[int]) -> None:
        """A partition that stays keeps its state: had another worker had it, this one is fenced."""
        lost, gained = self._owners.keys() - partitions, partitions - self._owners.keys()
        for number in lost:
            self._owners.pop(number).cancel()
            self._running.pop(number, None)
        for number in gained:
            self._owners[number] = asyncio.create_task(self._own(number))
            self._owners[number].add_done_callback(self._fail_with)
        self._shared.metrics.revoked(lost)
        self._shared.metrics.assigned(gained)
        self._member.set()
        logger.info("assigned", extra={"partitions": sorted(partitions)})

    def wanted(self) -> dict[Place, int]:
        return {
            (topic, number): offset
            for number, partition in self._running.items()
            for topic, offset in partition.merge.wanted().items()
        }

    def deliver(self, place: Place, batch: Batch | None) -> None:
        if partition := self._running.get(place[1]):
            partition.deliver(place[0], batch)

    def fail(self, error: BaseException) -> None:
        if not self._stopping.is_set():
            self._error = error
            self._stopping.set()

    def _fail_with(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    async def _own(self, number: int) -> None:
        while True:
            await self._member.wait()
            try:
                self._running[number] = await self._restore(number)
                await self._running[number].run()
            except Interrupted as error:
                logger.warning("starting over: %s", error, extra={"partition": number})
            finally:
                # A dropped table sits in a cycle, and Python seldom looks for those in a worker.
                asyncio.get_running_loop().call_later(HEARTBEAT, gc.collect)
            self._running.pop(number, None)
            self._shared.metrics.assigned([number])
            # A worker that was frozen and replaced must hear of that before it fences anyone.
            await asyncio.sleep(2 * HEARTBEAT)

    async def _restore(self, number: int) -> Partition:
        shared, start = self._shared, time.monotonic()
        store = Store(TrackedTable(self._app), self._codec)
        writer, checkpoint = await asyncio.to_thread(
            restore, shared.log, shared.processor, number, shared.partitions, store
        )
        partition = await asyncio.to_thread(Partition, shared, number, store, writer, checkpoint)
        seconds = round(time.monotonic() - start, 3)
        shared.metrics.restored(number, seconds)
        logger.info("restored", extra={"partition": number, "seconds": seconds})
        return partition

    async def _watch(self) -> None:
        while not self._app.crashed:
            answered = all(one.lookout.answered for one in self._running.values())
            connected = bool(self._app.rebalancing_count) and self._app.connected and answered
            # An engine that is stuck in one step must show as a stalled worker.
            if all(partition.seen > time.monotonic() - 5 for partition in self._running.values()):
                self._shared.metrics.heartbeat(connected=connected)
            await asyncio.sleep(0.5)
        raise BrokerError(f"lost the consumer group: {self._app.crash_reason!r}")
