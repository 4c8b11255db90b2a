"""Reading a file, less the lines that the model already holds."""

import asyncio
import os
from itertools import islice
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.tools.base import Arguments, BaseTool, Context, Output, Workspace
from keepwarm.tools.reading import LONGEST_LINE, Reading, told
from keepwarm.workspace import documents, images, text

_SLOW = 1 << 20  # bytes; a smaller file is read sooner than a thread is started
_MOST_WALKED = 20_000  # files, in a look for one that is not where the model thinks
_MOST_NAMESAKES = 5


class _Read(Arguments, frozen=True):
    path: str
    start: int = 1
    end: int | None = None


class Read(BaseTool[_Read]):
    name = "read"
    description = "Read an image, a text file, or lines start to end (from 1, inclusive; in a PDF, pages)."
    guidance = (
        "read only names the lines that you already have; they are current. Its [headers] are not part of the file."
    )
    arguments = _Read
    declared = concurrent = reversible = True

    def access(self, args: _Read, workspace: Workspace) -> Access:
        return Access("read", self.name, str(workspace.path(args.path)))

    async def run(self, args: _Read, context: Context) -> Output | str:
        workspace = context.workspace
        path = context.workspace.path(args.path)
        start = max(args.start, 1)
        if os.path.isdir(path) and not context.nested:  # a script would take the listing for a file's text
            return await _listing(path, args.path, workspace)
        if not os.path.lexists(path) and (namesakes := await asyncio.to_thread(_namesakes, path, workspace)):
            raise ToolError(f"{args.path} does not exist. Files of that name: {', '.join(namesakes)}.")
        if images.looks_like_image(path):
            if not workspace.vision:
                raise ToolError(f"{args.path} is an image, and this model takes only text. Ask the user about it.")
            picture = await asyncio.to_thread(images.load, path, args.path)
            return Output(f"[image {args.path}{picture.remark}]", (picture.image,))
        if args.end is not None and args.end < start:
            raise ToolError(f"end ({args.end}) is before start ({start}). Leave it out to read to the end.")
        if documents.is_pdf(path):
            return await _pages(path, args, start, context)
        try:
            if os.path.isfile(path) and os.path.getsize(path) > _SLOW:
                file = await asyncio.to_thread(documents.load, path, args.path)
            else:
                file = documents.load(path, args.path)
        except text.TooLarge:
            if context.nested:  # a script could not tell a part from the whole
                raise
            return await asyncio.to_thread(_window, path, args, start, workspace.limit)
        if start > max(len(file.lines), 1):
            raise ToolError(f"{args.path} has only {len(file.lines):,} lines. Ask for an earlier range.")
        real_path = os.path.realpath(path)
        if context.nested:
            workspace.seen_by_scripts[real_path] = file.digest
            return "\n".join(file.lines[start - 1 : args.end])
        await context.earlier()
        end = min(args.end or len(file.lines), len(file.lines))
        return told(workspace, Reading(real_path, args.path, file, range(start, end + 1)))


async def _listing(path: Path, name: str, workspace: Workspace) -> Output:
    from keepwarm.workspace.search import SearchView, search

    one_level = SearchView(show="folder")
    found = await search(workspace.root, path, None, None, workspace.env, workspace.policy.hides, one_level)
    return Output(f"[{name} is a folder]\n{found.text}", for_user=found.for_user)


def _namesakes(path: Path, workspace: Workspace) -> list[str]:
    """The project's files that have this one's name in another folder, if they are few enough to be a help."""
    from keepwarm.workspace.tree import walk

    if not workspace.is_in_project(path):
        return []
    files = islice(walk(workspace.root, workspace.root), _MOST_WALKED)
    found = [Path(file) for file in files if os.path.basename(file) == path.name]
    names = [str(file.relative_to(workspace.root)) for file in found if not workspace.policy.hides(file)]
    return list(map(text.printable, names)) if len(names) <= _MOST_NAMESAKES else []


async def _pages(path: Path, args: _Read, start: int, context: Context) -> Output:
    """The ledger is not told: it knows lines, and a PDF has none. So pages are sent each time they are asked for."""
    from keepwarm.workspace import pdf

    pages = await pdf.read(path, args.path, start, args.end, context.workspace.limit)
    if context.nested and pages.is_cut:  # a script could not tell a part from the whole
        raise ToolError(f"{args.path} has more than one read can give. Ask for fewer pages, with start and end.")
    return Output(pages.text, gist=f"{text.clip(args.path, 120)} pages {start}-{pages.last}")


def _window(path: Path, args: _Read, start: int, limit: int) -> str:
    lines = text.window(path, args.path, start, args.end, limit - 200, min(LONGEST_LINE, limit // 2))
    header = (
        f"[lines {start}-{start + len(lines) - 1} of a file of {path.stat().st_size:,} bytes; the rest is left out]"
    )
    return "\n".join([header, *lines])
