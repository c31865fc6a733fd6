"""Checks the signatures in a market worker's backlog ahead of its engine, on a spare core.

The engine never waits for this: it checks whatever has no verdict yet. A verdict is a fact about
a record and a key, so no event depends on who found it.

A thread would have to win back Python's lock after every check, so a child process does the work.
"""

import logging
import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, cast

import msgspec

from streams.engine import Engine, Record
from streams.runtime.merge import Merge
from streams.signing import Signature

if TYPE_CHECKING:
    from streams.market.machine import Market

logger = logging.getLogger(__name__)

BACKLOG = 8  # records in one fetch: the engine is through fewer before an answer could come
OFFERS = 16  # batches that wait for the child; older ones are left to the engine

Question = tuple[Signature, tuple[str, ...]]  # with the keys that may have signed


class _Author(msgspec.Struct):
    market: str
    seller: str | None = None


_author_of = msgspec.json.Decoder(_Author).decode


class Checker:
    """Its process starts with the first backlog, and ends with the worker, however that ends."""

    def __init__(self) -> None:
        # The newest first: the engine may get to the oldest before a verdict does.
        self._offers: deque[tuple[Engine, Merge, list[Record]]] = deque(maxlen=OFFERS)
        self._offered = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def offer(self, engine: Engine, merge: Merge, records: list[Record]) -> None:
        """Takes a batch that waits in `merge`, and fills in its `verdicts` if there is time."""
        if len(records) < BACKLOG or not records[-1].signature:
            return
        if self._thread.ident is None:
            self._thread.start()
        if self._thread.is_alive():
            self._offers.append((engine, merge, records))
            self._offered.set()

    def _run(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        try:
            ours, theirs = Pipe()
            with theirs:  # in a group of its own, so that Ctrl-C is for the worker alone
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            with process, ours:
                while self._offered.wait():
                    self._offered.clear()
                    while self._offers:
                        _ask(ours, *self._offers.pop())
        except (OSError, EOFError) as error:
            logger.warning("the engine now checks all signatures itself: %r", error)


def _ask(child: Connection, engine: Engine, merge: Merge, records: list[Record]) -> None:
    questions: list[Question] = []
    verdicts = []
    for record in merge.waiting(records):
        if record.signature and record.verdicts is not None and (keys := _keys(engine, record)):
            questions.append((engine.signature_of(record), keys))
            verdicts.append(record.verdicts)
    if questions:
        child.send_bytes(msgspec.msgpack.encode(questions))
        for known, found in zip(verdicts, msgspec.msgpack.decode(child.recv_bytes()), strict=True):
            known.update(found)


def _keys(engine: Engine, record: Record) -> tuple[str, ...]:
    """A guess: the definition may change before the record's turn comes."""
    try:
        author = _author_of(record.value or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()
    market = cast("Market | None", engine.machines.get(author.market))
    return market.likely_keys(author.seller) if market else ()


def _answer(worker: Connection) -> None:
    os.nice(10)  # where no core is spare, the engine comes first
    decode = msgspec.msgpack.Decoder(list[Question]).decode
    with suppress(EOFError, OSError):
        while True:
            answers = [_verdicts(*question) for question in decode(worker.recv_bytes())]
            worker.send_bytes(msgspec.msgpack.encode(answers))


def _verdicts(signature: Signature, keys: tuple[str, ...]) -> dict[str, bool]:
    verdicts = {}
    for key in keys:
        verdicts[key] = signature.is_by(key)
        if verdicts[key]:
            break
    return verdicts


if __name__ == "__main__":
    _answer(Connection(sys.stdin.fileno()))
