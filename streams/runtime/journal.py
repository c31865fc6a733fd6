"""The order in which a partition took its inputs and gates, and the replay of that order.

Each transaction adds one entry. The inputs and the journal are enough to recompute every event
and all state, even where timing at a gate made a difference.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from streams.connection import Connection
from streams.engine import Engine, Record
from streams.errors import BrokerError
from streams.machine import Build
from streams.messages.common import Event
from streams.runtime.log import Log
from streams.state import Table
from streams.topics import Processor


class Run(msgspec.Struct, tag="run"):
    """Every record of an input from `first` to `last`, both included."""

    topic: str
    first: int
    last: int


class Advance(msgspec.Struct, tag="advance"):
    """This many gates and deadlines, the last of them due at this broker time."""

    time: int
    wakes: int


class Entry(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    number: int  # a partition's transactions count from 1
    partitions: int
    steps: list[Run | Advance] = []

    def note(self, step: Record | int) -> None:
        """Adds a record that was taken, or one wake at a due time."""
        last = self.steps[-1] if self.steps else None
        if isinstance(step, int):
            if isinstance(last, Advance):
                last.time, last.wakes = max(last.time, step), last.wakes + 1
            else:
                self.steps.append(Advance(step, 1))
        elif isinstance(last, Run) and last.topic == step.topic:
            last.last = step.offset
        else:
            self.steps.append(Run(step.topic, step.offset, step.offset))

    def offsets(self) -> dict[str, int]:
        """Where to go on, in each input that this entry took from."""
        return {step.topic: step.last + 1 for step in self.steps if isinstance(step, Run)}


class Replayed(NamedTuple):
    """One transaction, done again."""

    number: int
    offsets: dict[str, int]  # the next one of each input
    events: list[Event]


def check_partitions(written: int, partitions: int) -> None:
    if written != partitions:
        raise BrokerError(
            f"the topics had {written} partitions and now have {partitions}, which would split "
            "every market and hierarchy from its state; start again under another prefix"
        )


def replay(
    connection: Connection,
    processor: Processor,
    partition: int,
    partitions: int,
    table: Table,
    build: Build | None = None,
) -> Iterator[Replayed]:
    """Redoes a partition's transactions, up to the journal's present end, in an empty table."""
    log = Log(connection)
    engine = Engine(
        processor,
        table,
        prefix=connection.prefix,
        partition=partition,
        partitions=partitions,
        build=build,
    )
    # The inputs' ends are looked up later than the journal's, so they hold all that it names.
    entries = log.read(processor.journal, partition)
    inputs = {topic: log.records(processor, topic, partition) for topic in processor.inputs}
    offsets = dict.fromkeys(processor.inputs, 0)
    journal = f"{connection.topic(processor.journal)} partition {partition}"
    for number, message in enumerate(entries, start=1):
        try:
            entry = msgspec.json.decode(message.value() or b"", type=Entry)
        except msgspec.DecodeError as error:
            raise BrokerError(f"{journal}: entry {number} cannot be read: {error}") from None
        if entry.number != number:
            raise BrokerError(f"{journal} has entry {entry.number} where {number} belongs")
        check_partitions(entry.partitions, partitions)
        events: list[Event] = []
        for step in entry.steps:
            if isinstance(step, Advance):
                events += engine.advance(step.time, step.wakes)
                continue
            for record in _records(step, inputs[step.topic], journal):
                events += engine.receive(record)
        offsets = offsets | entry.offsets()
        yield Replayed(number, offsets, events)


def _records(run: Run, records: Iterator[Record], journal: str) -> Iterator[Record]:
    record = next(records, None)
    if record and record.offset == run.first:
        while record and record.offset <= run.last:
            yield record
            if record.offset == run.last:
                return
            record = next(records, None)
    raise BrokerError(
        f"{journal} names offsets {run.first} to {run.last} of {run.topic}, "
        "which are not the next records that the topic holds"
    )
