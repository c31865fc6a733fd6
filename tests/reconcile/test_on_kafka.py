"""The reconciler worker on Apache Kafka."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_limits

from streams import engine
from streams.analysis import reconcile
from streams.analysis.issues import messages
from streams.analysis.reconciling import read_issues
from streams.client import Client
from streams.files import Dialect
from streams.limits import RECORD_BYTES
from streams.messages.hierarchy import HierarchyDefinition
from streams.messages.market import Forecast, MarketDefinition, MarketTick, OpenRound, Outcome
from streams.runtime.process import worker_process
from streams.runtime.replay import send_in_order
from streams.topics import MARKET, RECONCILER
from tests.reconcile.harness import Harness, base, definition, observation
from tests.reconcile.tables import TREE, edges_of, simulate
from tests.runtime.pipeline import all_published, answered, published, results, until


def test_the_same_tables_as_in_process(kafka):
    base, observed = simulate(hours=90, window=3, horizons=2)
    tables = base.sample(fraction=0.95, seed=0), observed.sample(fraction=0.95, seed=0)
    here, there = (reconcile(*tables, edges_of(TREE), broker=broker) for broker in (None, kafka))
    for name, table in here.tables.items():
        assert_frame_equal(there.tables[name], table, check_exact=True)


def large_history():
    """A hierarchy whose model does not fit in one Kafka record."""
    random = np.random.default_rng(0)
    edges = {f"pair{n}": [f"a{n}", f"b{n}"] for n in range(700)}
    leaves = [leaf for pair in edges.values() for leaf in pair]
    history = [definition(edges=edges, replay_from=base(0).issued)]
    for hour in range(4):
        forecasts = {node: random.normal(10 + 10 * (node in edges)) for node in [*edges, *leaves]}
        history.append(base(hour, **forecasts))
        history.append(observation(hour, **{leaf: random.normal(10) for leaf in leaves}))
    return history


def test_the_same_events_across_kill_9_with_state_larger_than_a_record(connection):
    large, harness = large_history(), Harness(defined=False)
    for message in large[:3]:
        harness.accept(message)
    assert max(map(len, harness.table.stored.values())) > RECORD_BYTES
    issues = read_issues(*simulate(hours=150, window=3, horizons=2), edges_of(TREE), Dialect())
    small = list(messages(issues))
    before, during, after = large[:5] + small[:60], small[60:120], large[5:] + small[120:]

    with worker_process(connection, RECONCILER) as worker:
        answered(connection, send_in_order(connection, before), worker)
        send_in_order(connection, during)
        worker.process.kill()
    send_in_order(connection, after)
    with worker_process(connection, RECONCILER) as worker:
        receipts = answered(connection, len(large) + len(small), worker)
    assert [receipt.accepted for receipt in receipts] == [True] * (len(large) + len(small))
    with threadpool_limits(1):
        expected = results(engine.run(RECONCILER, large + small))
    assert results(all_published(connection, RECONCILER)) == expected


def test_markets_for_farms_and_their_total_give_one_coherent_forecast(connection):
    medians = {"north": 30.0, "south": 50.0, "both": 100.0}
    hierarchy = HierarchyDefinition(
        name="coast",
        edges={"both": ["north", "south"]},
        resolution="PT1H",
        sources={node: f"{node}-market" for node in medians},
    )
    start = datetime.now(UTC).replace(microsecond=0)
    markets = [
        MarketDefinition(
            name=market, levels=[0.5], budget=Decimal(1), signatures=False, replay_from=start
        )
        for market in hierarchy.sources.values()
    ]
    gate = start + timedelta(seconds=1)
    times = [gate + timedelta(hours=12 + step) for step in range(24)]
    with (
        worker_process(connection, MARKET, wait=False),
        worker_process(connection, RECONCILER, wait=False) as worker,
        Client(connection) as client,
    ):
        assert all(receipt.accepted for receipt in client.apply(*markets, hierarchy))
        for node, market in hierarchy.sources.items():
            values = [medians[node]] * 24
            for message in (
                OpenRound(market=market, gate=gate, times=times),
                Forecast(
                    market=market, gate=gate, seller="s", sequence=1, levels=[0.5], values=[values]
                ),
                MarketTick(market=market, time=times[-1] + timedelta(hours=1)),
                Outcome(market=market, sequence=1, times=times, values=values),
            ):
                assert client.send(message).accepted
        until(lambda: len(published(connection, "issue-scores")) == 24, worker)
        (forecast,) = client.reconciled_forecasts("coast")
    assert (forecast.issued, forecast.missing, forecast.spans[0].times) == (gate, [], times)
    both, north, south = np.array(forecast.spans[0].values)
    np.testing.assert_allclose(north + south, both, rtol=1e-12)
    assert ((both > 80) & (both < 100)).all()
