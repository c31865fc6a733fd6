"""What a market and a hierarchy have in common: a definition, inputs, and times to wake."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, TypeVar

from msgspec.structs import replace

from streams.messages.common import Definition, Event, Message, Reason, ReasonCode, Rejected
from streams.signing import Signature
from streams.state import Stored, Table

D = TypeVar("D", bound=Definition)
Emit = Callable[[Event], None]
Build = Callable[[str, Table, Emit], "Machine[Any]"]


class Machine(ABC, Generic[D]):
    """One market or hierarchy, as a pure state machine. Times are milliseconds on its own clock.

    It writes each change to `table`, under `key_of(name, ...)`, and emits each event together with
    the change that the event reports. The same calls always give the same events, whether or not
    the machine was rebuilt from its entries in between.
    """

    stored: ClassVar[tuple[type[Stored], ...]]
    unknown: ClassVar[ReasonCode]

    def __init__(self, name: str, table: Table, emit: Emit) -> None:
        self.name = name
        self.table = table
        self.emit = emit

    @abstractmethod
    def restore(self, entries: Iterable[Stored]) -> None:
        """Takes up its entries of the table, in any order."""

    @property
    @abstractmethod
    def definition(self) -> D:
        """The latest one accepted."""

    @abstractmethod
    def define(self, definition: D, now: int) -> None:
        """Takes the first definition, or a later one that passed `check_successor`.

        Raises `Rejected`, having changed nothing.
        """

    @abstractmethod
    def handle(self, message: Message, signature: Signature, now: int) -> list[Reason]:
        """Takes any other input and returns the receipt's notes.

        Raises `Rejected`, having changed nothing. Of a tick, it checks only the author.
        """

    @abstractmethod
    def due(self) -> int | None:
        """When to call `wake` next. Asked after every input, so it must be cheap."""

    @abstractmethod
    def wake(self, now: int) -> None:
        """Does the work that is due at `now`."""

    def check_operator(self, signature: Signature) -> None:
        if self.definition.operator_keys:
            signature.signer(self.definition.operator_keys, "the operator")

    def check_successor(self, successor: D, signature: Signature) -> None:
        self.check_operator(signature)
        current = self.definition
        if successor.replay_from != current.replay_from:
            raise Rejected(Reason("invalid", "`replay_from` cannot change; use another name"))
        unchanged = replace(successor, sequence=current.sequence) == current
        if successor.sequence <= current.sequence and not unchanged:
            text = f"`sequence` must exceed {current.sequence}, that of the definition in force"
            raise Rejected(Reason("superseded", text))
