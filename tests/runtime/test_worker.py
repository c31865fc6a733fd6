"""The worker on Apache Kafka: order, bad records, size and load."""

import asyncio
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from confluent_kafka import Producer

from streams import limits
from streams.client.kafka import producer, read
from streams.connection import Connection
from streams.engine import Engine, run
from streams.errors import InputError
from streams.messages.codec import Decoder, encode
from streams.messages.common import Fault
from streams.messages.market import CombinedForecast, Forecast, OpenRound, Outcome
from streams.runtime import journal
from streams.runtime.admin import admin_client
from streams.runtime.faust_app import LogEnds
from streams.runtime.log import Interrupted, Log
from streams.runtime.mock import create_mock_topics, mock_cluster
from streams.runtime.process import worker_process
from streams.runtime.replay import run_on_broker, send_in_order
from streams.runtime.transaction import output
from streams.topics import MARKET, RECONCILER
from tests.runtime.pipeline import (
    LEVELS,
    PARTITIONS,
    START,
    all_published,
    answered,
    definition,
    history,
    name_on,
    published,
    results,
    until,
)

NAMES = [name_on(0), name_on(1)]


def codes(receipts):
    return [reason.code for receipt in receipts for reason in receipt.reasons]


def live_round(name, gate):
    """What comes before the gate, and what comes after it."""
    values = {seller: [[n + 1.0], [n + 2.0], [n + 4.0]] for n, seller in enumerate("abc")}
    a, b, c = (
        Forecast(market=name, gate=gate, seller=seller, sequence=1, levels=LEVELS, values=own)
        for seller, own in values.items()
    )
    outcome = Outcome(market=name, sequence=1, times=[gate], values=[2.5])
    return [OpenRound(market=name, gate=gate, times=[gate]), a, b], [c, outcome]


def test_a_backlog_across_gates_gives_what_a_live_run_gives(connection):
    send_in_order(connection, [definition(name, replay_from=None) for name in NAMES])
    for _ in range(2):
        gate = datetime.now(UTC) + timedelta(seconds=2)
        rounds = [
            live_round(name, gate.replace(microsecond=0) + timedelta(seconds=1)) for name in NAMES
        ]
        send_in_order(connection, [message for before, _ in rounds for message in before])
        time.sleep((gate - datetime.now(UTC)).total_seconds() + 1.1)
        send_in_order(connection, [message for _, after in rounds for message in after])
    with worker_process(connection, MARKET) as worker:
        receipts = answered(connection, 22, worker)

    assert codes(receipts) == ["late"] * 4
    assert [reward.seller for reward in published(connection, "rewards")] == ["a", "b"] * 4
    log, live, replayed = Log(connection), [], []
    for number in range(PARTITIONS):
        engine = Engine(MARKET, {}, prefix=connection.prefix, partition=number, partitions=2)
        records = [r for topic in MARKET.inputs for r in log.records(MARKET, topic, number)]
        for record in sorted(records, key=lambda record: record.time):
            live += engine.receive(record)
        for transaction in journal.replay(connection, MARKET, number, PARTITIONS, {}):
            replayed += transaction.events
    assert list(map(encode, replayed)) == list(map(encode, live))
    assert sorted(map(encode, all_published(connection))) == sorted(map(encode, live))


def test_bad_records_get_receipts_and_stop_nothing(connection):
    good = [definition(NAMES[0]), *history(NAMES[:1], [0])]
    sender = Producer(connection.config() | {"message.max.bytes": limits.RECORD_BYTES})
    forecasts = connection.topic("forecasts")
    sender.produce(connection.topic("markets"), encode(good[0]), partition=1)
    for value in None, b"\xff", bytes(limits.MESSAGE_BYTES + 1):
        sender.produce(forecasts, value, partition=0, headers=[("signature", None)])
    sender.flush()
    for codec in "gzip", "snappy", "lz4", "zstd":
        compressing = Producer(connection.config() | {"compression.type": codec})
        compressing.produce(forecasts, b"[]" + b" " * 1000, partition=0)
        compressing.flush()
    send_in_order(connection, good)
    with worker_process(connection, MARKET) as worker:
        receipts = answered(connection, 8 + len(good), worker)
    assert codes(receipts) == [
        *["malformed"] * 2,
        "too_large",
        *["malformed"] * 4,
        "wrong_partition",
    ]
    assert [receipt.partition for receipt in receipts[-2:]] == [0, 1]
    assert results(all_published(connection)) == results(run(MARKET, good))


@pytest.mark.skipif(not shutil.which("kcat"), reason="needs kcat")
def test_a_header_that_is_not_text_stops_neither_worker_nor_replay(connection):
    good = [*map(definition, NAMES), *history(NAMES, [0])]
    send_in_order(connection, good[:5])
    kcat = ["kcat", "-P", "-b", connection.broker, "-t", connection.topic("forecasts"), "-p", "0"]
    subprocess.run([*kcat, "-H", b"\xff=1"], input=b"{}\n", check=True)
    send_in_order(connection, good[5:])
    with worker_process(connection, MARKET) as worker:
        assert codes(answered(connection, len(good) + 1, worker)) == ["malformed"]
    replayed = [
        event
        for number in range(PARTITIONS)
        for transaction in journal.replay(connection, MARKET, number, PARTITIONS, {})
        for event in transaction.events
    ]
    assert results(all_published(connection)) == results(replayed) == results(run(MARKET, good))


