"""What becomes of a tool's output: a result for the model, cut once if it must be, and what the user is shown."""

import os

from msgspec import Struct

from keepwarm.agent.events import FileChanged
from keepwarm.prompt.compact import cut
from keepwarm.prompt.entries import Result
from keepwarm.sequences import common_ends
from keepwarm.tools.base import Output, Workspace
from keepwarm.tools.outcome import Outcome, Refuser
from keepwarm.tools.question import Change

_CONTEXT_LINES = 3
_ALWAYS_SHOWN = 300  # tokens


class Ending(Struct, frozen=True):
    """How a call ended."""

    output: Output
    outcome: Outcome
    refused_by: Refuser | None = None


class _Parts(Struct, frozen=True):
    """An output within the limit for one result."""

    start: str
    omitted: int  # characters between the two
    end: str
    spill: str  # the name of the file with all of it, if that is more


def as_result(workspace: Workspace, call_id: str, output: Output, room: float, quotes_user: bool) -> Result:
    """`room` is the tokens that the reply's earlier results have left."""
    session, history = workspace.session, workspace.session.history
    parts = _within_limit(workspace, output)
    text = shown = parts.start + parts.end
    if parts.omitted:
        text = cut(parts.start, parts.end, parts.omitted, history.next_id)
        shown = f"{parts.start}\n[about {parts.omitted:,} characters left out]\n{parts.end}"
    if output.advice:
        text = f"{text}\n{output.advice}" if text else output.advice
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
    )
    if result.tokens <= max(room, _ALWAYS_SHOWN) or quotes_user or images:
        return result
    stub = f"[Not shown, as this reply's other results fill the window: recall({history.next_id})]"
    return Result(call_id, stub, error=output.error, spill=parts.spill or session.spill(text), for_user=shown)


def _within_limit(workspace: Workspace, output: Output) -> _Parts:
    session, half = workspace.session, workspace.limit // 2
    start, omitted, end, spill = output.text, output.omitted, output.tail, output.spill
    if output.whole:
        spill = session.spill(session.history.clean(output.whole))
    elif not spill and not output.seen and len(start) > workspace.limit:
        whole = session.history.clean(start)
        spill = session.spill(whole)
        start, end = whole[:half], whole[half:]
    if end and len(start) + len(end) > workspace.limit:
        omitted += max(len(start) - half, 0) + max(len(end) - half, 0)
        start, end = start[:half], end[-half:]
    return _Parts(start, omitted, end, spill)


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
