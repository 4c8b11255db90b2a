"""The conversation as the model sees it: a head, then entries that are only ever added to.

The rules:
- An entry is cleaned and checked as it is appended, and never looked at again.
- A reply's calls are all answered before anything else follows.
- The only other ways to change it are `rewrite` and `rewind`. Both declare a break.
- Every change goes to the journal first. Replaying the journal gives the same history.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt import admit
from keepwarm.prompt.entries import Call, Entry, Image, Json, Node, Note, Part, Reply, Result, Seen, User
from keepwarm.prompt.head import Head, Replay, Setup

Cause = Literal["fold", "compact", "rewind", "retract", "reconfigure", "rebuild"]


class PrefixError(Exception):
    """The program tried to build a request that is invalid, or that breaks its prefix undeclared. A bug."""


class Rewrite(Node, frozen=True, tag="rewrite"):
    """A declared change to what was sent. It holds its outcome, so that no later release has to recompute it."""

    cause: Cause
    replaced: tuple[Entry, ...] = ()  # each takes the place of the entry with its id
    dropped: tuple[int, ...] = ()
    summary: Note | None = None  # takes the place of the first entry dropped
    anchor: int = 0  # the last entry that the next fold will leave alone
    head: Head | None = None
    setup: Setup | None = None


class Rewind(Node, frozen=True, tag="rewind"):
    to: int  # the node that the conversation goes on from; 0 is the bare head
    cause: Cause = "rewind"  # "retract" where it takes back a guess at what a provider refused


Change = Entry | Rewrite | Rewind
_C = TypeVar("_C", bound=Change)


class _InTree(Struct, frozen=True):
    parent: int
    change: Change


class _Tally(Struct):
    """The tokens of the first so many entries."""

    entries: int = 0
    tokens: int = 0


class History:
    def __init__(
        self,
        head: Head,
        setup: Setup,
        *,
        journal: Callable[[Change], None] = lambda change: None,
        secrets: Sequence[str] = (),
    ) -> None:
        self.journal = journal
        self.secrets = secrets  # never enter
        self._first_head = head
        self._first_setup = setup
        self._nodes: dict[int, _InTree] = {}  # by id
        self._calls: dict[str, Call] = {}  # on every branch, as first made
        self._declared: list[Rewrite | Rewind] = []  # on every branch
        self._restart()

    def _restart(self) -> None:
        self._head = self._first_head
        self._setup = self._first_setup
        self._entries: list[Entry] = []
        self._branch: list[Change] = []
        self._open: dict[str, Call] = {}
        self._told: dict[str, str] = {}
        self._anchor = self._cached_anchor = 0
        self._tally = _Tally()

    @property
    def head(self) -> Head:
        return self._head

    @property
    def setup(self) -> Setup:
        return self._setup

    @property
    def entries(self) -> Sequence[Entry]:
        """What the model sees now."""
        return self._entries

    @property
    def branch(self) -> Sequence[Change]:
        """All that led here, as it first was: nothing folded, nothing dropped."""
        return self._branch

    @property
    def turns(self) -> list[User]:
        """The user's messages on the branch, oldest first."""
        return [change for change in self._branch if isinstance(change, User) and not change.automatic]

    @property
    def leaf(self) -> int:
        return self._branch[-1].id if self._branch else 0

    @property
    def next_id(self) -> int:
        return len(self._nodes) + 1

    @property
    def anchor(self) -> int:
        """The last entry that the next fold will leave alone."""
        return self._anchor

    @property
    def cached_anchor(self) -> int:
        """The anchor that the cache holds: a fold's own becomes so only once a request has carried it."""
        return self._cached_anchor

    @property
    def unanswered(self) -> tuple[Call, ...]:
        return tuple(self._open.values())

    @property
    def awaits_reply(self) -> bool:
        if self._open or not self._entries:
            return False
        last = self._entries[-1]
        return not isinstance(last, Reply) or last.paused

    @property
    def tokens(self) -> int:
        """An estimate of the whole prompt."""
        tally = self._tally
        tally.tokens += sum(entry.tokens for entry in self._entries[tally.entries :])
        tally.entries = len(self._entries)
        return self._head.tokens + tally.tokens

    def declared_since(self, node: int) -> Cause | None:
        """The latest break declared after that node was made. A fold that rides on another break yields to it."""
        causes = [change.cause for change in self._declared if change.id > node]
        weightier = [cause for cause in causes if cause != "fold"] or causes
        return weightier[-1] if weightier else None

    def told(self, topic: str) -> str:
        """What the model now believes on a topic."""
        return self._told.get(topic, self._head.facts.get(topic, ""))

    def topics(self) -> list[str]:
        return list(self._head.facts | self._told)

    def node(self, node: int) -> Change | None:
        return self._nodes[node].change if node in self._nodes else None

    def parent(self, node: int) -> int:
        return self._nodes[node].parent

    def call_of(self, result: Result) -> Call:
        return self._calls[result.call]

    def user(
        self,
        text: str,
        images: Iterable[Image] = (),
        *,
        spill: str = "",
        files: Iterable[Seen] = (),
        automatic: bool = False,
    ) -> User:
        attached = tuple(map(self._cleaned, files))
        return self._add(User(self._admitted(text), tuple(images), spill, attached, automatic))

    def note(self, note: Note | str) -> Note:
        note = Note(note) if isinstance(note, str) else note
        return self._add(replace(note, text=self._admitted(note.text), value=self.clean(note.value)))

    def reply(self, parts: Iterable[Part], replay: Replay = "tool", *, paused: bool = False) -> Reply | None:
        """Append the model's reply, unless it is blank."""
        kept = admit.reply_parts(parts, replay, self._calls, self.next_id, self.secrets)
        return self._add(Reply(kept, paused)) if kept else None

    def result(self, result: Result) -> Result:
        text = self._admitted(result.text) if result.text.strip() else "(no output)"
        seen = self._cleaned(result.seen) if result.seen else None
        also_seen = tuple(map(self._cleaned, result.also_seen))
        gist = self._admitted(result.gist)
        return self._add(replace(result, text=text, seen=seen, also_seen=also_seen, gist=gist))

    def rewrite(self, rewrite: Rewrite) -> Rewrite:
        """Change what was sent before, and declare why."""
        if summary := rewrite.summary:
            summary = replace(summary, id=self.next_id, text=self._admitted(summary.text))
            rewrite = replace(rewrite, summary=summary)
        return self._add(rewrite)

    def rewind(self, to: int, cause: Cause = "rewind") -> None:
        """Go on from an earlier node. What followed it stays in the tree."""
        self._add(Rewind(to, cause))

    def replay(self, change: Change) -> None:
        """Take up a change from the journal."""
        if change.id != self.next_id:
            raise PrefixError(f"change {change.id} comes where {self.next_id} is due")
        self._check(change)
        self._take(change)

    def at(self, node: int) -> "History":
        """A copy as it stood at a node. Nothing that is done to it is journalled."""
        copy = History(self._first_head, self._first_setup, secrets=self.secrets)
        copy._nodes = dict(self._nodes)
        copy._calls = dict(self._calls)
        copy._declared = list(self._declared)
        copy._walk(node)
        return copy

    def clean(self, text: str) -> str:
        """Text as it would enter: valid Unicode, and no secret."""
        cleaned: str = admit.clean(text, self.secrets)
        return cleaned

    def clean_json(self, value: Json) -> Json:
        """The same, for every string in a value."""
        cleaned: Json = admit.clean(value, self.secrets)
        return cleaned

    def _admitted(self, text: str) -> str:
        """Clean, and unable to pass for one of our notes."""
        return admit.disarm(self.clean(text))

    def _cleaned(self, seen: Seen) -> Seen:
        splices = tuple(replace(splice, lines=tuple(map(self.clean, splice.lines))) for splice in seen.splices)
        displaced = tuple(map(self.clean, seen.displaced))
        return replace(seen, path=self.clean(seen.path), splices=splices, displaced=displaced)

    def _add(self, change: _C) -> _C:
        change = replace(change, id=self.next_id)
        self._check(change)
        self.journal(change)
        self._take(change)
        return change

    def _check(self, change: Change) -> None:
        if isinstance(change, Result):
            if change.call not in self._open:
                raise PrefixError(f"no call {change.call!r} is waiting for a result")
        elif isinstance(change, Rewind):
            if change.to and not isinstance(self.node(change.to), Entry | Rewrite):
                raise PrefixError(f"there is no node {change.to} to go back to")
        elif self._open:
            raise PrefixError(f"calls {list(self._open)} need their results first")
        elif isinstance(change, Rewrite):
            _check_whole(self._rewritten(change))
        elif isinstance(change, Reply):
            if not self.awaits_reply:
                raise PrefixError("a reply must answer something")
        elif not change.text.strip():
            raise PrefixError("a message must not be blank")

    def _take(self, change: Change) -> None:
        self._nodes[change.id] = _InTree(self.leaf, change)
        if isinstance(change, Reply):
            self._calls.update((call.id, call) for call in change.calls)
        if isinstance(change, Rewrite | Rewind):
            self._declared.append(change)
        if isinstance(change, Rewind):
            self._walk(change.to)
        else:
            self._apply(change)

    def _walk(self, node: int) -> None:
        """Start again from the bare head, and apply each change on the way to this node."""
        path = []
        while node:
            found = self._nodes[node]
            path.append(found.change)
            node = found.parent
        self._restart()
        for change in reversed(path):
            self._apply(change)

    def _apply(self, change: Change) -> None:
        self._branch.append(change)
        match change:
            case Rewrite():
                self._entries = self._rewritten(change)
                self._tally = _Tally()
                self._head = change.head or self._head
                self._setup = change.setup or self._setup
                notes = [entry for entry in self._entries if isinstance(entry, Note)]
                self._told = {note.topic: note.value for note in notes if note.topic}
                self._anchor = change.anchor
                if not change.anchor:
                    self._cached_anchor = 0
            case Reply():
                self._cached_anchor = self._anchor
                self._open = {call.id: call for call in change.calls}
            case Result():
                del self._open[change.call]
            case Note(topic=topic) if topic:
                self._told[topic] = change.value
        if isinstance(change, Entry):
            self._entries.append(change)

    def _rewritten(self, rewrite: Rewrite) -> list[Entry]:
        replaced = {entry.id: entry for entry in rewrite.replaced}
        dropped = set(rewrite.dropped)
        if rewrite.summary:
            replaced[rewrite.dropped[0]] = rewrite.summary
            dropped.remove(rewrite.dropped[0])
        return [replaced.get(entry.id, entry) for entry in self._entries if entry.id not in dropped]


def _check_whole(entries: Sequence[Entry]) -> None:
    """Refuse a rewrite that parts a call from its result, or a pointer from its text."""
    waiting: set[str] = set()
    legible: set[int] = set()
    for entry in entries:
        if isinstance(entry, Result):
            if entry.call not in waiting:
                raise PrefixError(f"result {entry.id} would lose its call")
            if not legible.issuperset(entry.needs):
                raise PrefixError(f"result {entry.id} would point at text that is gone")
            waiting.remove(entry.call)
            if not entry.folded:
                legible.add(entry.id)
        elif waiting:
            break
        elif isinstance(entry, Reply):
            waiting = {call.id for call in entry.calls}
        elif isinstance(entry, User) and entry.files:
            legible.add(entry.id)
    if waiting:
        raise PrefixError(f"calls {sorted(waiting)} would lose their results")
