"""A replay follows the published payments where sellers tie for a cent, and nowhere else."""

from decimal import Decimal
from functools import partial
from itertools import permutations

import numpy as np
import pytest

from streams.engine import Engine
from streams.market import payoff
from streams.market.machine import Market
from streams.messages.market import MarketTick, Payment
from streams.messages.methods import MarketMethod
from streams.topics import MARKET
from tests.market import rig

CENT = Decimal("0.01")


def twins(method="adaptive", centres=(10.3, 10.3, 10.3, 11.7, 8.9), days=12):
    """Three sellers submit the same. One is sometimes absent, and some outcomes are corrected."""
    yield rig.definition(method=MarketMethod(name=method), replay_from=rig.START)
    for day in range(days):
        yield rig.open_round(day)
        for number, centre in list(enumerate(centres))[day % 4 == 3 :]:
            yield rig.forecast(day, f"s{number}", centre)
        yield MarketTick(market="wind", time=rig.gate(day))
        yield rig.outcome(day, 9 + day % 3)
        if day % 2:
            yield rig.outcome(day, 12.5, sequence=2)


def payments(messages, published=None):
    build = partial(Market, precedent=published.get) if published else None
    engine = Engine(MARKET, {}, build=build)
    return [e for message in messages for e in engine.take(message) if isinstance(e, Payment)]


def amounts(paid):
    return {payment.id: (payment.amount, payment.shapley_amount) for payment in paid}


def stir_dust(monkeypatch):
    """As another processor would."""
    split = payoff._split

    def stirred(*claims):
        random = np.random.default_rng(0)
        return [part * (1 + 1e-14 * random.normal(size=part.shape)) for part in split(*claims)]

    monkeypatch.setattr(payoff, "_split", stirred)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("centres", [(10.3, 10.3, 10.3, 11.7, 8.9), (10.3,) * 7, (10.3,) * 4])
def test_a_replay_with_other_last_bits_pays_what_was_paid(method, centres, monkeypatch):
    published = amounts(payments(twins(method, centres)))
    stir_dust(monkeypatch)
    assert amounts(payments(twins(method, centres))) != published
    assert amounts(payments(twins(method, centres), published)) == published


def test_a_cent_that_is_moved_between_sellers_who_do_not_tie_is_not_followed():
    messages = list(twins(centres=(10.3, 11.7, 8.9, 9.6), days=3))
    paid = payments(messages)
    for giver, taker in permutations(paid, 2):
        tampered = amounts(paid)
        tampered[giver.id] = giver.amount - CENT, giver.shapley_amount
        tampered[taker.id] = taker.amount + CENT, taker.shapley_amount
        assert amounts(payments(messages, tampered)) == amounts(paid)


@pytest.mark.parametrize("change", [(CENT, 0), (0, CENT), (Decimal("1e400"), 0)])
def test_any_other_change_to_a_twin_is_not_followed(change):
    paid = payments(twins(days=2))
    tampered = amounts(paid)
    tampered[paid[0].id] = paid[0].amount + change[0], paid[0].shapley_amount + change[1]
    assert amounts(payments(twins(days=2), tampered)) == amounts(paid)
