"""Reading a file, less the lines that the model already holds."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt import ledger
from keepwarm.prompt.entries import Reply, Result, Seen
from keepwarm.prompt.excerpt import ELSEWHERE, Excerpt, excerpt
from keepwarm.prompt.history import History
from keepwarm.tools.base import Arguments, Context, Output, Tool, Workspace
from keepwarm.workspace import images, text

LONGEST_LINE = 4_000
_SLOW = 1 << 20  # bytes; a smaller file is read sooner than a thread is started


class _Read(Arguments, frozen=True):
    path: str
    start: int = 1
    end: int | None = None


class Read(Tool[_Read]):
    name = "read"
    description = "Read an image, a text file, or lines start to end (from 1, inclusive)."
    guidance = (
        "read only names the lines that you already have; they are current. Its [headers] are not part of the file."
    )
    arguments = _Read
    declared = concurrent = reversible = True

    def access(self, args: _Read, workspace: Workspace) -> Access:
        return Access("read", self.name, str(workspace.path(args.path)))

    async def run(self, args: _Read, context: Context) -> Output | str:
        workspace, path, start = context.workspace, context.workspace.path(args.path), max(args.start, 1)
        if images.looks_like_image(path):
            if not workspace.vision:
                raise ToolError(f"{args.path} is an image, and this model takes only text. Ask the user about it.")
            picture = await asyncio.to_thread(images.load, path, args.path)
            return Output(f"[image {args.path}{picture.remark}]", (picture.image,))
        if args.end is not None and args.end < start:
            raise ToolError(f"end ({args.end}) is before start ({start}). Leave it out to read to the end.")
        try:
            large = os.path.isfile(path) and os.path.getsize(path) > _SLOW
            file = await asyncio.to_thread(text.load, path, args.path) if large else text.load(path, args.path)
        except text.TooLarge:
            return await asyncio.to_thread(_window, path, args, start, workspace.limit)
        if start > max(len(file.lines), 1):
            raise ToolError(f"{args.path} has only {len(file.lines):,} lines. Ask for an earlier range.")
        if context.nested:
            return "\n".join(file.lines[start - 1 : args.end])
        await context.earlier()
        return _told(workspace, os.path.realpath(path), file, args, start)


def _told(workspace: Workspace, path: str, file: text.TextFile, args: _Read, start: int) -> Output:
    history, end = workspace.session.history, min(args.end or len(file.lines), len(file.lines))
    stale = ledger.last_known(history, path) not in (None, file.digest)
    # A model whose write was refused is about to replace the whole file, so every change matters to it.
    refused = any(result.error and history.call_of(result).name == "write" for result in _last_step(history))
    elsewhere = workspace.limit if refused else ELSEWHERE

    def page(known: ledger.View) -> Excerpt:
        return excerpt(known, file.lines, file.digest, start, end, workspace.limit, _clipped, stale, elsewhere)

    nothing, known = ledger.View("", []), ledger.view(history, path)
    told = page(nothing if known.digest == file.digest and _insists(history, path, args) else known)
    seen = Seen(path, file.digest, len(file.lines), told.shown, told.moves, told.pointed, untold=told.untold)
    return Output(told.text, seen=seen, needs=told.needs, whole=page(nothing).text if told.needs else "")


def _clipped(line: str) -> str:
    return text.clip(line, LONGEST_LINE)


def _insists(history: History, path: str, args: _Read) -> bool:
    """Whether the step before this one made the same call and got a pointer."""
    for result in _last_step(history):
        if result.needs and result.seen and result.seen.path == path:
            before = Read().parse(msgspec.json.decode(history.call_of(result).arguments))
            if (before.start, before.end) == (args.start, args.end):
                return True
    return False


def _last_step(history: History) -> Iterator[Result]:
    replies = 0
    for entry in reversed(history.entries):
        replies += isinstance(entry, Reply)
        if replies > 1:
            return
        if replies and isinstance(entry, Result):
            yield entry


def _window(path: Path, args: _Read, start: int, limit: int) -> str:
    lines = text.window(path, args.path, start, args.end, limit - 200, min(LONGEST_LINE, limit // 2))
    header = (
        f"[lines {start}-{start + len(lines) - 1} of a file of {path.stat().st_size:,} bytes; the rest is left out]"
    )
    return "\n".join([header, *lines])
