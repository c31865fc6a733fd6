"""A market as a state machine: decides which inputs to take, and hands them to its rounds."""

from collections.abc import Iterable, Iterator

import numpy as np

from streams import limits
from streams.arrays import Bools, Ints
from streams.machine import Emit, Machine
from streams.market.book import Book
from streams.market.entries import ENTRIES, Definitions, Round, Submission, Unclaimed
from streams.market.money import to_minor
from streams.market.outcomes import Outcomes, check_steps
from streams.market.rounds import Rounds
from streams.market.rules import Rules, Timeline, size_faults
from streams.market.submission import quantiles_of
from streams.market.ties import Precedent
from streams.messages.common import Faults, Message, Reason, ReasonCode, Rejected, listing
from streams.messages.feed import FedOutcome
from streams.messages.market import Forecast, MarketDefinition, OpenRound, Outcome, Subscription
from streams.signing import Signature
from streams.state import Stored, Table
from streams.times import DAY, Duration, to_datetimes, to_millis, to_millis_array, to_text


class Market(Machine[MarketDefinition]):
    stored = ENTRIES
    unknown = "unknown_market"
    _timeline: Timeline

    def __init__(
        self, name: str, table: Table, emit: Emit, precedent: Precedent | None = None
    ) -> None:
        super().__init__(name, table, emit)
        self._book = Book(name, table)
        self._rounds = Rounds(self._book, emit, precedent)

    def restore(self, entries: Iterable[Stored]) -> None:
        self._book.restore(entries)
        self._timeline = Timeline([Rules(each) for each in self._book.definitions.timeline])

    @property
    def definition(self) -> MarketDefinition:
        return self._timeline.latest.definition

    def status(self, now: int) -> tuple[int, int, int]:
        """Open rounds, rounds past their last step that wait for outcomes, and the longest wait."""
        waits = [
            now - max(round.gate, int(round.times[-1]))
            for round in self._book.rounds.values()
            if round.phase == "closed" and round.gate in self._book.published
        ]
        overdue = [wait for wait in waits if wait >= 0]
        return len(self._book.submissions), len(overdue), max(overdue, default=0)

    def likely_keys(self, seller: str | None) -> tuple[str, ...]:
        """Those that the latest definition lists for a seller, or else for the client."""
        rules = self._timeline.latest
        if not rules.definition.signatures:
            return ()
        listed = rules.sellers.get(seller) if seller else None
        return listed.keys if listed else rules.definition.client_keys

    def define(self, definition: MarketDefinition, now: int) -> None:
        rules = Rules(definition)
        if self._book.definitions.timeline:
            timeline = self._timeline.followed_by(rules, now)
            Faults(self._redefinition_faults(timeline)).reject()
        else:
            timeline = Timeline([rules])
        self._timeline = timeline
        definitions = [each.definition for each in timeline.rules]
        self._book.save(Definitions(definitions, self._book.definitions.subscriptions))
        for round in self._book.open_rounds():
            for submission in list(self._book.submissions[round.gate].values()):
                if submission.key in definition.revoked_keys:
                    self._book.withdraw(submission)
            if _unscheduled(round, timeline):
                self._rounds.cancel(round, now)
            elif round.terms != (terms := timeline.at(round.gate).terms):
                round.terms = terms
                self._rounds.announce(round)
        self._open_scheduled(now)

    def handle(self, message: Message, signature: Signature, now: int) -> list[Reason]:
        if isinstance(message, Forecast):
            return self._submit(message, signature, now)
        if isinstance(message, Subscription):
            self.check_operator(signature)
            self._subscribe(message)
            return []
        if self.definition.signatures:
            signature.signer(self.definition.client_keys, "the client")
        if isinstance(message, Outcome):
            return self._report(message, now)
        if isinstance(message, OpenRound):
            self._open(message, now)
        return []

    def due(self) -> int | None:
        round = self._book.next_due()
        return round.due if round else None

    def wake(self, now: int) -> None:
        while (round := self._book.next_due()) and round.due <= now:
            if round.phase == "open":
                self._rounds.close(round, self._timeline.at(round.gate), now)
                self._open_scheduled(now)
            elif round.phase == "closed":
                self._rounds.settle(round, now)
            else:
                self._rounds.lock(round)

    def _redefinition_faults(self, timeline: Timeline) -> Iterator[Reason]:
        old, new = self.definition, timeline.latest.definition
        if (new.currency, new.decimals) != (old.currency, old.decimals):
            yield Reason("invalid", "`currency` and `decimals` cannot change; use another name")
        for round in reversed(self._book.open_rounds()):
            levels = timeline.at(round.gate).terms.levels
            if not round.scheduled:
                yield from size_faults(len(levels), len(round.times))
            changed = levels != round.terms.levels or _unscheduled(round, timeline)
            if changed and self._book.submissions[round.gate]:
                text = (
                    f"the round of {to_text(round.gate)} has forecasts, so its levels and steps "
                    "cannot change; set `effective` to a later time"
                )
                yield Reason("invalid", text)
                return

    def _subscribe(self, message: Subscription) -> None:
        subscriptions = self._book.definitions.subscriptions
        earlier, levels = subscriptions.get(message.hierarchy), self._timeline.latest.terms.levels
        if earlier and message.sequence <= earlier.sequence and message != earlier:
            raise Rejected(Reason("superseded", f"`sequence` must exceed {earlier.sequence}"))
        if not earlier and len(subscriptions) >= limits.SUBSCRIBERS:
            raise Rejected(
                Reason("limit", f"a market feeds {limits.SUBSCRIBERS} hierarchies at most")
            )
        if message.active and not levels[0] <= 0.5 <= levels[-1]:
            raise Rejected(Reason("invalid", "to feed a hierarchy, levels must reach the median"))
        subscriptions[message.hierarchy] = message
        self._book.save(self._book.definitions)

    def _open_scheduled(self, now: int) -> None:
        gate, count = now, 0
        while upcoming := self._timeline.scheduled_gate_after(gate):
            gate, timetable = upcoming
            if gate not in self._book.rounds:
                terms = self._timeline.at(gate).terms
                self._rounds.open(gate, timetable.steps(gate), terms, scheduled=True)
            if (count := count + 1) >= timetable.open_rounds:
                return

    def _open(self, message: OpenRound, now: int) -> None:
        gate, times = to_millis(message.gate), np.sort(to_millis_array(message.times))
        terms = self._timeline.at(gate).terms
        faults = Faults(size_faults(len(terms.levels), len(times)))
        if gate <= now:
            faults.add("late", f"the gate has passed; it is now {to_text(now)}")
        elif gate in self._book.rounds:
            faults.add("duplicate", "a round with this gate is already open")
        elif gate - now > limits.DAYS_AHEAD * DAY:
            faults.add("limit", f"the gate is more than {limits.DAYS_AHEAD} days ahead")
        if len(self._book.submissions) >= limits.OPEN_ROUNDS:
            faults.add("limit", f"{limits.OPEN_ROUNDS} rounds are open, which is the limit")
        if len(self._book.rounds) >= limits.KEPT_ROUNDS:
            faults.add("limit", f"{limits.KEPT_ROUNDS} rounds are unfinished, which is the limit")
        with faults:
            check_steps(times, now)
        with faults:
            budget = self._budget(message)
        faults.reject()
        self._rounds.open(gate, times, terms, scheduled=False, budget=budget)

    def _budget(self, message: OpenRound | Outcome) -> int | None:
        if message.budget is None:
            return None
        return to_minor(message.budget, self.definition.decimals)

    def _submit(self, message: Forecast, signature: Signature, now: int) -> list[Reason]:
        gate = to_millis(message.gate)
        round, submissions = self._book.rounds.get(gate), self._book.submissions.get(gate, {})
        earlier = submissions.get(message.seller)
        if earlier and earlier.revisions >= limits.REVISIONS:
            # Before the signature check, so that a flood costs as little as it can.
            raise Rejected(
                Reason("limit", f"a round takes {limits.REVISIONS} forecasts per seller")
            )
        faults = Faults()
        with faults:
            key = self._identify(message.seller, gate, signature)
        if gate <= now:
            faults.add("late", f"the gate had closed when this arrived, at {to_text(now)}")
        elif round is None:
            faults.add("unknown_round", "no round has this gate; see the `rounds` topic")
        if earlier and message.sequence <= earlier.sequence:
            code: ReasonCode = "duplicate" if message.sequence == earlier.sequence else "superseded"
            faults.add(code, f"the forecast with `sequence` {earlier.sequence} stands")
        if not earlier and len(submissions) >= limits.SELLERS:
            faults.add("limit", f"the round has {limits.SELLERS} sellers, which is the limit")
        if round:
            with faults:
                quantiles, notes = quantiles_of(message, round.terms.levels, round.times)
        faults.reject()
        revisions = earlier.revisions + 1 if earlier else 1
        self._book.save(
            Submission(gate, message.seller, message.sequence, revisions, key, quantiles)
        )
        return notes

    def _identify(self, name: str, gate: int, signature: Signature) -> str | None:
        """The key that signed for an active seller."""
        seller = self._timeline.at(gate).seller(name)
        if seller is None:
            raise Rejected(Reason("unknown_seller", f"{name!r} is not in the market's definition"))
        if seller.status != "active":
            raise Rejected(Reason("inactive_seller", f"{name!r} is {seller.status} for this round"))
        if not self.definition.signatures:
            return None
        return signature.signer(self._timeline.keys(seller), repr(name))

    def _report(self, message: Outcome, now: int) -> list[Reason]:
        faults = Faults()
        with faults:
            reported = Outcomes.reported(message, now)
        with faults:
            funded = self._funded_round(message)
        faults.reject()
        rounds = self._book.overlapping(reported.times)
        fresh, claimed, notes = self._sift(reported, rounds)
        accepted = reported.select(fresh)
        if not accepted.known and not funded:
            raise Rejected(*notes)
        self._keep_unclaimed(reported.select(fresh & ~claimed), now)
        if funded:
            funded.stated_budget, funded.budget_sequence = self._budget(message), message.sequence
            self._book.save(funded)
        for hierarchy in self._book.subscribers() if accepted.known else ():
            self.emit(
                FedOutcome(
                    hierarchy=hierarchy,
                    market=self.name,
                    sequence=message.sequence,
                    times=to_datetimes(accepted.times),
                    values=accepted.values.tolist(),
                )
            )
        for round in rounds:
            if round.outcomes.update(accepted):
                self._rounds.observe(round, now)
        return notes

    def _funded_round(self, message: Outcome) -> Round | None:
        """The round whose budget this message sets, if it sets one."""
        budget = self._budget(message)
        if budget is None:
            return None
        if message.gate is None:
            raise Rejected(Reason("invalid", "`budget` needs the `gate` of its round"))
        round = self._book.rounds.get(to_millis(message.gate))
        if round is None:
            raise Rejected(Reason("unknown_round", "`gate` names no round that can still be paid"))
        if round.phase == "paid" and budget != round.budget:
            raise Rejected(Reason("locked", "the round is paid, so its budget cannot change"))
        return round if message.sequence > round.budget_sequence else None

    def _sift(self, reported: Outcomes, rounds: list[Round]) -> tuple[Bools, Bools, list[Reason]]:
        """Which steps to take, which of them a round asks for, and why the others are left."""
        claimed = np.zeros(len(reported.times), dtype=bool)
        standing = Outcomes.unknown(reported.times)
        standing.update(self._book.unclaimed)
        for round in rounds:
            claimed[reported.shared(round.outcomes)[0]] = True
            standing.update(round.outcomes)
        locked = ~claimed & (reported.times <= self._book.locked_until)
        ahead = np.where(locked, -1, standing.sequences - reported.sequences)
        left: list[tuple[ReasonCode, Bools, str]] = [
            ("locked", locked, "it is too late to report or correct"),
            ("duplicate", ahead == 0, "this `sequence` was already taken for"),
            ("superseded", ahead > 0, "a higher `sequence` stands for"),
        ]
        notes = [
            Reason(code, f"{text} {_named(reported.times[steps])}")
            for code, steps, text in left
            if np.count_nonzero(steps)
        ]
        return ~locked & (ahead < 0), claimed, notes

    def _keep_unclaimed(self, outcomes: Outcomes, now: int) -> None:
        if not len(outcomes.times):
            return
        kept = self._book.unclaimed.joined(outcomes)
        kept = kept.select(kept.times >= now - Duration.parse(self.definition.deadline).nominal)
        if len(kept.times) > limits.SPARE_OUTCOMES:
            text = f"more than {limits.SPARE_OUTCOMES} outcomes would belong to no round"
            raise Rejected(Reason("limit", text))
        self._book.save(Unclaimed(kept))


def _unscheduled(round: Round, timeline: Timeline) -> bool:
    """Whether a schedule opened this round, and would no longer open it as it is."""
    if not round.scheduled:
        return False
    gate, timetable = timeline.scheduled_gate_after(round.gate - 1) or (None, None)
    return not (
        timetable and gate == round.gate and np.array_equal(timetable.steps(gate), round.times)
    )


def _named(times: Ints) -> str:
    return listing([to_text(time) for time in times], 3)
