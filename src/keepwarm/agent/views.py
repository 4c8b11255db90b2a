"""What front ends and extensions may look at. None of it can change a session."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.permissions.policy import Effect
from keepwarm.prompt.entries import Call, Entry, Image, Json, Result, Seen, User
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import Cause, Change
from keepwarm.store.records import Exchange

ATTACHMENT = "\n\n<attached-file path="  # opens each file that follows a message


class HistoryView(Protocol):
    """See History."""

    @property
    def head(self) -> Head: ...

    @property
    def setup(self) -> Setup: ...

    @property
    def entries(self) -> Sequence[Entry]: ...

    @property
    def branch(self) -> Sequence[Change]: ...

    @property
    def turns(self) -> list[User]: ...

    @property
    def leaf(self) -> int: ...

    @property
    def next_id(self) -> int: ...

    def declared_since(self, node: int) -> Cause | None: ...

    def told(self, topic: str) -> str: ...

    def topics(self) -> list[str]: ...

    def node(self, node: int) -> Change | None: ...

    def call_of(self, result: Result) -> Call: ...

    def clean(self, text: str) -> str: ...

    def clean_json(self, value: Json) -> Json: ...


class SessionView(Protocol):
    """See StoredSession."""

    @property
    def id(self) -> str: ...

    @property
    def path(self) -> Path: ...

    @property
    def folder(self) -> Path: ...

    @property
    def stored(self) -> bool: ...

    @property
    def kept(self) -> bool: ...

    @property
    def name(self) -> str: ...

    @property
    def exchanges(self) -> Sequence[Exchange]: ...

    def spilled(self, name: str) -> Path: ...


class Message(Struct, frozen=True):
    """What the user sends."""

    text: str  # may name a /command
    images: tuple[Image, ...] = ()
    verbatim: str = ""  # follows the text, and is never read as a command or as its arguments
    files: tuple[Seen, ...] = ()  # the files in `verbatim`, with rows that count from its start

    @property
    def whole(self) -> str:
        return self.text + self.verbatim


class Attached(Struct, frozen=True):
    """The files that a message names."""

    text: str  # to add to the message
    images: tuple[Image, ...]
    reports: tuple[str, ...]  # for the user: what became of each
    files: tuple[Seen, ...] = ()  # for the ledger, with rows that count from the start of `text`

    def after(self, text: str, piped: str = "") -> Message:
        """The message that these follow."""
        return Message(text, self.images, piped + self.text, moved_down(self.files, piped))


def moved_down(files: Iterable[Seen], above: str) -> tuple[Seen, ...]:
    """The same records, for when this text is put before the one that they describe."""
    rows = above.count("\n")
    moved = []
    for seen in files:
        shown = tuple(replace(run, row=run.row + rows) for run in seen.shown)
        moved.append(replace(seen, shown=shown))
    return tuple(moved)


def as_typed(message: User) -> str:
    """A message without the files that were attached to it."""
    return message.text.partition(ATTACHMENT)[0]


class ShownCall(Struct, frozen=True):
    """A call by the name and arguments that it runs under, however the model put it."""

    name: str
    arguments: Json


class ContextSize(Struct, frozen=True):
    """How full the context is, in the provider's tokens."""

    in_use: int
    head: int
    limit: int  # at which room is made
    window: int


class CacheState(Struct, frozen=True):
    last: Exchange | None  # the request that the next one will extend
    warm_for: float | None  # seconds, below 0 once it has expired; None where the lifetime is not known
    expired: bool
    cold: bool  # it has expired, or a change of settings has made it useless


class Renewals(Struct, frozen=True):
    """Keeping the cache warm while the user is away."""

    done: int
    most: int
    going_on: bool


class RungState(Struct, frozen=True):
    """Where on the ladder the work is."""

    number: int  # from 1
    of: int
    text: str


class Quote(Struct, frozen=True):
    """What going cold would cost, predicted. A cost is None for a model without a price."""

    tokens: int
    cost: float | None
    head_tokens: int  # all that a new session would send
    head_cost: float | None


class FoldQuote(Struct, frozen=True):
    """What a fold would save and cost now, predicted."""

    saved: int  # tokens, on every later request
    cost: float | None
    free: bool  # the cache is cold anyway


class RuleInForce(Struct, frozen=True):
    effect: Effect
    text: str
    source: str  # the file that it came from, if that is known
    saved: bool  # for this project, by an answer or with /permissions


class CommandResult(Struct, frozen=True):
    """How a command of the user's own ended."""

    output: str
    failed: bool
