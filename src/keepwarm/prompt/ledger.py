"""The ledger: which lines of a file the model holds in its present context, and where it has them.

The rules:
1. It is read off the history, from each entry's `Seen` records. So resuming, rewinding and folding cannot put it out
   of step, and timestamps play no part.
2. A line is held while its whole text stands in one entry: a read, a command's output, an attached file, a write, or
   the new text of an edit. A line that the model would have to piece together is not held.
3. A held line keeps the number under which the model saw it, however the file has moved since. A pointer gives that
   number, so it never asks the model for arithmetic.
4. A number means the newest text that was shown under it. A line whose number has since been used for other text
   cannot be pointed at. A command such as `nl` uses numbers too.

An example. Entry 3 reads a file of three lines, and entry 5 is an edit that turns "a" into two lines:

    line   text   held in   under the number
    1      x      5         1, of the edit
    2      y      5         2, of the edit
    3      b      3         2
    4      c      3         3

A read of lines 3-4 can now say "you have them above as lines 2-3". If entry 3 is folded, they are sent again.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct, field

from keepwarm.prompt.entries import Entry, Reply, Result, Seen, Span, Splice, User
from keepwarm.prompt.history import Change, History

UNSEEN = "?"  # the digest of a state that the model has not been shown; it equals no file's
NO_FILE = "none"  # the digest before an edit that creates its file, and after one that deletes it

Source = Result | User


class Held(Struct, frozen=True):
    text: str | None  # None where the model knows that the line has changed, but not what it has become
    source: int  # the id of the entry that has it
    number: int  # under which that entry has it
    in_edit: bool = False  # it is in the call of an edit, and not under a header
    # False for a line that the model knows of, so that a change to it is news, but should not be sent to look up:
    # one that is in pieces, or in a stub that the next fold should be free to remove.
    pointable: bool = True


class View(Struct):
    """A file as the model knows it."""

    digest: str = ""  # of the state that `lines` describes; empty if it knows none
    lines: list[Held | None] = field(default_factory=list)
    shown_under: dict[int, str] = field(default_factory=dict)  # the newest text that a read or write gave each number
    edited_under: dict[int, str] = field(default_factory=dict)  # and that an edit did

    def can_point_at(self, held: Held) -> bool:
        newest = self.edited_under if held.in_edit else self.shown_under
        return held.pointable and newest.get(held.number) == held.text


class Memory(Struct):
    """What the model has ever been told of a file, even in entries that have left its context."""

    digest: str | None = None  # of the last state that it knew the file to be in
    was_read: bool = False  # or written whole; an edit alone shows nothing of the rest
    has_untold_changes: bool = False  # a read left changes out, and none has covered the whole file since
    own_digest: str = ""  # of the state that its last change left, until a read has shown another
    earlier: set[str] = field(default_factory=set)  # the digests of the states before that change

    def is_stale(self, digest: str) -> bool:
        """Whether the file has changed since the model last knew it."""
        return self.digest not in (None, digest)

    def is_reverted(self, digest: str) -> bool:
        """Whether the file is back in a state from before the model's last change."""
        return self.own_digest not in ("", digest) and digest in self.earlier

    def take(self, seen: Seen) -> None:
        if seen.glimpsed:
            return
        if not seen.is_read:
            self.earlier.update(filter(None, (self.digest, seen.edited)))
            self.own_digest = seen.digest
        elif seen.digest != self.own_digest:
            self.own_digest = ""
        if seen.edited:
            # An edit of a file that had changed meanwhile does not tell the model of that change.
            self.digest = UNSEEN if self.is_stale(seen.edited) else seen.digest
            self.was_read |= seen.edited == NO_FILE
            return
        covered = sum(run.count for run in seen.shown) + sum(run.count for run in seen.pointed)
        sees_all = seen.wrote or covered >= seen.total
        self.has_untold_changes = seen.untold or (self.has_untold_changes and not sees_all)
        self.digest = seen.digest
        self.was_read = True


class Ledger:
    """Answers for one history. It keeps its place there, so that a question costs only what has been added since."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._entries: Sequence[Entry] = ()
        self._entries_taken = 0
        self._views: dict[str, View] = defaultdict(View)
        self._untaken: dict[str, list[tuple[Source, Seen]]] = defaultdict(list)  # a view is brought up only when asked
        self._this_step: list[Result] = []
        self._last_step = StepReads()
        self._branch: Sequence[Change] = ()
        self._branch_taken = 0
        self._memories: dict[str, Memory] = defaultdict(Memory)

    def view(self, path: str) -> View:
        """The file as the context shows it. The view is the ledger's own: look, and do not keep it."""
        self._follow_entries()
        view = self._views[path]
        for entry, seen in self._untaken.pop(path, ()):
            take(view, entry, seen, self._history)
        return view

    def memory(self, path: str) -> Memory:
        branch = self._history.branch
        if branch is not self._branch:  # a rewind makes a new list
            self._branch = branch
            self._branch_taken = 0
            self._memories.clear()
        for change in branch[self._branch_taken :]:
            for seen in change.files if isinstance(change, Source) else ():
                self._memories[seen.path].take(seen)
        self._branch_taken = len(branch)
        return self._memories[path]

    @property
    def last_step(self) -> "StepReads":
        """The step before the one whose calls are running."""
        self._follow_entries()
        return self._last_step

    def _follow_entries(self) -> None:
        entries = self._history.entries
        if entries is not self._entries:  # a rewrite or a rewind makes a new list
            self._entries = entries
            self._entries_taken = 0
            self._views.clear()
            self._untaken.clear()
            self._this_step = []
        for entry in entries[self._entries_taken :]:
            if isinstance(entry, Reply):
                self._last_step = StepReads.of(self._this_step)
                self._this_step = []
            if isinstance(entry, Result):
                self._this_step.append(entry)
            if isinstance(entry, Source):
                for seen in entry.files:
                    self._untaken[seen.path].append((entry, seen))
        self._entries_taken = len(entries)


