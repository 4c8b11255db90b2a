"""Getting back what was cut, folded or compacted. A reference is `ENTRY` or `FIRST-LAST`, then perhaps `:BYTE`."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Call, Note, Reply, Result, User
from keepwarm.prompt.history import History
from keepwarm.store.session import Session
from keepwarm.tools.base import Arguments, Context, FreeTool, Output

_REF = re.compile(r"(?:recall\()?(\d{1,9})(?:-(\d{1,9}))?(?::(\d{1,15}))?\)?")


class _Recall(Arguments, frozen=True):
    ref: str | int


class Recall(FreeTool[_Recall]):
    name = "recall"
    description = "Open cut or folded text, by the reference in its stub."
    guidance = (
        "recall opens old results and arguments that were folded into stubs. For a file's present text, read it again."
    )
    arguments = _Recall
    declared = concurrent = True

    async def run(self, args: _Recall, context: Context) -> Output:
        session, parts = context.workspace.session, _REF.fullmatch(str(args.ref).strip())
        entry = session.history.node(int(parts[1])) if parts else None
        if not parts or not (parts[2] or isinstance(entry, User | Result)):
            raise ToolError(f"There is no reference {args.ref!r}. Give what stands in a stub's brackets after recall.")
        offset, ref = int(parts[3] or 0), parts[1] + (f"-{parts[2]}" if parts[2] else "")
        if parts[2] or not isinstance(entry, User | Result):
            listing = "\n".join(_listed(session.history, int(parts[1]), int(parts[2])))
            return Output(_page(io.BytesIO(listing.encode()), ref, offset, context.workspace.limit))
        history, workspace = session.history, context.workspace
        call = _spelled(history.call_of(entry)) if isinstance(entry, Result) and _was_stubbed(history, entry) else ""
        with _opened(session, entry) as source:
            page = _page(source, ref, offset, workspace.limit, call.encode())
        return Output(page, entry.images if workspace.vision and not offset else ())


def _opened(session: Session, entry: User | Result) -> BinaryIO:
    try:
        return session.spilled(entry.spill).open("rb") if entry.spill else io.BytesIO(entry.text.encode())
    except FileNotFoundError:
        raise ToolError("That text was deleted from the session's folder. Make the call again instead.") from None


def _was_stubbed(history: History, result: Result) -> bool:
    """Whether the model no longer has the call's arguments either."""
    call = history.call_of(result)
    return not any(call in entry.calls for entry in history.entries if isinstance(entry, Reply))


def _spelled(call: Call) -> str:
    arguments = msgspec.json.decode(call.arguments).items()
    return "".join(f"\n[the call's {name}]\n{value}" for name, value in arguments)


def _listed(history: History, first: int, last: int) -> Iterator[str]:
    for entry in history.branch:
        if not first <= entry.id <= last:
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


def _page(source: BinaryIO, ref: str, offset: int, limit: int, then: bytes = b"") -> str:
    """`then` follows the source, so that a cut's offset into the source holds with or without it."""
    length, room = source.seek(0, io.SEEK_END), max(limit - 100, 100)
    source.seek(offset)
    data, size = (source.read(room) + then[max(offset - length, 0) :])[:room], length + len(then)
    if offset + len(data) >= size:
        return data.decode(errors="replace") or "[nothing more]"
    # End at a line, or else before a character that might be incomplete.
    data = data[: data.rfind(b"\n") + 1] or re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data)
    end = offset + len(data)
    return f"{data.decode(errors='replace').removesuffix(chr(10))}\n[{size - end:,} more bytes: recall({ref}:{end})]"
