"""A partition's table as records of its compacted state topic."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from streams.errors import BrokerError
from streams.runtime.faust_app import TrackedTable
from streams.state import StateCodec

PART_BYTES = 1_000_000
# An entry's records are keyed "<its key>\n<part>", and its key holds no line break.
CHECKPOINT_KEY = b"checkpoint"

Change = tuple[bytes, bytes | None]  # a record's key and value; None deletes


class Checkpoint(msgspec.Struct, kw_only=True):
    """Where the stored state stands."""

    version: Literal[1] = 1
    number: int  # of the last journal entry
    partitions: int
    offsets: dict[str, int]  # the next one of each input
    records: int = 0  # that the table takes up: a restore that finds fewer knows of a loss


class Store:
    def __init__(self, table: TrackedTable, codec: StateCodec) -> None:
        self.table = table
        self._codec = codec
        self._parts: Counter[str] = Counter()  # how many records each key has on the topic
        self._records = 0

    def load(self, changes: Iterable[Change]) -> Checkpoint | None:
        """Fills the table from the topic's records. If some are lost, it leaves the table empty."""
        latest: dict[bytes, bytes] = {}
        for key, value in changes:
            if value is None:
                latest.pop(key, None)
            else:
                latest[key] = value
        for key in latest:
            name, separator, part = key.decode().partition("\n")
            if separator:
                self._parts[name] = max(self._parts[name], int(part) + 1)
        self._records = self._parts.total()
        checkpoint = _checkpoint(latest.get(CHECKPOINT_KEY))
        if not checkpoint or checkpoint.records != sum(b"\n" in key for key in latest):
            return None
        for name, count in self._parts.items():
            data = b"".join(latest.pop(_key(name, part)) for part in range(count))
            try:
                self.table[name] = self._codec.decode(data)
            except msgspec.DecodeError as error:
                raise BrokerError(f"this release cannot read the state {name!r}: {error}") from None
        self.table.dirty.clear()
        return checkpoint

    def discard(self) -> None:
        """Empties the table. The next changes delete whatever is not written again by then."""
        self.table.clear()
        self.table.dirty.update(self._parts)

    def changes(self, checkpoint: Checkpoint) -> Iterator[Change]:
        """The records that bring the topic up to date with the table, the checkpoint last."""
        for name in self.table.dirty:
            entry = self.table.entries.get(name)
            data = b"" if entry is None else self._codec.encode(entry)
            starts = range(0, len(data), PART_BYTES)
            for part, start in enumerate(starts):
                yield _key(name, part), data[start : start + PART_BYTES]
            before = self._parts.pop(name, 0)
            for part in range(len(starts), before):
                yield _key(name, part), None
            if starts:
                self._parts[name] = len(starts)
            self._records += len(starts) - before
        self.table.dirty.clear()
        checkpoint.records = self._records
        yield CHECKPOINT_KEY, msgspec.json.encode(checkpoint)


def _key(name: str, part: int) -> bytes:
    return f"{name}\n{part}".encode()


def _checkpoint(value: bytes | None) -> Checkpoint | None:
    try:
        return msgspec.json.decode(value, type=Checkpoint) if value else None
    except msgspec.DecodeError as error:
        raise BrokerError(f"this release cannot read the stored checkpoint: {error}") from None
