"""What a conversation is made of. Entries are frozen, and are stored exactly as they are sent."""

from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from keepwarm.prompt.tokens import FRAMING, IMAGE, estimate

Json = dict[str, Any]

_ENCRYPTED_CHARACTERS = 5  # to a token, roughly, in the encrypted text of a search result


class Value(Struct, frozen=True, omit_defaults=True):
    """A frozen record that is stored without its defaults, so a default may never change."""


class Image(Value, frozen=True):
    media_type: str
    data: str  # base64


class Text(Value, frozen=True, tag="text"):
    text: str
    native: Json | None = None  # fields of the provider's own that go back with it


class Thought(Value, frozen=True, tag="thought"):
    text: str
    native: Json  # the block, item or fields as the provider sent them, signature included
    # "inline" reasoning came within the reply's text. A "search" block is the provider's own web search or its
    # results: no reasoning, but just as opaque to us and as meaningless to another model.
    form: Literal["reasoning", "inline", "search"] = "reasoning"

    @property
    def is_reasoning(self) -> bool:
        return self.form != "search"


class Call(Value, frozen=True, tag="call"):
    id: str
    name: str
    arguments: str  # the model's own JSON text; parsing and writing it again would change its bytes
    native: Json | None = None
    fault: str = ""  # why it may not run; arguments that cannot be sent back are then "{}"


Part = Text | Thought | Call


class Splice(Value, frozen=True):
    """`removed` lines from line `start` became `lines`."""

    start: int
    removed: int
    lines: tuple[str, ...]
    keeps_first: bool = False  # the first new line still has part of the first old one
    keeps_last: bool = False
    known: bool = True  # false if the call alone does not show what the lines are


class Shown(Struct, frozen=True, array_like=True):
    """`count` lines of a file, from line `line`, stand in an entry's text from row `row`. Rows count from 0."""

    row: int
    line: int
    count: int


class Move(Struct, frozen=True, array_like=True):
    """`count` lines outlived a change on disk. They began at line `old`, and now begin at line `new`."""

    old: int
    new: int
    count: int


class Span(Struct, frozen=True, array_like=True):
    line: int
    count: int


class Citation(Struct, frozen=True, array_like=True):
    """What a pointer points at: `count` lines that the entry `source` showed, from the number `line` that it gave."""

    source: int
    line: int
    count: int


class Seen(Value, frozen=True):
    """What one entry tells the model of a file. The ledger is derived from these."""

    path: str
    digest: str  # of the file, after the call
    total: int  # its lines, after the call
    shown: tuple[Shown, ...] = ()
    moves: tuple[Move, ...] = ()
    pointed: tuple[Span, ...] = ()  # asked for, and left out as held
    edited: str = ""  # for an edit, the digest before it
    splices: tuple[Splice, ...] = ()
    wrote: bool = False
    untold: bool = False  # the read said that the file had changed elsewhere too, and did not show how
    asked: Span | None = None  # by a read
    cited: tuple[Citation, ...] = ()  # where the lines in `pointed` are; sessions of the first release lack it
    displaced: tuple[str, ...] = ()  # the lines that an edit replaced, if it has no splices to say where they were
    carried: bool = False  # the entry is a stub, and shows these lines only because pointers need them
    printed: tuple[Span, ...] = ()  # by a command, among numbers or other text, so that they cannot be pointed at
    glimpsed: bool = False  # the entry has text of this state, but too little of it to count as a read

    @property
    def is_read(self) -> bool:
        return not (self.edited or self.wrote or self.glimpsed)

    def as_glimpse(self) -> "Seen":
        return Seen(self.path, self.digest, self.total, printed=self.printed, glimpsed=True)


class Node(Value, frozen=True, kw_only=True, dict=True):
    """A point in the session's tree. The history gives it its id."""

    id: int = 0


class User(Node, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()
    spill: str = ""  # where the whole text is kept, if it was cut
    files: tuple[Seen, ...] = ()  # that are attached in the text
    automatic: bool = False  # sent for the user within their turn, as a failed check is

    @cached_property
    def tokens(self) -> int:
        return estimate(self.text) + IMAGE * len(self.images) + FRAMING


class Note(Node, frozen=True, tag="note"):
    """Words of the harness. A note with a topic holds until the next note on that topic."""

    text: str
    topic: str = ""
    value: str = ""  # the state that it announces, to compare with the present one
    native: Json | None = None  # sent in place of the text, where a provider has an item for this

    @property
    def tagged(self) -> str:
        return f"<system-reminder>\n{self.text}\n</system-reminder>"

    @cached_property
    def tokens(self) -> int:
        return estimate(self.tagged) + FRAMING


class Reply(Node, frozen=True, tag="reply"):
    parts: tuple[Part, ...]
    paused: bool = False  # the provider goes on with it when it is sent back, so another reply may follow

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(part for part in self.parts if isinstance(part, Call))

    @property
    def thoughts(self) -> tuple[Thought, ...]:
        return tuple(part for part in self.parts if isinstance(part, Thought) and part.is_reasoning)

    @cached_property
    def tokens(self) -> int:
        return sum(_tokens_in(part) + FRAMING for part in self.parts)


def _tokens_in(part: Part) -> int:
    if isinstance(part, Call):
        return estimate(part.name + part.arguments)
    if isinstance(part, Thought) and not part.is_reasoning:
        return len(str(part.native)) // _ENCRYPTED_CHARACTERS
    return estimate(part.text)


class Result(Node, frozen=True, tag="result"):
    call: str  # the id of the call that it answers
    text: str
    images: tuple[Image, ...] = ()
    error: bool = False
    spill: str = ""  # where the whole text is kept, if this is less
    lasting: str = ""  # the newest result of this name is never folded, and is said again after a compaction
    seen: Seen | None = None
    needs: tuple[int, ...] = ()  # the entries whose text it points at
    quotes_user: bool = False  # and so is never folded
    folded: bool = False  # its text, or its call's arguments, gave way to a stub
    for_user: str | None = None  # what the user saw, where that was not the text
    also_seen: tuple[Seen, ...] = ()  # of further files, where one call changes several
    unwritten: str = ""  # the path of a write that was refused until the model has read the file
    gist: str = ""  # the few words of it that its stub keeps

    @property
    def files(self) -> tuple[Seen, ...]:
        return (self.seen, *self.also_seen) if self.seen else ()

    @property
    def as_shown(self) -> str:
        return self.text if self.for_user is None else self.for_user

    @cached_property
    def tokens(self) -> int:
        return estimate(self.text) + IMAGE * len(self.images) + FRAMING


Entry = User | Note | Reply | Result
