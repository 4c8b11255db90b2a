"""The one way from a history to a request. A request extends its parent, or carries a declared break."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple, Protocol

import msgspec

from keepwarm.prompt import markers
from keepwarm.prompt.entries import Entry, Json, Note, Reply, Result, Text, User, Value
from keepwarm.prompt.head import Dialect, Head, Setup
from keepwarm.prompt.history import Cause, History, PrefixError
from keepwarm.prompt.markers import Marks

_encode = msgspec.json.Encoder().encode
Group = tuple[Entry, ...]  # one entry, or all the results of one reply
Marked = dict[int, Json]  # entry id -> the marker that it carries

FILLER = Reply((Text("(noted)"),))  # stands between two messages where a server wants the roles to alternate


class Opening(NamedTuple):
    """The head, as a dialect writes it. It enters stored hashes as a JSON array, so it must stay a tuple."""

    fields: Json  # of the body
    items: list[Json]  # that open the body's list


class Encoder(Protocol):
    """A dialect's way of writing. Each method depends on its arguments alone."""

    def marker(self, long: bool) -> Json:
        """A cache marker, for the long lifetime or the short."""

    def envelope(self, setup: Setup, options: Json, head_fields: Json) -> Json:
        """The whole body. Its last field is the list of items, still empty."""

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> Opening: ...

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]: ...

    def replied(self, reply: Reply, setup: Setup) -> list[Json]: ...

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]: ...


class Break(Value, frozen=True):
    cause: Cause
    index: int  # the first entry that differs; -1 is the head
    old: str
    new: str


class Request(Value, frozen=True):
    body: bytes
    hash: str  # of the prompt, markers aside
    leaf: int  # the history's node that it was built from
    broke: Break | None = None


class _Piece(Value, frozen=True):
    group: Group  # held, so that the identities in the cache's key stay taken
    data: bytes
    digest: bytes
    filled: bool = False  # the filler goes before it

    @property
    def key(self) -> tuple[int, ...]:
        return _key(self.group, self.filled)


class _EncodedHead(Value, frozen=True):
    head: Head
    setup: Setup
    piece: _Piece


class Gate:
    """Builds the requests of one conversation. Each group of entries is encoded once and kept."""

    def __init__(self, encoders: dict[Dialect, Encoder]) -> None:
        self._encoders = encoders
        self._pieces: dict[tuple[int, ...], _Piece] = {}
        self._opening: _EncodedHead | None = None
        self._parent: list[_Piece] = []
        self._parent_hash = ""
        self._known = 0  # the newest node when the parent was built
        self._unheard: Break | None = None

    def resume(self, history: History, leaf: int, known: int, stored_hash: str) -> bool:
        """Take up a request of an earlier process as the parent. False if it would now be encoded differently."""
        self._parent = self._split(history if leaf == history.leaf else history.at(leaf))
        self._parent_hash = stored_hash
        self._known = known
        if _hash(self._parent) == stored_hash:
            return True
        self._parent[0] = _Piece((), b"", b"")  # matches no head, so the next request must declare a break
        return False

    def request(self, history: History, options: Json, *, long: bool = False) -> Request:
        """The next request. `options` are fields outside any cache key, such as the output limit."""
        pieces = self._split(history)
        broke = self._compare(history, pieces) or self._unheard
        body = self._join(history, pieces, markers.place(history), options, long)
        request = Request(body, _hash(pieces), history.leaf, broke)
        self._parent = pieces
        self._parent_hash = request.hash
        self._known = history.next_id - 1
        self._unheard = broke
        return request

    def answered(self) -> None:
        """The provider took the last request. Until then its break is declared again with each new attempt."""
        self._unheard = None

    def fork(self, sent: History, forked: History, options: Json, *, long: bool = False) -> Request:
        """A side request that extends `sent`. It keeps that request's markers, as nothing will extend its own end."""
        base, pieces = self._split(sent), self._split(forked)
        if _first_difference(base, pieces) is not None:
            raise PrefixError("a fork must extend the request that it is taken from")
        broke = self._unheard
        cause = forked.declared_since(self._known)
        if cause and _first_difference(self._parent, pieces) is not None:
            broke = self._break(cause, pieces)
        body = self._join(forked, pieces, markers.place(sent), options, long)
        return Request(body, _hash(pieces), sent.leaf, broke)

    def _compare(self, history: History, pieces: list[_Piece]) -> Break | None:
        cause = history.declared_since(self._known) if self._parent else None
        if cause is None and _first_difference(self._parent, pieces) is None:
            return None
        broke = self._break(cause or "rebuild", pieces)
        if cause is None:
            raise PrefixError(f"the request differs from its parent at entry {broke.index}, and no break is declared")
        self._pieces = {piece.key: piece for piece in pieces[1:]}
        return broke

    def _break(self, cause: Cause, pieces: list[_Piece]) -> Break:
        at = _first_difference(self._parent, pieces)
        index = sum(len(piece.group) for piece in pieces[:at]) if at != 0 else -1
        return Break(cause, index, self._parent_hash, _hash(pieces))

    def _split(self, history: History) -> list[_Piece]:
        setup = history.setup
        pieces = [self._opening_piece(history.head, setup)]
        after_reply = True
        for group in _groups(history.entries):
            filled = _needs_filler(group, after_reply, setup)
            key = _key(group, filled)
            if key not in self._pieces:
                self._pieces[key] = _piece(group, self._items(group, filled, setup, {}), filled)
            pieces.append(self._pieces[key])
            after_reply = isinstance(group[0], Reply)
        return pieces

    def _opening_piece(self, head: Head, setup: Setup) -> _Piece:
        if self._opening is None or self._opening.head is not head or self._opening.setup is not setup:
            opening = self._encoders[setup.dialect].opening(head, setup, Marks(), {})
            fields = merged(setup.style.fields, setup.fields)
            cache_key = _encode([setup.provider, setup.model, fields, opening])
            self._opening = _EncodedHead(head, setup, _piece((), cache_key))
            self._pieces = {}
        return self._opening.piece

    def _items(self, group: Group, filled: bool, setup: Setup, marked: Marked) -> bytes:
        items = _group_items(self._encoders[setup.dialect], group, filled, setup, marked)
        return _encode(items)[1:-1]  # without the list's brackets

    def _join(self, history: History, pieces: list[_Piece], marks: Marks, options: Json, long: bool) -> bytes:
        if not history.awaits_reply:
            raise PrefixError("a request must end with a message, or with the results of all calls")
        setup = history.setup
        encoder = self._encoders[setup.dialect]
        marker = encoder.marker(long)
        opening = encoder.opening(history.head, setup, marks, marker)
        marked = dict.fromkeys(marks.entries, marker)
        items = [_encode(item) for item in opening.items]
        for piece in pieces[1:]:
            has_marker = bool(marked) and any(entry.id in marked for entry in piece.group)
            items.append(self._items(piece.group, piece.filled, setup, marked) if has_marker else piece.data)
        # The list goes last, so that a longer conversation changes only the end of the body.
        start = _encode(encoder.envelope(setup, options, opening.fields)).removesuffix(b"]}")
        return b"".join((start, b",".join(items), b"]}"))


