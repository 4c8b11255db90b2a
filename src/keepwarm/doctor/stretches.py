"""One of our own sessions as it was sent, followed from request to request in time that goes with its length.

The context is held in stretches: a reply and all that follows it, up to the next. A break replaces the stretches
from the first that changed. Only that one is compared, so the rest of the history is never built again.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.dialects import DIALECTS
from keepwarm.doctor.context import ContextContents
from keepwarm.doctor.difference import differences
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.prompts import LoggedPrompt
from keepwarm.prompt.entries import Entry, Reply
from keepwarm.prompt.gate import plain_items
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import History
from keepwarm.prompt.markers import Marks
from keepwarm.sequences import common_start
from keepwarm.wire.blocks import Block, Json, blocks, history_key

_ITEM = re.compile(r"^(messages|input)\[(\d+)]")


class SentStretch:
    def __init__(self, entries: Sequence[Entry], setup: Setup, before: "SentStretch | None", since: int) -> None:
        self.entries = entries
        self.since = since  # how many requests had been counted when it entered
        self.entries_so_far: int = len(entries) + (before.entries_so_far if before else 0)
        self.tokens_so_far: int = sum(entry.tokens for entry in entries) + (before.tokens_so_far if before else 0)
        self.blocks: list[Block] = []  # only where the context's contents are counted
        self._setup = setup

    def items(self) -> list[Json]:
        items: list[Json] = json.loads(plain_items(DIALECTS[self._setup.dialect], self.entries, self._setup))
        return items

    @cached_property
    def item_count(self) -> int:
        return len(self.items())


class SentChange(Struct, frozen=True):
    """How a request differs from the last."""

    miss: Miss | None  # with the place of the first difference
    added: float  # the share of its tokens that are new, and stand for nothing in the last request


class SentContext:
    """`contents`, if given, is told what the context holds."""

    def __init__(self, head: Head, setup: Setup, contents: ContextContents | None, chain: int) -> None:
        self.requests = 0  # the caller counts those that matter to it
        self._head = head
        self._setup = setup
        self._head_since = 0
        self._contents = contents
        self._chain = chain
        self._entries: list[Entry] = []
        self._stretches: list[SentStretch] = []
        self._items = 0  # in those stretches, where contents are counted
        self._present: Counter[bytes] = Counter()

    def extend(self, history: History) -> None:
        """Go on to a request that only appends."""
        last = len(self._stretches)
        added = history.entries[len(self._entries) :]
        if added and last and not isinstance(added[0], Reply):  # the last request went unanswered
            self._drop_from(last - 1)
        self._take(history.entries, new_from=len(self._entries))

    def change(self, history: History) -> SentChange:
        """Go on to a request that carries a break."""
        entries = list(history.entries)
        old = list(self._stretches)
        old_head, old_setup = self._head, self._setup
        newest_old = max((entry.id for entry in self._entries[-1:]), default=0)
        same = common_start(self._entries, entries) if history.setup == old_setup else 0
        first = self._whole_stretches(same, entries)
        self._drop_from(first)
        if history.head != old_head or history.setup != old_setup:
            self._count_head()
            self._head, self._setup = history.head, history.setup
            first = 0
        added = _added(entries, newest_old)
        self._take(entries, new_from=len(entries) - len(added))

        was = _prompt(old_head, old_setup, old[first : first + 1])
        now = _prompt(self._head, self._setup, self._stretches[first : first + 1])
        difference = next(differences(was, now), None)
        miss = difference.miss() if difference else None
        if miss and miss.path:
            miss = replace(miss, path=_moved(miss.path, sum(stretch.item_count for stretch in old[:first])))
        tokens = self._head.tokens + (self._stretches[-1].tokens_so_far if self._stretches else 0)
        return SentChange(miss, sum(entry.tokens for entry in added) / tokens)

    def close(self) -> None:
        self._count_head()
        self._drop_from(0)

    def _whole_stretches(self, same: int, entries: list[Entry]) -> int:
        """How many stretches stay as they are, when so many entries do."""
        if same < len(entries) and not isinstance(entries[same], Reply):
            same -= 1  # the stretch before it goes on differently
        count = len(self._stretches)
        while count and self._stretches[count - 1].entries_so_far > same:
            count -= 1
        return count

    def _drop_from(self, first: int) -> None:
        for stretch in self._stretches[first:]:
            if self._contents:
                self._contents.hold(stretch.blocks, self.requests - stretch.since)
                self._items -= stretch.item_count
                self._present.subtract(block.digest for block in stretch.blocks)
                for block in stretch.blocks:
                    if self._present[block.digest] <= 0:
                        del self._present[block.digest]
        del self._stretches[first:]
        del self._entries[self._stretches[-1].entries_so_far if self._stretches else 0 :]

    def _take(self, entries: Sequence[Entry], new_from: int) -> None:
        """Hold the entries that are not held yet. Those before `new_from` have been sent, if in another form."""
        for run in _runs(entries[len(self._entries) :]):
            stretch = SentStretch(run, self._setup, self._stretches[-1] if self._stretches else None, self.requests)
            if self._contents:
                self._count(stretch, self._contents, is_new=len(self._entries) >= new_from)
            self._stretches.append(stretch)
            self._entries += run

    def _count(self, stretch: SentStretch, contents: ContextContents, is_new: bool) -> None:
        dialect = self._setup.dialect
        items = stretch.items()
        stretch.item_count = len(items)
        offset = self._items + self._opening_items
        stretch.blocks = [
            replace(block, path=_moved(block.path, offset)) for block in blocks({history_key(dialect): items}, dialect)
        ]
        self._items += len(items)
        for block in stretch.blocks:
            if is_new:
                contents.enter(block, stretch.blocks, self._chain, self._present)
            self._present[block.digest] += 1

    @property
    def _opening_items(self) -> int:
        return len(DIALECTS[self._setup.dialect].opening(self._head, self._setup, Marks(), {})[1])

    def _count_head(self) -> None:
        if self._contents and self.requests > self._head_since:
            self._contents.hold(_prompt(self._head, self._setup, []).blocks, self.requests - self._head_since)
        self._head_since = self.requests


def _added(entries: list[Entry], newest_old: int) -> list[Entry]:
    """What is new from the last reply on. With no reply, all is a summary, which stands for what was sent."""
    for index in reversed(range(len(entries))):
        if isinstance(entries[index], Reply):
            return [entry for entry in entries[index:] if entry.id > newest_old]
    return []


def _runs(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    run: list[Entry] = []
    for entry in entries:
        if run and isinstance(entry, Reply):
            yield run
            run = []
        run.append(entry)
    if run:
        yield run


def _prompt(head: Head, setup: Setup, stretches: list[SentStretch]) -> LoggedPrompt:
    """A request with the head and only these stretches."""
    encoder = DIALECTS[setup.dialect]
    fields, opening = encoder.opening(head, setup, Marks(), {})
    body = encoder.envelope(setup, {}, fields)
    body[history_key(setup.dialect)] = [*opening, *(item for stretch in stretches for item in stretch.items())]
    return LoggedPrompt(json.loads(msgspec.json.encode(body)), setup.dialect)


def _moved(path: str, items: int) -> str:
    """The path, had so many more items come before it."""
    return _ITEM.sub(lambda found: f"{found[1]}[{int(found[2]) + items}]", path)
