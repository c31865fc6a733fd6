"""The life of a round. Every transition is in this file.

open ──gate──► closed ──all outcomes, or some by the deadline──► paid ──window──► dropped
  │               └──nobody present (empty), or no outcome (void)──► dropped  │ ▲
  └──its schedule changes (cancelled)──► dropped                    correction └─┘
"""

from hashlib import blake2b

import numpy as np

from streams import limits
from streams.arrays import Floats, Ints
from streams.machine import Emit
from streams.market import events, learner, ties
from streams.market.book import Book
from streams.market.entries import Lock, Paid, Published, Round, Standing
from streams.market.money import allocate
from streams.market.outcomes import Outcomes
from streams.market.rules import Rules, Terms
from streams.messages.market import MarketDefinition
from streams.times import Duration


class Rounds:
    def __init__(self, book: Book, emit: Emit, precedent: ties.Precedent | None) -> None:
        self._book = book
        self._emit = emit
        self._precedent = precedent

    @property
    def _market(self) -> MarketDefinition:
        return self._book.definitions.timeline[-1]

    def open(
        self, gate: int, times: Ints, terms: Terms, *, scheduled: bool, budget: int | None = None
    ) -> None:
        outcomes = Outcomes.unknown(times)
        outcomes.update(self._book.unclaimed)
        for other in self._book.overlapping(times):
            outcomes.update(other.outcomes)
        self.announce(Round(gate, terms, outcomes, scheduled, due=gate, stated_budget=budget))

    def announce(self, round: Round) -> None:
        self._book.save(round)
        self._emit(events.opened(self._market, round))

    def cancel(self, round: Round, now: int) -> None:
        self._book.drop(round)
        self._emit(events.unpaid(self._market, round, "cancelled", [], now))

    def close(self, round: Round, rules: Rules, now: int) -> None:
        """The gate: combines what has been submitted, without waiting for any outcome."""
        submissions = self._book.submissions[round.gate]
        sellers = sorted(filter(rules.admits, submissions))
        combination = None
        if sellers:
            standing = self._standing(round.terms)
            if rules.retired:
                learner.forget(standing.learner, rules.retired)
            forecasts = np.array([submissions[seller].quantiles for seller in sellers])
            combination = learner.combine(standing.learner, sellers, forecasts)
            self._book.save(standing)
            self._book.save(Published(round.gate, combination))
        self._book.clear_submissions(round.gate)
        round.phase = "closed"
        round.due = Duration.parse(round.terms.deadline).after(max(now, int(round.times[-1])))
        forecast = events.combined(self._market, round, combination)
        self._emit(forecast)
        for hierarchy in self._book.subscribers():
            self._emit(events.fed(forecast, hierarchy))
        if not sellers:
            self._emit(events.unpaid(self._market, round, "empty", [], now))
        self.observe(round, now)

    def observe(self, round: Round, now: int) -> None:
        """Follows any change to a round's outcomes."""
        self._book.save(round)
        if round.phase == "paid":
            self._correct(round, now)
        elif round.phase == "closed" and round.outcomes.known == len(round.times):
            self.settle(round, now)

    def settle(self, round: Round, now: int) -> None:
        """Learns from the steps that were observed, and pays the budget."""
        published, standing = self._book.published.get(round.gate), self._book.standing
        if not published or not standing:
            self._book.drop(round)  # it was reported empty at its gate
            return
        combination = published.combination
        sellers = list(combination.sellers)
        if not round.outcomes.known:
            self.lock(round)
            self._emit(events.unpaid(self._market, round, "void", sellers, now))
            return
        outcomes = round.outcomes.values.copy()
        score = learner.settle(standing.learner, combination, outcomes, self._seed(round))
        before = np.array([standing.arrears.pop(seller, 0.0) for seller in sellers])
        arrears = self._pay(round, outcomes, score, before, now)
        # Those just paid go to the end, so the longest gone are the ones cut off.
        owed = [*standing.arrears.items(), *zip(sellers, arrears.tolist(), strict=True)]
        standing.arrears = dict(owed[-2 * limits.SELLERS :])
        self._book.save(standing)
        round.phase = "paid"
        round.due = Duration.parse(round.terms.correction_window).after(now)
        if round.due > now:
            self._book.save(round)
        else:
            self.lock(round)

    def lock(self, round: Round) -> None:
        self._book.save(Lock(max(self._book.locked_until, int(round.times[-1]))))
        self._book.drop(round)

    def _correct(self, round: Round, now: int) -> None:
        """Pays the round again as if the outcomes had been right. What was learnt stays."""
        paid, outcomes = self._book.paid[round.gate], round.outcomes.values.copy()
        if not np.array_equal(outcomes, paid.outcomes, equal_nan=True):
            combination = self._book.published[round.gate].combination
            score = learner.rescore(combination, paid.score, outcomes, self._seed(round))
            self._pay(round, outcomes, score, paid.arrears, now)

    def _pay(
        self, round: Round, outcomes: Floats, score: learner.Score, arrears: Floats, now: int
    ) -> Floats:
        """Issues rewards, or adjustments to them, and returns the sellers' new arrears."""
        combination = self._book.published[round.gate].combination
        before = self._book.paid.get(round.gate)
        amounts, new_arrears = allocate(
            round.budget, score.shares, combination.sellers, arrears, self._seed(round)
        )
        parts = np.rint(score.by_shapley(amounts)).astype(np.int64)
        revision = before.revision + 1 if before else 0
        paid = Paid(round.gate, revision, outcomes, score, arrears, amounts, parts)
        if self._precedent:
            ties.follow(self._precedent, self._market, combination.sellers, paid, before)
            new_arrears += amounts - paid.amounts
        # Built in full first: a failure must not leave a round paid in part.
        issued = [
            *events.payments(self._market, round, combination, paid, before, now),
            events.settled(self._market, round, combination, paid, now),
        ]
        self._book.save(paid)
        for event in issued:
            self._emit(event)
        return new_arrears

    def _standing(self, terms: Terms) -> Standing:
        standing = self._book.standing
        if standing is None:
            return Standing(
                terms.levels, terms.method, learner.start(terms.levels, terms.method), {}
            )
        if (standing.levels, standing.method) == (terms.levels, terms.method):
            return standing
        adapted = learner.redefine(standing.learner, terms.levels, terms.method)
        return Standing(terms.levels, terms.method, adapted, standing.arrears)

    def _seed(self, round: Round) -> int:
        """From the round alone: nothing that a seller chooses can move it."""
        named = f"{self._market.name}\t{round.gate}".encode()
        return int.from_bytes(blake2b(named, digest_size=7).digest())
