"""A command that only prints lines of a project file is a read, and enters the ledger as one."""

import os
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Seen, Shown, Span
from keepwarm.tools.base import Context, Output, Workspace
from keepwarm.tools.reading import Reading, told
from keepwarm.workspace import documents
from keepwarm.workspace.thinning import WHOLE_CHARS

_HEAD = regex.lazy(r"head(?: (?:-n ?|--lines[= ]|-)(?P<count>\d{1,9}))?")
_SED = regex.lazy(r"sed -n (?:-e )?(?P<first>\d{1,9})(?:,(?P<last>\d{1,9}|\$))? ?p;?")
_HEAD_LINES = 10
_LONGEST_COMMAND = 1_000


class _Printed(Struct, frozen=True):
    """What a command seems to print."""

    name: str
    first: int = 1
    last: int | None = None


async def as_read(command: str, cwd: Path, output: Output, context: Context) -> Output:
    """The output of a command that has worked, as a read if it is one, and otherwise as it is."""
    workspace = context.workspace
    reading = _reading(command, cwd, output.text, workspace)
    if reading is None:
        return output
    if context.nested:
        workspace.seen_by_scripts[reading.path] = reading.file.digest
        return output
    await context.earlier()
    known = workspace.ledger.view(reading.path)
    if any(known.lines):
        holds_an_older_state = known.digest != reading.file.digest
        lacking = told(workspace, reading)
        if lacking.needs or holds_an_older_state:
            return replace(lacking, advice=output.advice, for_user=output.text)
    if len(output.text) > min(workspace.limit, WHOLE_CHARS):
        return replace(output, gist=reading.gist)  # it will be cut, so the model will not hold these lines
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


def _reading(command: str, cwd: Path, text: str, workspace: Workspace) -> Reading | None:
    """The command's words only suggest which lines. What settles it is that the output equals them."""
    printed = _printed(command)
    if printed is None:
        return None
    path = os.path.realpath(cwd / printed.name)
    if not workspace.is_in_project(Path(path)):
        return None
    if workspace.policy.hides(Path(path)):
        return None  # a pointer may come with lines that the command did not print
    try:
        file = documents.load(Path(path), printed.name)
    except ToolError:
        return None
    lines = file.lines[printed.first - 1 : printed.last]
    if not lines or text != "\n".join(lines):
        return None
    name = path.removeprefix(f"{workspace.root}/")
    return Reading(path, name, file, range(printed.first, printed.first + len(lines)))


def _printed(command: str) -> _Printed | None:
    if len(command) > _LONGEST_COMMAND or "\0" in command:
        return None
    try:
        *words, name = shlex.split(command)
    except ValueError:
        return None
    program = " ".join(words).removesuffix(" --")
    if program == "cat":
        return _Printed(name)
    if head := _HEAD.fullmatch(program):
        return _Printed(name, last=int(head["count"] or _HEAD_LINES))
    sed = _SED.fullmatch(program)
    if sed is None or not int(sed["first"]):
        return None
    last = None if sed["last"] == "$" else int(sed["last"] or sed["first"])
    return _Printed(name, int(sed["first"]), last)
