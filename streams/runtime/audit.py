"""Recomputes every payment from the inputs and the journal, and compares the rewards topic."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial
from itertools import chain, islice, takewhile
from typing import Literal, NamedTuple

import numpy as np

from streams.connection import Connection
from streams.machine import Build
from streams.market.machine import Market
from streams.market.ties import Precedent
from streams.messages.codec import Decoder, type_name
from streams.messages.common import Rejected
from streams.messages.market import Adjustment, Payment, Reward
from streams.runtime.admin import check_topics
from streams.runtime.journal import replay
from streams.runtime.log import Log
from streams.topics import MARKET

Kind = Literal["differs", "missing", "twice", "unexpected", "unreadable"]

_decode: Decoder[Payment] = Decoder(Reward, Adjustment)


class Finding(NamedTuple):
    kind: Kind
    text: str


@dataclass
class Audit:
    payments: int = 0  # recomputed
    transactions: int = 0
    findings: list[Finding] = field(default_factory=list)


def audit(connection: Connection, progress: Callable[[int, int], None] | None = None) -> Audit:
    """Safe to run beside live workers: it only reads."""
    partitions = check_topics(connection, MARKET)
    result, log = Audit(), Log(connection)
    for partition in range(partitions):
        own = _audit_partition(log, partition, partitions)
        if own.findings:  # the worker's processor may have broken a tie the other way
            build = partial(Market, precedent=_precedent(log, partition))
            own = _audit_partition(log, partition, partitions, build)
        result.payments += own.payments
        result.transactions += own.transactions
        result.findings += own.findings
        if progress:
            progress(partition + 1, partitions)
    return result


def _precedent(log: Log, partition: int) -> Precedent:
    @cache  # read when first asked, so that it reaches as far as the journal that is replayed
    def amounts() -> dict[str, tuple[Decimal, Decimal]]:
        found: dict[str, tuple[Decimal, Decimal]] = {}
        for record in log.read("rewards", partition):
            with suppress(Rejected):
                payment = _decode(record.value())
                if payment.amount.is_finite() and payment.shapley_amount.is_finite():
                    found.setdefault(payment.id, (payment.amount, payment.shapley_amount))
        return found

    return lambda id: amounts().get(id)


def _audit_partition(log: Log, partition: int, partitions: int, build: Build = Market) -> Audit:
    result = Audit()
    # Payments below this offset are certain to be in the journal that is read afterwards.
    covered = log.ends([("rewards", partition)])["rewards", partition]
    comparison = Comparison(partition, result.findings)
    published = takewhile(
        lambda record: (record.offset() or 0) < covered, log.read("rewards", partition)
    )
    for transaction in replay(log.connection, MARKET, partition, partitions, {}, build):
        result.transactions += 1
        for event in transaction.events:
            if isinstance(event, Payment):
                result.payments += 1
                comparison.expect(event)
                # In step with the replay, so that few payments wait for their match.
                for record in islice(published, 1):
                    comparison.see(record.offset() or 0, record.value())
    for record in chain(published, log.read("rewards", partition, covered)):
        comparison.see(record.offset() or 0, record.value())
    comparison.finish(covered)
    return result


class Comparison:
    """Matches recomputed payments with published ones, by id, in whatever order they come."""

    def __init__(self, partition: int, findings: list[Finding]) -> None:
        self._partition = partition
        self._findings = findings
        self._expected: dict[str, Payment] = {}
        self._unmatched: dict[str, Payment] = {}
        self._offsets: dict[str, int] = {}

    def expect(self, payment: Payment) -> None:
        self._expected[payment.id] = payment
        self._match(payment.id)

    def see(self, offset: int, value: bytes | None) -> None:
        try:
            payment = _decode(value)
        except Rejected as fault:
            self._findings.append(Finding("unreadable", f"{self._place(offset)}: {fault}"))
            return
        if payment.id in self._offsets:
            text = f"at {self._place(self._offsets[payment.id])} and again at offset {offset}"
            self._find("twice", payment, text)
            return
        self._offsets[payment.id] = offset
        self._unmatched[payment.id] = payment
        self._match(payment.id)

    def finish(self, covered: int) -> None:
        """Payments from offset `covered` on may be newer than the replay."""
        for payment in self._expected.values():
            self._find("missing", payment, f"is not on partition {self._partition}")
        for payment in self._unmatched.values():
            if (offset := self._offsets[payment.id]) < covered:
                self._find("unexpected", payment, f"at {self._place(offset)} follows from no input")

    def _match(self, id: str) -> None:
        if id in self._expected and id in self._unmatched:
            expected, published = self._expected.pop(id), self._unmatched.pop(id)
            if expected != published and (differences := list(_differences(expected, published))):
                text = f"at {self._place(self._offsets[id])}: {'; '.join(differences)}"
                self._find("differs", published, text)

    def _find(self, kind: Kind, payment: Payment, text: str) -> None:
        about = (
            f"{type_name(type(payment))} {payment.id} ({payment.amount} {payment.currency} to "
            f"{payment.seller!r} in {payment.market!r}, gate {payment.gate.isoformat()})"
        )
        self._findings.append(Finding(kind, f"{about} {text}"))

    def _place(self, offset: int) -> str:
        return f"partition {self._partition} offset {offset}"


def _differences(expected: Payment, published: Payment) -> Iterator[str]:
    """Money must agree exactly. The explanation's last digits may depend on the processor."""
    if type(expected) is not type(published):
        yield f"`type` should be {type_name(type(expected))}"
    for name in expected.__struct_fields__:
        right, found = getattr(expected, name), getattr(published, name)
        if name != "explanation" and right != found:
            yield f"`{name}` is {found} and should be {right}"
    for name in expected.explanation.__struct_fields__:
        right, found = getattr(expected.explanation, name), getattr(published.explanation, name)
        if len(right) != len(found) or not np.allclose(found, right, rtol=1e-6, atol=1e-9):
            yield f"`explanation.{name}` is {found} and should be {right}"