class StepReads(Struct, frozen=True):
    """What the results of one reply mean for the reads of the next."""

    pointed: frozenset[tuple[str, Span]] = frozenset()  # the path and range of each read that got a pointer
    unwritten: frozenset[str] = frozenset()  # the paths of writes that were refused until the model has read them

    @classmethod
    def of(cls, results: Sequence[Result]) -> "StepReads":
        with_pointers = [result.seen for result in results if result.seen and result.needs]
        pointed = frozenset((seen.path, seen.asked) for seen in with_pointers if seen.asked)
        unwritten = frozenset(result.unwritten for result in results if result.unwritten)
        return cls(pointed, unwritten)


def view_in(entries: Iterable[Entry], path: str, history: History) -> View:
    """The file as just these entries show it."""
    view = View()
    for entry in entries:
        if isinstance(entry, Source):
            for seen in entry.files:
                if seen.path == path:
                    take(view, entry, seen, history)
    return view


def take(view: View, entry: Source, seen: Seen, history: History) -> None:
    """Bring a view up to date with one more entry."""
    if seen.edited:
        _take_edit(view, entry, seen)
        return
    if not (isinstance(entry, Result) and entry.folded):
        _take_printed(view, seen)
    if seen.glimpsed:
        return
    if seen.digest != view.digest or seen.wrote:
        _take_new_state(view, seen)
    for number, text in displayed(entry, seen, history).items():
        view.lines[number - 1] = Held(text, entry.id, number, pointable=not seen.carried)
        view.shown_under[number] = text


def displayed(entry: Source, seen: Seen, history: History) -> dict[int, str]:
    """The lines of a file that a read or a write has in the context, by number."""
    if isinstance(entry, Result) and entry.folded:
        return {}
    if isinstance(entry, Result) and seen.wrote and not seen.carried:
        content = msgspec.json.decode(history.call_of(entry).arguments).get("content")
        if not isinstance(content, str):
            return {}
        return dict(enumerate(content.split("\n")[: seen.total], 1))
    rows = entry.text.split("\n")
    lines: dict[int, str] = {}
    for run in seen.shown:
        lines.update(enumerate(rows[run.row : run.row + run.count], run.line))
    return lines


def _take_printed(view: View, seen: Seen) -> None:
    """These numbers now mean the lines as the command printed them."""
    for span in seen.printed:
        for number in range(span.line, span.line + span.count):
            held = view.lines[number - 1] if seen.digest == view.digest else None
            if held is None or held.text != view.shown_under.get(number):
                view.shown_under.pop(number, None)


def _take_new_state(view: View, seen: Seen) -> None:
    before = view.lines
    view.digest = seen.digest
    view.lines = [None] * seen.total
    for move in seen.moves:
        moved = before[move.old - 1 : move.old - 1 + move.count]
        view.lines[move.new - 1 : move.new - 1 + len(moved)] = moved


def _take_edit(view: View, entry: Source, seen: Seen) -> None:
    if seen.edited != view.digest and any(view.lines):
        # The edit's line numbers are of a state that the model never saw. The next read compares by content.
        view.digest = UNSEEN
        _forget(view, set(seen.displaced))
        return
    if not seen.splices:
        view.digest = seen.digest
        view.lines = [None] * seen.total
        return
    if seen.edited != view.digest:
        growth = sum(len(splice.lines) - splice.removed for splice in seen.splices)
        view.lines = [None] * (seen.total - growth)
    view.digest = seen.digest
    legible = not (isinstance(entry, Result) and entry.folded)
    for splice in seen.splices:
        added = [_added(splice, index, entry.id) if legible else None for index in range(len(splice.lines))]
        view.lines[splice.start - 1 : splice.start - 1 + splice.removed] = added
        view.edited_under.update(enumerate(splice.lines, splice.start))


def _forget(view: View, displaced: set[str]) -> None:
    """These lines may be gone. The next read shows whatever stands in their place, even if it is they again."""
    for index, held in enumerate(view.lines):
        if held and held.text in displaced:
            view.lines[index] = Held(None, held.source, held.number)


def _added(splice: Splice, index: int, source: int) -> Held:
    """One new line of an edit. The call has it whole unless it keeps part of an old line."""
    is_first = index == 0
    is_last = index == len(splice.lines) - 1
    is_pieced = not splice.known or (is_first and splice.keeps_first) or (is_last and splice.keeps_last)
    return Held(splice.lines[index], source, splice.start + index, in_edit=True, pointable=not is_pieced)
