"""The client and the commands around it, against real workers."""

import csv
import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from msgspec.structs import replace

from streams.client import Client, Connection, NoReceipt, create_key, public_key
from streams.client.kafka import producer as new_producer
from streams.errors import InputError
from streams.messages.codec import encode
from streams.messages.hierarchy import HierarchyDefinition
from streams.messages.market import MarketTick, Seller
from streams.runtime.admin import admin_client, create_topics
from streams.runtime.audit import audit
from streams.runtime.process import worker_process
from streams.runtime.replay import send_in_order
from streams.topics import MARKET, RECONCILER, partition_of
from tests.kafka_fixtures import delete_topics, fresh_prefix
from tests.market import rig
from tests.market.rig import HOUR, START, codes, gate, steps
from tests.market.test_ties import amounts, payments, stir_dust, twins
from tests.runtime.pipeline import answered, published

VALUES = np.add.outer([-2.0, 0.0, 2.0], 10 + np.arange(4))


@pytest.fixture(scope="module")
def platform(kafka):
    connection = Connection(kafka, fresh_prefix())
    create_topics(connection, 2)
    with worker_process(connection, MARKET), worker_process(connection, RECONCILER):
        yield connection
    delete_topics(connection)


def streams(connection, *arguments):
    command = [sys.executable, "-m", "streams", *map(str, arguments)]
    return subprocess.run(command, env=connection.environment(), capture_output=True, text=True)


def play(client, market, days=1):
    """Two sellers, on a replay clock."""
    client.apply(rig.definition(name=market, replay_from=START))
    for day in range(days):
        messages = [
            rig.forecast(day, "=a", market=market),
            rig.forecast(day, "b", 14, market=market),
        ]
        client.open_round(market, gate(day), steps(day))
        client.send_all(messages)
        client.send(MarketTick(market=market, time=gate(day)))
        client.publish_outcomes(market, steps(day), VALUES[1])


def test_forged_replayed_late_and_unknown_messages_get_their_reasons(platform):
    soon = datetime.now(UTC) + HOUR
    with Client(platform, rig.key("client")) as client, Client(platform, rig.key("a")) as seller:
        assert client.apply(rig.signed_definition(name="signed"))[0].accepted
        assert client.open_round("signed", soon, [soon + n * HOUR for n in range(4)]).accepted
        own = rig.forecast(0, "a", market="signed", gate=soon)
        sent = [own, own, *(replace(own, seller=name) for name in "bz"), replace(own, gate=START)]
        assert [codes(receipt) for receipt in seller.send_all(sent)] == [
            [],
            ["duplicate"],
            ["bad_signature"],
            ["unknown_seller"],
            ["late"],
        ]


def test_a_seller_lists_checks_and_submits_arrays_or_frames(platform):
    with Client(platform) as client:
        client.apply(rig.definition(name="frames", replay_from=START))
        for day in 1, 0:
            client.open_round("frames", gate(day), steps(day))
        round, later = client.open_rounds("frames")
        assert (round.gate, later.gate) == (gate(0), gate(1))
        assert client.check(round, "a", VALUES) == []
        assert "3 levels" in client.check(round, "a", VALUES.T)[0].text
        wide = pd.DataFrame(
            {"time": round.times, "q90": VALUES[2], "q10": VALUES[0], "q50": VALUES[1]}
        )
        assert "2026-01-02T03:00" in client.check(round, "a", wide[:3])[0].text
        for seller, values in ("a", VALUES), ("b", wide), ("c", pl.from_pandas(wide[::-1])):
            assert client.submit(round, seller, values).accepted
        client.send(MarketTick(market="frames", time=gate(0)))
        (combined,) = client.combined_forecasts("frames")
        assert combined.sellers == ["a", "b", "c"] and np.allclose(combined.values, VALUES)
        client.publish_outcomes(
            "frames", wide["time"], wide["q50"], gate=gate(0), budget=Decimal(9)
        )
        assert next(client.rewards("frames", "b", follow=True)).amount == 3
        assert client.open_rounds("frames") == [later]


def test_base_forecasts_and_observations_go_in_as_tables(platform):
    shape = {"edges": {"total": ["a", "b"]}, "resolution": "PT1H", "spans": ["PT2H"]}
    times = [START, START + HOUR]
    rows = [
        (START, node, span, time, value * scale)
        for node, scale in (("b", 2), ("total", 3), ("a", 1))
        for span, time, value in (
            ("PT1H", times[1], 5.0),
            ("PT1H", times[0], 3.0),
            ("PT2H", START, 8.0),
        )
    ]
    base = pl.DataFrame(rows, ["issued", "node", "span", "time", "value"], orient="row")
    with Client(platform) as client:
        client.apply(HierarchyDefinition(name="net", signatures=False, replay_from=START, **shape))
        with pytest.raises(InputError, match="no period of PT2H starts at 2026-01-01T01:00"):
            client.publish_base_forecasts("net", base.with_columns(span=pl.lit("PT2H"), value=1.0))
        for part in base.filter(node="a"), base.filter(pl.col("node") != "a"):
            assert client.publish_base_forecasts("net", part)[0].accepted
        (forecast,) = client.reconciled_forecasts("net")
        hourly = dict(zip(forecast.nodes, forecast.spans[0].values, strict=True))
        assert hourly["b"] == pytest.approx([6, 10]) and hourly["total"] == pytest.approx([9, 15])
        meters = pl.DataFrame({"time": times, "a": [3.0, 5.0], "b": [6.0, 9.0]})
        assert client.publish_observations("net", meters)[0].accepted
        (scored,) = client.events("issue-scores", "net")
        assert sum(score.base_squared_error for score in scored.scores) == 4