def test_a_sellers_own_transaction_neither_stalls_nor_withdraws_its_forecast(connection):
    messages = [definition(NAMES[0]), *history(NAMES[:1], [0], sellers=1)]
    send_in_order(connection, messages[:2])
    seller = Producer(connection.config() | {"transactional.id": connection.topic("seller")})
    seller.init_transactions(60)
    seller.begin_transaction()
    seller.produce(connection.topic("forecasts"), encode(messages[2]), partition=0)
    seller.flush()
    with worker_process(connection, MARKET) as worker:
        answered(connection, 3, worker)
        seller.abort_transaction(60)
        send_in_order(connection, messages[3:])
        answered(connection, len(messages), worker)
    assert [reward.amount for reward in published(connection, "rewards")] == [100]


def test_a_flood_on_one_partition_delays_no_other_and_leaves_no_state(connection):
    flood, sender = 60_000, producer(connection)
    for _ in range(flood):
        sender.produce(connection.topic("forecasts"), b"[" + b"0.5," * 50 + b"]", partition=0)
    sender.flush()
    messages = [definition(NAMES[1]), *history(NAMES[1:], range(3))]
    send_in_order(connection, messages)
    log = Log(connection)
    with worker_process(connection, MARKET) as worker:
        until(lambda: log.ends([("receipts", 0)])["receipts", 0] > flood, worker)
        assert worker.stop() == 0
        assert worker.log.read_text().count('"assigned"') == 1

    def written(partition):
        return [record.timestamp()[1] for record in log.read("market-state", partition)]

    assert results(published(connection, "rounds", "combined-forecasts", "rewards")) == results(
        run(MARKET, messages)
    )
    assert written(1)[-1] < written(0)[-1]
    assert len({record.key() for record in log.read("market-state", 0)}) == 2  # clock, checkpoint


def test_an_event_too_large_for_kafka_becomes_a_fault():
    fields = {"market": "m", "gate": START, "levels": LEVELS, "clock": "replay", "times": []}
    values = np.random.default_rng(0).random((1, 500_000))
    record = output(CombinedForecast(values=values, sellers=[], weights=[], **fields), 0, 1)
    assert record.topic == "receipts"
    assert "too large" in Decoder(Fault)(record.value).error


def test_a_replay_on_the_broker_equals_one_in_process_and_leaves_no_topics(kafka):
    messages = [*map(definition, NAMES), *history(NAMES, range(10))]
    admin = admin_client(Connection(kafka))
    before = set(admin.list_topics(timeout=30).topics)
    events = run_on_broker(MARKET, messages, kafka)
    first = next(events)
    own = {t for t in admin.list_topics(timeout=30).topics if t.startswith("replay-")} - before
    assert results([first, *events]) == results(run(MARKET, messages))
    until(lambda: own and not own & set(admin.list_topics(timeout=30).topics))


def test_a_rejection_ends_a_replay_on_the_broker(kafka):
    with pytest.raises(InputError, match="has no definition"):
        list(run_on_broker(MARKET, history(NAMES, [0]), kafka))


def test_the_worker_runs_on_the_mock_cluster():
    messages = [*map(definition, NAMES), *history(NAMES, range(2))]
    with mock_cluster() as address:
        create_mock_topics(connection := Connection(address), MARKET)
        send_in_order(connection, messages)
        with worker_process(connection, MARKET, mock=True) as worker:
            until(lambda: len(list(read(connection, "rewards"))) == 12, worker)


def test_the_reconciler_waits_for_the_feeds_transactions_and_skips_aborted_ones(connection):
    market = Producer(connection.config() | {"transactional.id": connection.topic("feeder")})
    market.init_transactions(60)

    def feed(value):
        market.begin_transaction()
        market.produce(connection.topic("market-feed"), value, partition=0)
        market.flush()

    feed(b"aborted")
    market.abort_transaction(60)
    feed(b"committed")
    time.sleep(0.002)
    sender = producer(connection)
    for partition in range(PARTITIONS):
        sender.produce(connection.topic("observations"), b"later", partition=partition)
    sender.flush()
    with worker_process(connection, RECONCILER) as worker:
        assert [receipt.partition for receipt in answered(connection, 1, worker)] == [1]
        market.commit_transaction(60)
        receipts = answered(connection, 3, worker)[:2]
    taken = [(receipt.topic.rpartition(".")[2], receipt.offset) for receipt in receipts]
    assert taken == [("market-feed", 2), ("observations", 0)]
    replay = journal.replay(connection, RECONCILER, 0, PARTITIONS, {})
    assert [event for transaction in replay for event in transaction.events] == receipts


def test_a_partition_with_no_leader_does_not_fail_those_that_ask_with_it(connection):
    send_in_order(connection, [definition(NAMES[1])])

    async def ask():
        ends = LogEnds(connection, MARKET)
        try:
            return await asyncio.gather(*map(ends, range(PARTITIONS + 1)), return_exceptions=True)
        finally:
            await ends._client.close()

    first, second, leaderless = asyncio.run(ask())
    assert first == {"markets": 0, "forecasts": 0, "outcomes": 0}
    assert second == first | {"markets": 1}
    assert isinstance(leaderless, Interrupted)
