"""Puts a partition's inputs, and its gates among them, into one order. Does no I/O.

Kafka orders nothing across topics. So a record is next only when each other topic has a later
record waiting, or was read to an end offset that was looked up after the record's time.
"""

import threading
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from streams.engine import Record

# A gate closes this many milliseconds late, so that it has passed on every broker even if their
# clocks differ a little.
MARGIN = 250
BUFFER_BYTES = 2_000_000  # per topic; beyond this, fetching waits
_RECORD_OVERHEAD = 200


class Batch(NamedTuple):
    """One fetch from one topic. Offsets between `start` and `end` that hold no input are gaps."""

    start: int
    end: int
    records: list[Record]
    highwater: int


def weight(record: Record) -> int:
    """About the memory that a record takes."""
    return len(record.value or b"") + len(record.signature or b"") + _RECORD_OVERHEAD


class _Input:
    def __init__(self, position: int) -> None:
        self.records: deque[Record] = deque()
        self.bytes = 0
        self.position = position  # the next offset to fetch
        self.highwater = position
        self.end = position  # every record stamped before `self.time` lies below this offset
        self.time = -1

    def may_hide(self, time: int) -> bool:
        """Whether an unread record could precede the other topics' records of this time."""
        return not self.records and (self.time < time or self.position < self.end)


class Merge:
    """Orders by append time, then by the order of `offsets`' topics, then by offset.

    One thread may `add` while another calls `pop`.
    """

    def __init__(self, offsets: Mapping[str, int]) -> None:
        self._inputs = {topic: _Input(offset) for topic, offset in offsets.items()}
        self._lock = threading.Lock()
        self.now = 0  # the broker's clock has shown at least this

    def wanted(self) -> dict[str, int]:
        """Where to fetch from, for each topic with room in its buffer."""
        return {t: own.position for t, own in self._inputs.items() if own.bytes < BUFFER_BYTES}

    def add(self, topic: str, batch: Batch) -> None:
        own = self._inputs[topic]
        if batch.start != own.position:  # asked for before the partition was last restored
            return
        self.now = max([self.now, *(record.time for record in batch.records)])
        size = sum(map(weight, batch.records))
        with self._lock:
            own.position, own.highwater = batch.end, batch.highwater
            own.records.extend(batch.records)
            own.bytes += size

    def mark(self, time: int, ends: Mapping[str, int]) -> None:
        """Notes end offsets that were looked up after the broker's clock had shown `time`."""
        for topic, end in ends.items():
            self._inputs[topic].time, self._inputs[topic].end = time, end

    def pop(self, due: int | None) -> Record | int | None:
        """The next record, or `due` if that comes first, or None while neither is certain."""
        with self._lock:
            record, time = self._candidate(due)
            if time is None:
                return None
            for own in self._inputs.values():
                if own.may_hide(time):
                    return None
            if record is None:
                return due
            own = self._inputs[record.topic]
            own.bytes -= weight(record)
            return own.records.popleft()

    def waiting(self, records: list[Record]) -> list[Record]:
        """Those of one batch's records that `pop` has not given yet."""
        with self._lock:
            own = self._inputs[records[0].topic]
            first = own.records[0].offset if own.records else own.position
        return [record for record in records if record.offset >= first]

    def awaited(self, due: int | None) -> int | None:
        """The time of the `mark` that `pop` waits for. None if only a fetch can help."""
        time = self._candidate(due)[1]
        silent = (own for own in self._inputs.values() if own.position >= own.end)
        return time if time is not None and any(own.may_hide(time) for own in silent) else None

    def outdated(self) -> bool:
        """Whether a silent topic was last marked before the latest record came."""
        return any(not own.records and own.time < self.now for own in self._inputs.values())

    def expecting(self) -> bool:
        """Whether a topic has yet to be fetched up to its marked end."""
        return any(own.position < own.end for own in self._inputs.values())

    def backlog(self) -> int:
        """How many offsets are yet to be taken."""
        return sum(
            len(own.records) + max(own.highwater - own.position, 0) for own in self._inputs.values()
        )

    def head(self) -> Record | None:
        """The earliest record that has been fetched."""
        first = None
        for own in self._inputs.values():
            if own.records and (first is None or own.records[0].time < first.time):
                first = own.records[0]
        return first

    def _candidate(self, due: int | None) -> tuple[Record | None, int | None]:
        """What seems to be next, and the time up to which the topics must be known for it."""
        record = self.head()
        if due is not None and (record is None or due <= record.time):
            return None, due + MARGIN
        return record, record.time if record else None
