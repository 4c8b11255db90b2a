"""A command that only prints lines of project files is a read, and enters the ledger as one.

Its words only suggest which lines. What settles it is that its output equals what those lines would give.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Seen, Shown, Span
from keepwarm.tools.base import Context, Output, Workspace
from keepwarm.tools.printing import Printed, printed_by
from keepwarm.tools.reading import Reading, told
from keepwarm.workspace import documents
from keepwarm.workspace.thinning import WHOLE_CHARS


async def as_read(command: str, cwd: Path, output: Output, context: Context) -> Output:
    """The output of a command that has worked, as a read if it is one, and otherwise as it is."""
    workspace = context.workspace
    parts = printed_by(command, cwd)
    readings = []
    expected = ""
    for part in parts:
        if isinstance(part, str):
            expected += part
        elif reading := _reading(part, workspace):
            readings.append(reading)
            expected += part.text(reading.file)
        else:
            return output
    if not readings or output.text != expected.removesuffix("\n"):
        return output
    if context.nested:
        workspace.seen_by_scripts.update({reading.path: reading.file.digest for reading in readings})
        return replace(output, also_seen=tuple(_printed([reading]).as_glimpse() for reading in readings))
    await context.earlier()
    match parts:
        case [Printed(numbered=False)]:
            return _as_plain_read(readings[0], output, workspace)
    return _as_mixed_read(readings, output, workspace)


def _as_plain_read(reading: Reading, output: Output, workspace: Workspace) -> Output:
    known = workspace.ledger.view(reading.path)
    if any(known.lines):
        holds_an_older_state = known.digest != reading.file.digest
        lacking = told(workspace, reading)
        if lacking.needs or holds_an_older_state:
            return replace(lacking, advice=output.advice, for_user=output.text)
    if _will_be_cut(output, workspace):
        return replace(output, seen=_printed([reading]).as_glimpse(), gist=reading.gist)
    file, lines = reading.file, reading.lines
    is_stale = workspace.ledger.memory(reading.path).is_stale(file.digest)
    seen = Seen(
        reading.path,
        file.digest,
        len(file.lines),
        shown=(Shown(0, lines.start, len(lines)),),
        asked=Span(lines.start, len(lines)),
        untold=is_stale and len(lines) < len(file.lines),
    )
    return replace(output, seen=seen, gist=reading.gist)


def _as_mixed_read(readings: list[Reading], output: Output, workspace: Workspace) -> Output:
    """The model has read these files. But their lines stand among numbers or other text, so none is pointed at."""
    by_path: dict[str, list[Reading]] = {}
    for reading in readings:
        by_path.setdefault(reading.path, []).append(reading)
    is_cut = _will_be_cut(output, workspace)
    seen = []
    for path, of_file in by_path.items():
        printed = _printed(of_file)
        is_partial = all(span.count < printed.total for span in printed.printed)
        # The change may be in the other lines, and the next read has to tell of it.
        may_hide_a_change = is_partial and workspace.ledger.memory(path).is_stale(printed.digest)
        seen.append(printed.as_glimpse() if is_cut or may_hide_a_change else printed)
    first, *others = seen
    return replace(output, seen=first, also_seen=tuple(others))


def _printed(of_one_file: list[Reading]) -> Seen:
    first = of_one_file[0]
    spans = tuple(Span(reading.lines.start, len(reading.lines)) for reading in of_one_file)
    return Seen(first.path, first.file.digest, len(first.file.lines), printed=spans)


def _will_be_cut(output: Output, workspace: Workspace) -> bool:
    return len(output.text) > min(workspace.limit, WHOLE_CHARS)


def _reading(printed: Printed, workspace: Workspace) -> Reading | None:
    path = os.path.realpath(printed.path)
    if not workspace.is_in_project(Path(path)):
        return None
    if workspace.policy.hides(Path(path)):
        return None  # a pointer may come with lines that the command did not print
    name = path.removeprefix(f"{workspace.root}/")
    try:
        file = documents.load(Path(path), name)
    except ToolError:
        return None
    lines = printed.numbers(file)
    return Reading(path, name, file, lines) if lines else None
