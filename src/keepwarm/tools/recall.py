"""Getting back what was cut, folded or compacted.

A reference is `ENTRY` or `FIRST-LAST`, then perhaps `:BYTE` or `:BYTE-BYTE`.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Call, Note, Reply, Result, Seen, User
from keepwarm.prompt.history import History
from keepwarm.store.session import StoredSession
from keepwarm.tools.base import LONGEST_FOR_SCRIPT, Arguments, Context, FreeTool, Output, Workspace
from keepwarm.workspace import documents
from keepwarm.workspace.text import clip

_ENTRIES = r"(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?"
_BYTES = r"(?P<offset>\d{1,15})(?:-(?P<stop>\d{1,15}))?"
_REF = regex.lazy(rf"(?:recall\()?{_ENTRIES}(?::{_BYTES})?\)?")
_MOST_FOUND = 60  # lines
_FOUND_CHARS = 200  # of each


class _Recall(Arguments, frozen=True):
    ref: str | int = ""
    find: str = ""


class _Reference(Struct, frozen=True):
    first: int
    last: int | None  # None for a single entry
    offset: int  # in bytes
    stop: int | None = None  # the first byte that is not wanted

    @property
    def name(self) -> str:
        return str(self.first) if self.last is None else f"{self.first}-{self.last}"


class Recall(FreeTool[_Recall]):
    name = "recall"
    description = "Open cut or folded text by the reference in its stub, or find words in it."
    guidance = (
        "recall opens old results and arguments that were folded into stubs. For a file's present text, read it again."
    )
    arguments = _Recall
    declared = concurrent = True

    async def run(self, args: _Recall, context: Context) -> Output:
        workspace = context.workspace
        history = context.workspace.session.history
        if context.nested:
            return _for_script(workspace, args)
        if args.find:
            reference = _reference(args.ref, history) if args.ref != "" else _Reference(1, history.next_id, 0)
            return Output(_found(workspace, reference, args.find, everywhere=args.ref != ""))
        reference = _reference(args.ref, history)
        entry = history.node(reference.first)
        if reference.last is None and isinstance(entry, User | Result):
            return _opened_entry(workspace, entry, reference)
        listing = "\n".join(_listed(history, reference))
        return Output(_page(io.BytesIO(listing.encode()), reference, workspace.limit))


def _for_script(workspace: Workspace, args: _Recall) -> Output:
    """All of it or an error, as a script could not tell a page from the whole."""
    history = workspace.session.history
    if args.find:
        reference = _reference(args.ref, history) if args.ref != "" else _Reference(1, history.next_id, 0)
        return Output(_found(workspace, reference, args.find, args.ref != "", most=LONGEST_FOR_SCRIPT))
    reference = _reference(args.ref, history)
    entry = history.node(reference.first)
    if reference.last is not None or not isinstance(entry, User | Result):
        data = "\n".join(_listed(history, reference)).encode()[reference.offset : reference.stop]
        return Output(data.decode(errors="replace"))
    with _opened(workspace.session, entry) as source:
        source.seek(reference.offset)
        data = source.read(LONGEST_FOR_SCRIPT + 1)
    if reference.stop is not None:
        data = data[: max(reference.stop - reference.offset, 0)]
    if len(data) > LONGEST_FOR_SCRIPT:
        raise ToolError(f"That text is over {LONGEST_FOR_SCRIPT >> 20} MB. Use find, or a later offset.")
    return Output(_warning(entry, workspace) + data.decode(errors="replace") + _lost_arguments(history, entry))


def _reference(given: str | int, history: History) -> _Reference:
    parts = _REF.fullmatch(str(given).strip())
    if parts:
        first = int(parts["first"])
        last = int(parts["last"]) if parts["last"] else None
        stop = int(parts["stop"]) if parts["stop"] else None
        if last is not None or isinstance(history.node(first), User | Result):
            return _Reference(first, last, int(parts["offset"] or 0), stop)
    raise ToolError(f"There is no reference {given!r}. Give what stands in a stub's brackets after recall.")


def _opened_entry(workspace: Workspace, entry: User | Result, reference: _Reference) -> Output:
    history = workspace.session.history
    warning = _warning(entry, workspace)
    with _opened(workspace.session, entry) as source:
        page = _page(source, reference, workspace.limit - len(warning), _lost_arguments(history, entry).encode())
    images = entry.images if workspace.vision and not reference.offset else ()
    return Output(warning + page, images)


def _warning(entry: User | Result, workspace: Workspace) -> str:
    return "".join(f"[Outdated: {name} has changed since.]\n" for name in _changed_since(entry, workspace))


def _opened(session: StoredSession, entry: User | Result) -> BinaryIO:
    try:
        return session.spilled(entry.spill).open("rb") if entry.spill else io.BytesIO(entry.text.encode())
    except FileNotFoundError:
        raise ToolError("That text was deleted from the session's folder. Make the call again instead.") from None


def _changed_since(entry: User | Result, workspace: Workspace) -> list[str]:
    """The files whose text the entry has, and that are no longer as it has them."""
    paths = dict.fromkeys(seen.path for seen in entry.files if not seen.edited and _has_changed(seen))
    return [path.removeprefix(f"{workspace.root}/") for path in paths]


def _has_changed(seen: Seen) -> bool:
    try:
        return documents.load(Path(seen.path), seen.path).digest != seen.digest
    except ToolError:
        return True


def _lost_arguments(history: History, entry: User | Result) -> str:
    """The arguments of a result's call, if the model no longer has those either."""
    if isinstance(entry, User):
        return ""
    call = history.call_of(entry)
    if any(call in reply.calls for reply in history.entries if isinstance(reply, Reply)):
        return ""
    return _spelled(call)


