"""The text of a PDF, by page."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from keepwarm.errors import ToolError
from keepwarm.workspace.encoding import PDF_SIGNATURE, valid
from keepwarm.workspace.text import clip, opened

MAX_BYTES = 100 << 20
MAX_PAGES = 100  # in one read
MAX_SECONDS = 30

_LONGEST_MESSAGE = 16 << 20
_HEADER_CHARS = 200
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\0": "\ufffd"})


class _Page(Struct, frozen=True):
    number: int
    text: str | None  # None if it is damaged

    @property
    def shown(self) -> str:
        if self.text is None:
            return f"[page {self.number} is damaged, and cannot be read]"
        if not self.text:
            return f"[page {self.number} has no text: it is blank, or an image]"
        return f"[page {self.number}]\n{self.text}"


class _Extracted(Struct):
    total: int | None = None
    pages: list[_Page] = field(default_factory=list)


class Pages(Struct, frozen=True):
    """What one read gives."""

    text: str
    last: int  # the number of its last page
    is_cut: bool  # Less fitted than was asked for.


async def read(path: Path, name: str, start: int, end: int | None, chars: int) -> Pages:
    """Pages `start` to `end`, from 1: as many as fit in `chars`, and at least one."""
    _check(path, name)
    last = min(end or sys.maxsize, start + MAX_PAGES - 1)
    found = await _extract(path, name, range(start, last + 1), chars - _HEADER_CHARS)
    if found.total is not None and start > found.total:
        raise ToolError(f"{name} has only {found.total:,} pages. In a PDF, start and end count pages.")
    if found.total is None or not found.pages:
        raise ToolError(
            f"{name} gave no page within the limits of time ({MAX_SECONDS} s) and size. It may be damaged. "
            "Try other pages, or a shell command such as pdftotext."
        )
    last = found.pages[-1].number
    pages = f"pages {start}-{last} of {found.total}"
    if all(page.text == "" for page in found.pages):
        raise ToolError(
            f"{name} has no text on {pages}: they are scanned images, or blank. "
            "Run OCR on it, or turn a page into an image (pdftoppm -png) and read that."
        )
    has_more = last < min(end or found.total, found.total)
    if has_more:
        pages += f"; read on with start={last + 1}"
    body = "\n".join(page.shown for page in found.pages)
    room = chars - _HEADER_CHARS
    return Pages(f"[{pages}]\n{clip(body, room)}", last, is_cut=has_more or len(body) > room)


def _check(path: Path, name: str) -> None:
    with opened(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(1024)
    if size > MAX_BYTES:
        raise ToolError(f"{name} is past the limit for PDFs, {MAX_BYTES >> 20} MB. Split it with a shell command.")
    if PDF_SIGNATURE not in head:
        found = f"it begins with {repr(head[:40])[1:]}" if head else "it is empty"
        raise ToolError(f"{name} is not a PDF: {found}. Inspect it with a shell command.")


async def _extract(path: Path, name: str, numbers: range, chars: int) -> _Extracted:
    """What the worker finds before the time or the room runs out."""
    worker = Path(__file__).with_name("pdf_worker.py")
    command = [sys.executable, "-P", worker, MAX_SECONDS + 1, path.absolute(), numbers[0], numbers[-1]]
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={"PYTHONPATH": os.pathsep.join(_import_path())},
        limit=_LONGEST_MESSAGE,
    )
    assert process.stdout
    found = _Extracted()
    try:
        with suppress(TimeoutError, ValueError):  # ValueError is for a line that is too long, or cut short.
            async with asyncio.timeout(MAX_SECONDS):
                await _collect(process.stdout, found, name, numbers.start, chars)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)  # `process.kill` may reap it, which asyncio then warns of.
        await process.communicate()
    return found


def _import_path() -> list[str]:
    """Where this process finds packages, less the working folder: a project's files must not pass for pypdf."""
    return [folder for folder in sys.path if os.path.isabs(folder) and folder != os.getcwd()]


async def _collect(lines: asyncio.StreamReader, found: _Extracted, name: str, start: int, chars: int) -> None:
    async for line in lines:
        message = json.loads(line)
        if "problem" in message:
            raise ToolError(f"{name} cannot be read: {valid(message['problem'])}. Ask the user for another copy.")
        if "pages" in message:
            found.total = message["pages"]
            continue
        page = _Page(start + len(found.pages), _tidied(message["text"]))
        chars -= len(page.shown) + 1
        if chars < 0 and found.pages:
            return
        found.pages.append(page)


def _tidied(text: str | None) -> str | None:
    if text is None:
        return None
    lines = (line.rstrip() for line in valid(text).translate(_LIGATURES).splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