def test_a_source_that_was_misspelt_or_dropped_does_not_haunt_later_definitions(platform):
    def apply(**sources):
        fields = {"edges": {"total": ["a", "b"]}, "resolution": "PT1H", "signatures": False}
        receipts = client.apply(HierarchyDefinition(name="fed", sources=sources, **fields))
        return [(receipt.name, *codes(receipt)) for receipt in receipts[1:]]

    with Client(platform) as client:
        client.apply(rig.definition(name="source"))
        assert apply(a="sorce") == [("sorce", "unknown_market")]
        assert apply(a="source") == [("source",)]
        assert apply() == [("source",)]
        assert not list(client.events("markets", "source"))[-1].active
        assert apply() == []


def test_send_checks_signs_and_reports(platform, tmp_path):
    path, file = tmp_path / "acme.key", tmp_path / "today.csv"
    acme = Seller(name="acme", keys=(public_key(create_key(path)),))
    with Client(platform, rig.key("client")) as client:
        client.apply(rig.signed_definition(name="shell", sellers=[acme], replay_from=START))
        client.open_round("shell", gate(0), steps(0)[:2])
    send = "send", "forecasts", file, "--market", "shell", "--seller", "acme", "--gate", "next"
    file.write_text("Time;Q10;Q50;Q90\n2026-01-02T00:00Z;1,5;2,5;3,5\n")
    checked = streams(platform, *send, "--check")
    assert checked.returncode == 1 and "lack a value: 2026-01-02T01:00" in checked.stdout
    file.write_text(file.read_text() + "2026-01-02T01:00Z;1,5;2,5;3,5\n")
    unsigned = streams(platform, *send)
    assert unsigned.returncode == 1 and "unsigned" in unsigned.stdout
    assert streams(platform, *send, "--key", path).stdout.startswith("accepted")


def test_a_statement_is_safe_in_a_spreadsheet(platform):
    with Client(platform) as client:
        play(client, "billed", days=2)
    printed = streams(platform, "statement", "--market", "billed", "--format", "csv").stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [(row["seller"], row["rank"], row["rounds"]) for row in rows] == [
        ("'=a", "1", "2"),
        ("b", "2", "2"),
    ]
    assert str(sum(Decimal(row["total"]) for row in rows)) == "200.00"


def test_apply_reports_what_a_running_worker_refuses(platform, tmp_path):
    file = tmp_path / "market.toml"
    file.write_text('[[market]]\nname="applied"\nsignatures=false\nlevels=[0.5]\nbudget=1\n')
    assert streams(platform, "apply", file).stdout.startswith("accepted")
    file.write_text(file.read_text() + 'currency="DKK"\n')
    refused = streams(platform, "apply", file)
    assert refused.returncode == 1 and "`currency`" in refused.stdout


def test_without_a_worker_the_message_is_kept_and_the_error_says_so(connection):
    with Client(connection) as client:
        with pytest.raises(NoReceipt, match="when a worker is running"):
            client.send(rig.definition(), timeout=0.3)
        assert list(client.events("markets")) == [rig.definition()]


def test_the_audit_passes_honest_books_and_names_each_tampering(connection):
    with worker_process(connection, MARKET), Client(connection) as client:
        play(client, "wind", days=3)
        client.publish_outcomes("wind", steps(2), VALUES[1] + 4)
        assert "recomputed 8 payments" in streams(connection, "audit").stdout
        payments = list(client.rewards())
    # Kafka cannot edit a record, so the rewards are deleted and written again.
    changed = replace(payments[1], amount=payments[1].amount + Decimal("0.01"))
    tampered = [changed, *payments[2:], payments[3], replace(payments[4], id="invented")]
    topic, producer = connection.topic("rewards"), new_producer(connection)
    partition = partition_of("wind", 2)
    delete_records(connection, topic, partition)
    for value in [*map(encode, tampered), json.dumps({"amount": 1}).encode()]:
        producer.produce(topic, value, "wind", partition)
    producer.flush()
    findings = {finding.kind: finding.text for finding in audit(connection).findings}
    assert findings.keys() == {"missing", "differs", "twice", "unexpected", "unreadable"}
    for kind, payment in ("missing", payments[0]), ("differs", changed), ("twice", payments[3]):
        assert payment.id in findings[kind]
    assert streams(connection, "audit").returncode == 1


def test_the_audit_passes_a_tie_that_another_processor_broke_the_other_way(connection, monkeypatch):
    messages = list(twins())
    send_in_order(connection, messages)
    with worker_process(connection, MARKET) as worker:
        answered(connection, len(messages), worker)
    stir_dust(monkeypatch)
    assert amounts(payments(messages)) != amounts(published(connection, "rewards"))
    assert audit(connection).findings == []


def delete_records(connection, topic, partition):
    admin = admin_client(connection)
    for future in admin.delete_records([TopicPartition(topic, partition, OFFSET_END)]).values():
        future.result()