def merged(lower: Json, upper: Json) -> Json:
    """Both tables in one, nested ones too. Where they disagree, `upper` wins."""
    both = dict(lower)
    for key, value in upper.items():
        nested = isinstance(value, dict) and isinstance(both.get(key), dict)
        both[key] = merged(both[key], value) if nested else value
    return both


def plain_items(encoder: Encoder, entries: Sequence[Entry], setup: Setup) -> bytes:
    """The JSON list that these entries make in a request, without markers. They open the history, or with a reply."""
    items: list[Json] = []
    after_reply = True
    for group in _groups(entries):
        items += _group_items(encoder, group, _needs_filler(group, after_reply, setup), setup, {})
        after_reply = isinstance(group[0], Reply)
    return _encode(items)


def _needs_filler(group: Group, after_reply: bool, setup: Setup) -> bool:
    return setup.style.alternate_roles and not after_reply and isinstance(group[0], User | Note)


def _group_items(encoder: Encoder, group: Group, filled: bool, setup: Setup, marked: Marked) -> list[Json]:
    first = group[0]
    items = encoder.replied(FILLER, setup) if filled else []
    if isinstance(first, Result):
        items += encoder.answered([entry for entry in group if isinstance(entry, Result)], setup, marked)
    elif isinstance(first, Reply):
        items += encoder.replied(first, setup)
    else:
        items += encoder.said(first, setup, marked)
    return items


def _groups(entries: Sequence[Entry]) -> Iterator[Group]:
    results: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Result):
            results.append(entry)
            continue
        if results:
            yield tuple(results)
            results = []
        yield (entry,)
    if results:
        yield tuple(results)


def _key(group: Group, filled: bool) -> tuple[int, ...]:
    return filled, *map(id, group)


def _piece(group: Group, data: bytes, filled: bool = False) -> _Piece:
    return _Piece(group, data, sha256(data).digest(), filled)


def _hash(pieces: list[_Piece]) -> str:
    return sha256(b"".join([piece.digest for piece in pieces])).hexdigest()[:16]


def _first_difference(parent: list[_Piece], pieces: list[_Piece]) -> int | None:
    for index, (old, new) in enumerate(zip(parent, pieces, strict=False)):
        if old.digest != new.digest:
            return index
    return len(pieces) if len(pieces) < len(parent) else None
