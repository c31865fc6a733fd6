"""Drives the machines of one partition: records and time in, events out.

The workers, the file commands and the audit all use this one engine. It reads no clock and does
no I/O, so the same records in the same order always give the same events.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from streams import limits
from streams.errors import InputError
from streams.machine import Build, Machine
from streams.messages.codec import Decoder, type_name
from streams.messages.common import (
    Definition,
    Event,
    Fault,
    Message,
    Reason,
    Receipt,
    Rejected,
    Tick,
)
from streams.signing import Signature
from streams.state import StateCodec, Stored, Table, key_of, subject_of
from streams.times import to_datetime, to_millis, to_text
from streams.topics import MESSAGES, Processor, partition_of

log = logging.getLogger(__name__)


class Record(NamedTuple):
    """An input as Kafka holds it."""

    topic: str  # without the prefix
    offset: int
    time: int  # when the broker appended it
    value: bytes | None
    signature: bytes | None = None
    verdicts: dict[str, bool] | None = None  # as in `Signature`


class Clock(Stored):
    """A replay clock or, under the empty name, the latest broker time that the engine has seen."""

    time: int


def machine_type(processor: Processor) -> type[Machine[Any]]:
    # Imported here so that each worker loads only its own core.
    if processor.name == "market":
        from streams.market.machine import Market

        return Market
    from streams.reconcile.machine import Hierarchy

    return Hierarchy


def state_codec(processor: Processor) -> StateCodec:
    return StateCodec(Clock, *machine_type(processor).stored)


class Engine:
    """Resumes from whatever `table` holds, and writes every change to it."""

    def __init__(
        self,
        processor: Processor,
        table: Table,
        *,
        prefix: str = "streams",
        partition: int = 0,
        partitions: int = 1,
        build: Build | None = None,
    ) -> None:
        self._kind = machine_type(processor)
        self._build = build or self._kind
        self._decoders = {topic: Decoder(*MESSAGES[topic]) for topic in processor.inputs}
        self._table = table
        self._prefix = prefix
        self._partition = partition
        self._partitions = partitions
        self._events: list[Event] = []
        self.machines: dict[str, Machine[Any]] = {}
        self._clocks = {"": Clock(0)}
        self._due: dict[str, int | None] = {}
        self._alarms: list[tuple[int, str]] = []  # a heap; entries that differ from _due are stale
        self._restore()

    def receive(self, record: Record) -> list[Event]:
        """Does all that was due by the record's time, then takes the record. Never raises."""
        self._advance(record.time)
        signature = self.signature_of(record)
        topic, message, reasons, notes = signature.topic, None, [], []
        try:
            message = self._decoders[record.topic](record.value)
            self._check_partition(message.subject)
            notes = self._take(message, signature)
        except Rejected as rejection:
            reasons = rejection.reasons
        except Exception as error:  # one record must not stop the other markets
            log.exception("%s offset %d failed", topic, record.offset)
            reasons = [Reason("internal_error", f"{type(error).__name__}; see the worker's log")]
        self._events.append(
            Receipt(
                topic=topic,
                partition=self._partition,
                offset=record.offset,
                received=to_datetime(record.time),
                status="rejected" if reasons else "accepted",
                reasons=reasons,
                notes=notes,
                name=message.subject if message else "",
                message_type=type_name(type(message)) if message else None,
                seller=getattr(message, "seller", None),
                gate=getattr(message, "gate", None),
                sequence=getattr(message, "sequence", None),
            )
        )
        return self._drain()

    def signature_of(self, record: Record) -> Signature:
        topic = f"{self._prefix}.{record.topic}"
        return Signature(topic, record.value or b"", record.signature, record.verdicts)

    def take(self, message: Message) -> list[Event]:
        """Takes an unsigned message with no record around it. Raises `Rejected`."""
        self._take(message, Signature())
        return self._drain()

    def advance(self, now: int, wakes: int | None = None) -> list[Event]:
        """Does what is due by this broker time. Earlier records then count as arriving now.

        With `wakes`, it stops after that many machines, and the clock stops there too.
        """
        self._advance(now, wakes)
        return self._drain()

    def due(self) -> int | None:
        """The broker time of the next gate or deadline."""
        while self._alarms and self._due[self._alarms[0][1]] != self._alarms[0][0]:
            heapq.heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else None

    def _restore(self) -> None:
        entries = defaultdict(list)
        for key, entry in self._table.items():
            if isinstance(entry, Clock):
                self._clocks[subject_of(key)] = entry
            else:
                entries[subject_of(key)].append(entry)
        for name, own in entries.items():
            self.machines[name] = self._build(name, self._table, self._events.append)
            self.machines[name].restore(own)
            self._set_alarm(name)

    def _drain(self) -> list[Event]:
        events = self._events.copy()
        self._events.clear()
        return events

    def _check_partition(self, name: str) -> None:
        if (
            self._partitions > 1
            and (home := partition_of(name, self._partitions)) != self._partition
        ):
            text = (
                f"{name!r} lives on partition {home}, not {self._partition}: key the record with "
                "that name and, with librdkafka or kcat, set partitioner=murmur2_random"
            )
            raise Rejected(Reason("wrong_partition", text))

    def _take(self, message: Message, signature: Signature) -> list[Reason]:
        name = message.subject
        if not isinstance(message, Definition) and name not in self.machines:
            raise Rejected(Reason(self._kind.unknown, f"{name!r} has no definition; apply one"))
        try:
            if isinstance(message, Definition):
                self._define(message, signature)
                return []
            notes = self.machines[name].handle(message, signature, self._now(name))
            return notes + self._tick(name, message) if isinstance(message, Tick) else notes
        finally:
            self._set_alarm(name)

    def _define(self, definition: Definition, signature: Signature) -> None:
        name, start = definition.name, definition.replay_from
        if machine := self.machines.get(name):
            machine.check_successor(definition, signature)
            if definition.sequence >= machine.definition.sequence:
                machine.define(definition, self._now(name))
            return
        if start and start.year not in limits.YEARS:
            raise Rejected(Reason("limit", "`replay_from` must lie in the years 1000 to 2999"))
        machine = self._build(name, self._table, self._events.append)
        machine.define(definition, to_millis(start) if start else self._now(name))
        self.machines[name] = machine
        if start:
            self._set_clock(name, to_millis(start))

    def _tick(self, name: str, tick: Tick) -> list[Reason]:
        if name not in self._clocks:
            raise Rejected(Reason("invalid", f"{name!r} runs on the broker's clock: no ticks"))
        if tick.time.year not in limits.YEARS:
            raise Rejected(Reason("limit", "`time` must lie in the years 1000 to 2999"))
        machine, target = self.machines[name], to_millis(tick.time)
        for _ in range(limits.WAKES_PER_TICK):
            due = machine.due()
            if due is None or due > target:
                self._set_clock(name, target)
                return []
            self._set_clock(name, due)
            machine.wake(self._now(name))
        text = f"a tick passes at most {limits.WAKES_PER_TICK} deadlines; the clock stands at"
        return [Reason("limit", f"{text} {to_text(self._now(name))}")]

    def _advance(self, now: int, wakes: int | None = None) -> None:
        # Each machine wakes at its own due time, so a backlog gives the events of a live run.
        woken = 0
        while (due := self.due()) is not None and due <= now:
            if woken == wakes:
                return
            woken += 1
            name = heapq.heappop(self._alarms)[1]
            self._due[name] = None
            self._set_clock("", due)
            try:
                self.machines[name].wake(self._now(name))
            except Exception as error:  # one market must not stop the others
                log.exception("%r failed at %s", name, to_text(due))
                self._events.append(Fault(name=name, error=type(error).__name__))
            else:
                self._set_alarm(name)
        self._set_clock("", now)

    def _now(self, name: str) -> int:
        return (self._clocks.get(name) or self._clocks[""]).time

    def _set_clock(self, name: str, time: int) -> None:
        if name not in self._clocks or time > self._clocks[name].time:
            self._clocks[name] = self._table[key_of(name, "clock")] = Clock(time)

    def _set_alarm(self, name: str) -> None:
        if name in self.machines and name not in self._clocks:
            due = self.machines[name].due()
            if due is not None and due != self._due.get(name):
                heapq.heappush(self._alarms, (due, name))
            self._due[name] = due


def run(processor: Processor, messages: Iterable[Message]) -> Iterator[Event]:
    """Replays unsigned history in process. A rejection is an `InputError`."""
    engine = Engine(processor, {})
    for message in messages:
        try:
            yield from engine.take(message)
        except Rejected as rejection:
            raise InputError(f"{message.subject}: {rejection}") from None
