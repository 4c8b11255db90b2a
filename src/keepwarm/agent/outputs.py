"""What becomes of a tool's output: a result for the model, cut once if it must be, and a diff for the user."""

import os

from keepwarm.agent.events import FileChanged
from keepwarm.prompt.compact import cut
from keepwarm.prompt.entries import Result
from keepwarm.sequences import common_ends
from keepwarm.tools.base import Change, Output, Workplace

_CONTEXT_LINES = 3
_ALWAYS_SHOWN = 300  # tokens


def as_result(place: Workplace, call_id: str, output: Output, room: float, quotes_user: bool) -> Result:
    """`room` is the tokens that the reply's earlier results have left."""
    session = place.session
    text, spill = _within_limit(place, output)
    images = output.images if place.vision else ()
    if images != output.images:
        text += "\n[An image was left out: this model takes only text.]"
    text = session.history.clean(text)
    result = Result(call_id, text, images, output.error, spill, output.lasting, output.seen, output.needs, quotes_user)
    if result.tokens <= max(room, _ALWAYS_SHOWN) or quotes_user or images:
        return result
    stub = f"[Not shown, as this reply's other results fill the window: recall({session.history.next_id})]"
    return Result(call_id, stub, error=output.error, spill=spill or session.spill(text))


def _within_limit(place: Workplace, output: Output) -> tuple[str, str]:
    """The text, and the name of the file with all of it if that is more."""
    session, half = place.session, place.limit // 2
    start, end, omitted, spill = output.text, output.tail, output.omitted, output.spill
    if output.whole:
        spill = session.spill(session.history.clean(output.whole))
    elif not spill and not output.seen and len(start) > place.limit:
        whole = session.history.clean(start)
        spill, start, end = session.spill(whole), whole[:half], whole[half:]
    if end and len(start) + len(end) > place.limit:
        omitted += max(len(start) - half, 0) + max(len(end) - half, 0)
        start, end = start[:half], end[-half:]
    return cut(start, end, omitted, session.history.next_id) if omitted else start + end, spill


def as_event(call_id: str, change: Change) -> FileChanged:
    old, new = (change.before or "").splitlines(keepends=True), change.after.splitlines(keepends=True)
    top, bottom = common_ends(old, new)
    top, bottom = max(top - _CONTEXT_LINES, 0), max(bottom - _CONTEXT_LINES, 0)
    before, after = ("".join(lines[top : len(lines) - bottom]) for lines in (old, new))
    return FileChanged(
        call_id, os.fsencode(change.path).decode(errors="replace"), before, after, top + 1, change.before is None
    )