def _spelled(call: Call) -> str:
    arguments = msgspec.json.decode(call.arguments).items()
    return "".join(f"\n[the call's {name}]\n{value}" for name, value in arguments)


def _listed(history: History, reference: _Reference) -> Iterator[str]:
    for entry in history.branch:
        if not reference.first <= entry.id <= (reference.last or reference.first):
            continue
        if isinstance(entry, User):
            yield f"[user] {entry.text}"
        elif isinstance(entry, Reply) and entry.text:
            yield f"[you] {entry.text}"
        elif isinstance(entry, Result):
            call = history.call_of(entry)
            yield f"[{call.name} {call.arguments[:120]}: recall({entry.id})]"
        elif isinstance(entry, Note) and not entry.topic:
            yield f"[note] {entry.text}"


def _found(workspace: Workspace, reference: _Reference, words: str, everywhere: bool, most: int = _MOST_FOUND) -> str:
    """The lines that hold these words, newest entry first. Unless `everywhere`, only of what has left the context."""
    history = workspace.session.history
    whole = set() if everywhere else _still_whole(history)
    rows: list[str] = []
    count = 0
    for entry in reversed(history.branch):
        in_range = reference.first <= entry.id <= (reference.last or reference.first)
        if not (isinstance(entry, User | Result) and in_range) or entry.id in whole:
            continue
        matches = list(_matching_lines(workspace.session, entry, words.casefold()))
        if matches and count < most:
            rows += [_heading(workspace, entry), *matches[: most - count]]
        count += len(matches)
    if not count:
        return f"No {'' if everywhere else 'folded or cut '}text holds {words!r}. find takes plain words, in any case."
    if count > most:
        rows.append(f"[{count - most:,} more lines left out. Give more words, or a ref to look in.]")
    return "\n".join(rows)


def _still_whole(history: History) -> set[int]:
    """The entries that are in the context just as they came, with nothing cut."""
    uncut = (entry for entry in history.entries if isinstance(entry, User | Result) and not entry.spill)
    return {entry.id for entry in uncut if entry is history.node(entry.id)}


def _matching_lines(session: StoredSession, entry: User | Result, words: str) -> Iterator[str]:
    """Each after the reference that opens the text from that line on."""
    try:
        with _opened(session, entry) as source:
            data = source.read() + _lost_arguments(session.history, entry).encode()
    except ToolError:
        return
    offset = 0
    for raw in data.split(b"\n"):
        line = raw.decode(errors="replace")
        position = line.casefold().find(words)
        if position >= 0:
            start = max(position - _FOUND_CHARS // 2, 0) if len(line) > _FOUND_CHARS else 0
            yield f"{entry.id}:{offset} {clip(line[start:], _FOUND_CHARS)}"
        offset += len(raw) + 1


def _heading(workspace: Workspace, entry: User | Result) -> str:
    what = "user"
    if isinstance(entry, Result):
        call = workspace.session.history.call_of(entry)
        what = f"{call.name} {call.arguments[:120]}"
    outdated = ", outdated" if _changed_since(entry, workspace) else ""
    return f"[{what}{outdated}: recall({entry.id})]"


def _page(source: BinaryIO, reference: _Reference, limit: int, then: bytes = b"") -> str:
    """`then` follows the source, so that a cut's offset into the source holds with or without it."""
    offset = reference.offset
    length = source.seek(0, io.SEEK_END)
    room = max(limit - 100, 100)
    source.seek(offset)
    following = then[max(offset - length, 0) :]
    data = (source.read(room) + following)[:room]
    size = length + len(then)
    if reference.stop is not None:
        size = min(size, reference.stop)
        data = data[: max(size - offset, 0)]
    if offset + len(data) >= size:
        return data.decode(errors="replace") or "[nothing more]"
    # End at a line, or else before a character that might be incomplete.
    data = data[: data.rfind(b"\n") + 1] or re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data)
    end = offset + len(data)
    text = data.decode(errors="replace").removesuffix("\n")
    rest = end if reference.stop is None else f"{end}-{reference.stop}"
    return f"{text}\n[{size - end:,} more bytes: recall({reference.name}:{rest})]"
