"""Runs one partition's engine, from a restore until the first thing that goes wrong."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from streams.engine import Engine, Record
from streams.messages.common import Event
from streams.runtime.checker import Checker
from streams.runtime.clock import local_time
from streams.runtime.journal import Entry
from streams.runtime.log import Interrupted, Log
from streams.runtime.lookout import Lookout
from streams.runtime.merge import Batch, Merge, weight
from streams.runtime.metrics import Metrics
from streams.runtime.store import Checkpoint, Store
from streams.runtime.transaction import TIMEOUT, Output, Writer, output
from streams.runtime.turns import Turns
from streams.topics import Processor

_TURN = 0.02  # seconds of work before the other partitions get theirs
_TRANSACTION_SECONDS = 0.25  # of work
_TRANSACTION_BYTES = 16_000_000  # of inputs and outputs
_SURVEY_SECONDS = 5


@dataclass(frozen=True)
class Shared:
    """What a worker's partitions have in common."""

    processor: Processor
    partitions: int
    log: Log
    broker_time: Callable[[int], int]
    ends: Callable[[int], Awaitable[dict[str, int]]]
    metrics: Metrics
    turns: Turns
    checker: Checker | None


@dataclass
class _Work:
    """What has been done since the last transaction began."""

    entry: Entry
    events: list[Event] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    seconds: float = 0
    size: int = 0

    @property
    def full(self) -> bool:
        return self.seconds >= _TRANSACTION_SECONDS or self.size >= _TRANSACTION_BYTES


class Partition:
    """While one transaction commits, the engine works on the next.

    A transaction starts as soon as the engine has nothing to do, so a quiet partition answers at
    once and a busy one commits in bulk.
    """

    def __init__(
        self, shared: Shared, number: int, store: Store, writer: Writer, checkpoint: Checkpoint
    ) -> None:
        self._shared = shared
        self._number = number
        self._store = store
        self._writer = writer
        self._checkpoint = checkpoint
        self._engine = Engine(
            shared.processor,
            store.table,
            prefix=shared.log.connection.prefix,
            partition=number,
            partitions=shared.partitions,
        )
        self.merge = Merge({topic: checkpoint.offsets[topic] for topic in shared.processor.inputs})
        self.lookout = Lookout(self.merge, number, shared.broker_time, shared.ends)
        self._work = self._new_work()
        self._changed = asyncio.Event()  # the engine may be able to go on
        self._ripe = asyncio.Event()  # the work so far should be committed
        self._turn = asyncio.Lock()  # guards the engine, its table and the work so far
        self._held = False  # the engine waits for the commit under way
        self._lost: str | None = None  # an input that lacks the offset to read next
        self._survey_due = 0.0
        self._sealed: int | None = None  # the local time at which the commit under way began
        self.seen = time.monotonic()  # when the engine was last between turns
        self.committing = asyncio.Lock()

    def deliver(self, topic: str, batch: Batch | None) -> None:
        if batch:
            self.merge.add(topic, batch)
            if self._shared.checker:
                self._shared.checker.offer(self._engine, self.merge, batch.records)
        else:
            self._lost = topic
        self._changed.set()

    async def run(self) -> None:
        """Ends only by raising."""
        tasks = [asyncio.create_task(job()) for job in (self._take, self._commit, self._watch)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _take(self) -> None:
        while not self._lost:
            self._changed.clear()
            if self._held or self._work.full:
                self._ripe.set()
                await self._changed.wait()
            elif not await self._take_turn():
                self._ripe.set()
                await self.lookout.look(self._engine.due(), self._changed)
        raise Interrupted(f"{self._lost} no longer holds the offset to read next")

    async def _take_turn(self) -> bool:
        """Whether there may be more to take."""
        await self._turn.acquire()
        step = None if self._held else self.merge.pop(self._engine.due())
        if step is not None:
            await self._shared.turns(partial(self._take_from, step))
        self._turn.release()  # not after an error: half a step must never be committed
        return step is not None or self._held

    def _take_from(self, step: Record | int | None) -> None:
        """Runs in an engine thread."""
        engine, work, start = self._engine, self._work, time.monotonic()
        while step is not None:
            if isinstance(step, Record):
                events = engine.receive(step)
                work.size += weight(step)
            else:
                events = engine.advance(step, 1)
            work.entry.note(step)
            work.events += events
            for event in events:
                work.outputs.append(record := output(event, self._number, self._shared.partitions))
                work.size += len(record.value)
            step = self.merge.pop(engine.due()) if time.monotonic() < start + _TURN else None
        work.seconds += time.monotonic() - start

    async def _commit(self) -> None:
        while True:
            await self._ripe.wait()
            self._ripe.clear()
            if self._work.entry.steps:
                async with self.committing:
                    await self._commit_work()

    async def _commit_work(self) -> None:
        async with self._turn:
            work, checkpoint, offsets = self._work, self._checkpoint, self._work.entry.offsets()
            checkpoint.number = work.entry.number
            checkpoint.offsets |= offsets
            state = list(self._store.changes(checkpoint))
            self._work = self._new_work()
            # Metrics show only committed state, so now and then the engine waits for it.
            self._held = (start := time.monotonic()) > self._survey_due
        self._changed.set()
        self._sealed = local_time()
        try:
            async with asyncio.timeout(TIMEOUT):  # librdkafka can wait for ever on a coordinator
                await asyncio.to_thread(
                    self._writer.commit, work.outputs, state, work.entry, offsets
                )
        except TimeoutError:
            raise Interrupted(f"a commit took more than {TIMEOUT} s") from None
        self._sealed = None
        self._shared.metrics.committed(self._number, work.events, time.monotonic() - start)
        if self._held:
            self._survey()
            self._held = False
            self._changed.set()

    def _new_work(self) -> _Work:
        return _Work(Entry(number=self._checkpoint.number + 1, partitions=self._shared.partitions))

    async def _watch(self) -> None:
        while True:
            async with self._turn:
                self.seen = time.monotonic()
                head, now = self.merge.head(), local_time()
                times = now, head.time if head else None, self._engine.due(), self._sealed
                waiting = min(filter(None, times))
                self._shared.metrics.lag(self._number, self.merge.backlog(), (now - waiting) / 1000)
                if not self._work.entry.steps and not self.committing.locked():
                    self._survey()
            await asyncio.sleep(0.5)

    def _survey(self) -> None:
        self._shared.metrics.survey(self._number, self._engine.machines, local_time())
        self._survey_due = time.monotonic() + _SURVEY_SECONDS
