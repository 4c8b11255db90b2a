"""Telling the model a file's lines, less those that it already holds. `read` and plain shell reads share this."""

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Span
from keepwarm.prompt.excerpt import ELSEWHERE, FileNow, Wanted, excerpt
from keepwarm.prompt.ledger import View
from keepwarm.tools.base import Output, Workspace
from keepwarm.workspace.text import TextFile, clip

LONGEST_LINE = 4_000


class Reading(Struct, frozen=True):
    """Some lines of a file, as a call asks for them."""

    path: str  # resolved
    name: str  # as the model gave it
    file: TextFile
    lines: range  # numbers, from 1

    @property
    def gist(self) -> str:
        return f"{clip(self.name, 120)} lines {self.lines.start}-{self.lines.stop - 1}"


def told(workspace: Workspace, reading: Reading) -> Output:
    """Call it only once the results of the reply's earlier calls are in the history."""
    ledger = workspace.ledger
    path = reading.path
    file = reading.file
    memory, known = ledger.memory(path), ledger.view(path)
    now = FileNow(path, file.digest, file.lines, memory.is_stale(file.digest), memory.is_reverted(file.digest))
    # A model whose write was refused is about to replace the whole file, so every change matters to it.
    elsewhere = workspace.limit if path in ledger.last_step.unwritten else ELSEWHERE
    wanted = Wanted(reading.lines, workspace.limit, _clipped, elsewhere)
    # A pointer says that the same call, made again, gets the text.
    insists = (path, Span(reading.lines.start, len(reading.lines))) in ledger.last_step.pointed
    lacking = excerpt(View() if insists and known.digest == file.digest else known, now, wanted)
    whole = excerpt(View(), now, wanted).text if lacking.needs else ""
    gist = replace(reading, lines=lacking.answered).gist
    return Output(lacking.text, seen=lacking.seen, needs=lacking.needs, whole=whole, gist=gist)


def _clipped(line: str) -> str:
    return clip(line, LONGEST_LINE)
