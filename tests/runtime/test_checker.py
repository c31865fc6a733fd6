"""Signatures that are checked ahead of the engine: the same events, whoever checks."""

import logging
import weakref
from functools import partial

import psutil
import pytest

from streams.engine import Engine, Record
from streams.messages.codec import encode
from streams.messages.market import Seller
from streams.runtime.checker import BACKLOG, OFFERS, Checker
from streams.runtime.merge import Batch, Merge
from streams.runtime.process import worker_process
from streams.runtime.replay import send_in_order
from streams.signing import sign
from streams.times import to_millis
from streams.topics import MARKET
from tests.market import rig
from tests.runtime.pipeline import answered, until

NOW = to_millis(rig.START)
SELLERS = [Seller(name="a", keys=(rig.public("old"), rig.public("a"))), *rig.sellers("b")]


def checkers(parent):
    commands = {one: one.as_dict(["cmdline"], ad_value=())["cmdline"] for one in parent.children()}
    return [one for one, command in commands.items() if "streams.runtime.checker" in command]


def opened():
    market = rig.Rig(rig.signed_definition(sellers=SELLERS))
    market.accept(rig.open_round(0), by="client")
    return market


def backlog():
    """Honest, forged, unsigned and broken records, and last an honest one."""

    def signed(seller, signer, sequence, prefix="streams", **fields):
        value = encode(rig.forecast(0, seller, sequence=sequence, **fields))
        return value, sign(rig.key(signer), f"{prefix}.forecasts", value)

    honest, signature = signed("b", "b", 1)
    records = [
        signed("a", "b", 1),
        signed("a", "a", 1, prefix="test"),
        signed("nobody", "client", 1),
        signed("a", "a", 1, market="other"),
        (honest.replace(b"10.0", b"11.0"), signature),
        (honest, None),
        (honest, b"\xff"),
        (b"\xff", signature),
        (b'{"market": "\xff"}', signature),
        (b'{"x":' + b"[" * 100_000, signature),
        (None, signature),
        *(signed("a", "a", sequence) for sequence in range(BACKLOG)),
    ]
    return [Record("forecasts", n, NOW, *record, {}) for n, record in enumerate(records)]


def offer(checker, engine, records, taken=0):
    merge = Merge({"forecasts": 0})
    merge.add("forecasts", Batch(0, len(records), records, len(records)))
    for _ in range(taken):
        merge.pop(None)
    checker.offer(engine, merge, records)
    return weakref.ref(merge)


@pytest.fixture
def checker():
    yield Checker()
    for child in checkers(psutil.Process()):
        child.kill()


def events(engine: Engine, records):
    return [encode(event) for record in records for event in engine.receive(record)]


def test_verdicts_change_no_event(checker):
    engine, records = opened().engine, backlog()
    offer(checker, engine, records)
    until(lambda: records[-1].verdicts)
    assert records[0].verdicts == {rig.public("old"): False, rig.public("a"): False}
    assert records[-1].verdicts == {rig.public("old"): False, rig.public("a"): True}
    found = events(engine, records)
    assert found == events(opened().engine, backlog())
    assert sum(b'"accepted"' in event for event in found) == BACKLOG


def test_the_engine_takes_a_verdict_for_its_own_check():
    honest = backlog()[-1]._replace(verdicts={rig.public("a"): False})
    assert rig.codes(*opened().engine.receive(honest)) == ["bad_signature"]


def test_a_key_that_was_replaced_after_its_verdict_does_not_count(checker):
    market, records = opened(), backlog()
    offer(checker, market.engine, records)
    until(lambda: records[-1].verdicts)
    replaced = [Seller(name="a", keys=(rig.public("new"),))]
    market.accept(rig.signed_definition(sellers=replaced, sequence=1))
    assert rig.codes(*market.engine.receive(records[-1])) == ["bad_signature"]


def test_what_the_engine_has_taken_is_not_checked_again(checker):
    records = backlog()
    offer(checker, opened().engine, records, taken=len(records) - 1)
    until(lambda: records[-1].verdicts)
    assert not any(record.verdicts for record in records[:-1])


def test_a_checker_that_gets_no_time_keeps_few_batches_in_memory(checker):
    engine, records = opened().engine, backlog()
    offer(checker, engine, records)
    until(lambda: records[-1].verdicts)
    checkers(psutil.Process())[0].suspend()
    offered = [offer(checker, engine, records) for _ in range(5 * OFFERS)]
    assert sum(merge() is not None for merge in offered) <= OFFERS + 1


def test_a_killed_checker_leaves_the_work_to_the_engine(checker, caplog):
    engine, first, second = opened().engine, backlog(), backlog()
    offer(checker, engine, first)
    until(lambda: first[-1].verdicts)
    checkers(psutil.Process())[0].kill()
    with caplog.at_level(logging.WARNING):
        offer(checker, engine, second)
        until(lambda: "checks all signatures itself" in caplog.text)
    assert events(engine, second) == events(opened().engine, backlog())


def test_a_backlog_starts_one_checker_which_ends_with_its_worker(connection):
    definition = rig.signed_definition(replay_from=rig.START)
    forecasts = [rig.forecast(0, "a", sequence=sequence) for sequence in range(300)]
    forged = set(range(0, len(forecasts), 7))
    send_in_order(connection, [definition, rig.open_round(0)], lambda _: rig.key("client"))
    send_in_order(connection, forecasts, lambda m: rig.key("b" if m.sequence in forged else "a"))
    with worker_process(connection, MARKET) as worker:
        receipts = answered(connection, 2 + len(forecasts), worker)
        (child,) = until(partial(checkers, psutil.Process(worker.process.pid)))
        worker.process.kill()
        until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert {receipt.sequence for receipt in receipts if not receipt.accepted} == forged
