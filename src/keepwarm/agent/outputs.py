"""What becomes of a tool's output: a result for the model, cut once if it must be, and what the user is shown."""

import os

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.events import FileChanged
from keepwarm.prompt.entries import Result
from keepwarm.sequences import common_ends
from keepwarm.tools.base import Output, Workspace
from keepwarm.tools.outcome import Outcome, Refuser
from keepwarm.tools.question import Change
from keepwarm.workspace.thinning import WHOLE_CHARS, Gap, thinned

_CONTEXT_LINES = 3
_STATUS_CHARS = 300  # what a tool may add to a command's output, to say how it ended
_ALWAYS_SHOWN = 300  # tokens


class Ending(Struct, frozen=True):
    """How a call ended."""

    output: Output
    outcome: Outcome
    refused_by: Refuser | None = None


class Bounded(Struct, frozen=True):
    text: str
    spill: str


class _Parts(Struct, frozen=True):
    """An output within the limit for one result."""

    pieces: list[str | Gap]
    spill: str  # the name of the file with all of it, if that is more


def as_result(workspace: Workspace, call_id: str, output: Output, room: float, quotes_user: bool) -> Result:
    """`room` is the tokens that the reply's earlier results have left."""
    session = workspace.session
    history = workspace.session.history
    parts = _within_limit(workspace, output)
    text = _joined(parts.pieces, history.next_id)
    shown = _joined(parts.pieces, None)
    if output.advice:
        text = f"{text}\n{output.advice}" if text else output.advice
    if output.unwritten:
        text += f' If this text is then still right, write with content "recall({history.next_id})" sends it again.'
    images = output.images if workspace.vision else ()
    if images != output.images:
        text += "\n[An image was left out: this model takes only text.]"
    if output.for_user is not None:
        shown = output.for_user
    text, shown = history.clean(text), history.clean(shown)
    result = Result(
        call_id,
        text,
        images,
        error=output.error,
        spill=parts.spill,
        lasting=output.lasting,
        seen=output.seen,
        needs=output.needs,
        quotes_user=quotes_user,
        for_user=None if shown == text else shown,
        also_seen=output.also_seen,
        unwritten=output.unwritten,
        gist=output.gist,
    )
    if result.tokens <= max(room, _ALWAYS_SHOWN) or quotes_user or images:
        return result
    stub = f"[Not shown, as this reply's other results fill the window: recall({history.next_id})]"
    if output.shows_a_file:  # recall still has to know which state its text is of
        first, *others = (seen.as_glimpse() for seen in result.files)
        result = replace(result, seen=first, also_seen=tuple(others))
    spill = parts.spill or session.spill(text)
    return replace(result, text=stub, spill=spill, lasting="", needs=(), for_user=shown)


def bounded(workspace: Workspace, output: Output) -> Bounded:
    """An output as the history's next entry can hold it."""
    parts = _within_limit(workspace, output)
    return Bounded(_joined(parts.pieces, workspace.session.history.next_id), parts.spill)


def followed_by(change: Output, command: str, ran: Output) -> Output:
    """One output for a change and the command that ran after it."""
    heading = f"{change.text}\n[then]\n"
    shown = ran.text + ran.tail if ran.for_user is None else ran.for_user
    return replace(
        ran,
        text=heading + (ran.text or "(no output)"),
        error=False,
        seen=change.seen,
        also_seen=change.also_seen + ran.also_seen,
        changes=change.changes,
        gist=ran.gist or "then failed",
        for_user=f"{change.text}\n$ {command}\n{shown}" if command else f"{change.text}\n{shown}",
    )


def _within_limit(workspace: Workspace, output: Output) -> _Parts:
    session = workspace.session
    limit = workspace.limit
    if output.whole:
        return _Parts([output.text], session.spill(session.history.clean(output.whole)))
    if output.spill:
        return _Parts(_ends(output.text, output.omitted, output.tail, limit), output.spill)
    if output.of_command:
        limit = min(limit, WHOLE_CHARS + _STATUS_CHARS)
    if output.shows_a_file or len(output.text) <= limit:
        return _Parts([output.text], "")
    whole = session.history.clean(output.text)
    if output.of_command:
        return _Parts(thinned(whole, limit), session.spill(whole))
    start, rest = whole[: limit // 2], whole[limit // 2 :]
    return _Parts(_ends(start, 0, rest, limit), session.spill(whole))


def _ends(start: str, omitted: int, end: str, limit: int) -> list[str | Gap]:
    """As much of a text's two ends as fits. `omitted` is what was missing between them already."""
    half = limit // 2
    if len(start) + len(end) > limit:
        omitted += max(len(start) - half, 0) + max(len(end) - half, 0)
        start, end = start[:half], end[-half:]
    return [start, Gap(len(start.encode()), omitted), end] if omitted else [start, end]


def _joined(pieces: list[str | Gap], ref: int | None) -> str:
    """For the model, each gap says how to recall it. For the user there is no `ref`."""
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
            continue
        amount = f"{piece.alike:,} similar lines" if piece.alike else f"about {piece.characters:,} characters"
        # Without its end, a short gap would open with a page of what the model already holds.
        is_short = piece.stop and piece.characters < WHOLE_CHARS
        where = f"{piece.offset}-{piece.stop}" if is_short else piece.offset
        way = "" if ref is None else f" here: recall({ref}:{where})"
        opening = "" if text.endswith("\n") else "\n"
        text += f"{opening}[{amount} left out{way}]\n"
    return text


def as_event(call_id: str, change: Change) -> FileChanged:
    old = (change.before or "").splitlines(keepends=True)
    new = change.after.splitlines(keepends=True)
    top, bottom = common_ends(old, new)
    top = max(top - _CONTEXT_LINES, 0)
    bottom = max(bottom - _CONTEXT_LINES, 0)
    return FileChanged(
        id=call_id,
        path=os.fsencode(change.path).decode(errors="replace"),
        old="".join(old[top : len(old) - bottom]),
        new="".join(new[top : len(new) - bottom]),
        line=top + 1,
        created=change.before is None,
    )
