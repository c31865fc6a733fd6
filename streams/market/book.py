"""A market's entries, indexed in memory. Every write to the table goes through here."""

import heapq
from collections.abc import Iterable

import numpy as np

from streams.arrays import Ints
from streams.market.entries import (
    Definitions,
    Lock,
    Paid,
    Published,
    Round,
    Standing,
    Submission,
    Unclaimed,
)
from streams.market.outcomes import Outcomes
from streams.state import Stored, Table, key_of


class Book:
    def __init__(self, name: str, table: Table) -> None:
        self._name = name
        self._table = table
        self.definitions = Definitions([], {})
        self.standing: Standing | None = None
        self.unclaimed = Outcomes.unknown(np.empty(0, np.int64))
        self.locked_until = int(np.iinfo(np.int64).min)
        self.rounds: dict[int, Round] = {}
        self.submissions: dict[int, dict[str, Submission]] = {}  # has a key per open round
        self.published: dict[int, Published] = {}
        self.paid: dict[int, Paid] = {}
        self._reach: dict[int, tuple[int, int]] = {}  # each round's first and last step
        self._agenda: list[tuple[int, int]] = []  # a heap of (due, gate); may hold stale pairs

    def restore(self, entries: Iterable[Stored]) -> None:
        for entry in entries:
            self._index(entry)

    def save(self, entry: Stored) -> None:
        self._index(entry)
        self._table[self._key(entry)] = entry

    def withdraw(self, submission: Submission) -> None:
        del self.submissions[submission.gate][submission.seller]
        del self._table[self._key(submission)]

    def clear_submissions(self, gate: int) -> None:
        for submission in self.submissions.pop(gate, {}).values():
            del self._table[self._key(submission)]

    def drop(self, round: Round) -> None:
        self.clear_submissions(round.gate)
        del self._reach[round.gate]
        for index in (self.rounds, self.published, self.paid):
            if entry := index.pop(round.gate, None):
                del self._table[self._key(entry)]

    def open_rounds(self) -> list[Round]:
        return [self.rounds[gate] for gate in sorted(self.submissions)]

    def subscribers(self) -> list[str]:
        return [name for name, each in self.definitions.subscriptions.items() if each.active]

    def overlapping(self, times: Ints) -> list[Round]:
        """The rounds that may share a step with these ascending times, oldest first."""
        start, end = int(times[0]), int(times[-1])
        gates = [
            gate for gate, (first, last) in self._reach.items() if first <= end and start <= last
        ]
        return [self.rounds[gate] for gate in sorted(gates)]

    def next_due(self) -> Round | None:
        while self._agenda:
            due, gate = self._agenda[0]
            if (round := self.rounds.get(gate)) and round.due == due:
                return round
            heapq.heappop(self._agenda)
        return None

    def _key(self, entry: Stored) -> str:
        kind = type(entry).__name__
        if isinstance(entry, Submission):
            return key_of(self._name, kind, entry.gate, entry.seller)
        if isinstance(entry, (Round, Published, Paid)):
            return key_of(self._name, kind, entry.gate)
        return key_of(self._name, kind)

    def _index(self, entry: Stored) -> None:
        match entry:
            case Submission():
                self.submissions.setdefault(entry.gate, {})[entry.seller] = entry
            case Round():
                self._index_round(entry)
            case Published():
                self.published[entry.gate] = entry
            case Paid():
                self.paid[entry.gate] = entry
            case Standing():
                self.standing = entry
            case Unclaimed():
                self.unclaimed = entry.outcomes
            case Lock():
                self.locked_until = entry.until
            case Definitions():
                self.definitions = entry

    def _index_round(self, round: Round) -> None:
        self.rounds[round.gate] = round
        self._reach[round.gate] = int(round.times[0]), int(round.times[-1])
        if round.phase == "open":
            self.submissions.setdefault(round.gate, {})
        heapq.heappush(self._agenda, (round.due, round.gate))
        if len(self._agenda) > 4 * len(self.rounds):
            self._agenda = sorted((each.due, each.gate) for each in self.rounds.values())
