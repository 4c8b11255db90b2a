"""A Jupyter notebook as the model sees it: cells in place of JSON.

    [cell 1: markdown]
    # Sales
    [cell 2: code]
    plot(sales)
    [output]
    [image/png left out]

Line numbers count the lines of this view, in reads, edits and searches alike. An edit changes the source of cells, and
leaves every other byte of the file as it was.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.sequences import compare
from keepwarm.workspace import edits, json_spans
from keepwarm.workspace.encoding import encoding_of, valid
from keepwarm.workspace.nearest import describe_nearest
from keepwarm.workspace.screen import OutputCleaner
from keepwarm.workspace.text import TextFile, digest_of, parse

MAX_BYTES = 64 << 20
OUTPUT_CHARS = 2_000  # for one cell

_HEADER = re.compile(r"^\[cell(?: \d+)?: \w+\]$", re.MULTILINE)
_BASE64 = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_ELIDED = "[base64 left out]"
_SOURCE_LINE = re.compile(r"[^\n]*\n|[^\n]+")

_Text = str | list[str]  # A list holds lines, with their endings.


class _Output(Struct, frozen=True):
    text: _Text = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(Struct, frozen=True):
    cell_type: str
    source: _Text
    outputs: list[_Output] | None = None


class _Notebook(Struct, frozen=True):
    cells: list[_Cell]


def view(data: bytes, name: str) -> TextFile:
    """Raises ToolError if the notebook is broken."""
    try:
        cells = _cells(data)
    except ValueError as error:
        raise ToolError(f"{name} is not a valid notebook: {error}. Inspect and mend it with a shell command.") from None
    return _view(data, cells)


def rewrite(before: TextFile | None, name: str, content: str) -> TextFile:
    """A whole notebook from its JSON."""
    data = edits.rewrite(before and parse(before.data, name), name, content).data
    try:
        return _view(data, _cells(data))
    except ValueError as error:
        raise ToolError(
            f"{name} was not written: the content is not a valid notebook: {error}. "
            "Give all of its JSON, or use edit on the source of a cell."
        ) from None


def replace(file: TextFile, name: str, old: str, new: str, every: bool) -> edits.Edited:
    """Replace the one occurrence of `old` in the cells' source, or all of them."""
    old = old.replace("\r\n", "\n")
    sources = [_source(cell, name) for cell in _cells(file.data)]
    changed = {}
    for index in _matching_cells(file, sources, name, old, new, every):
        changed[index] = edits.replace(sources[index], f"cell {index + 1} of {name}", old, new, every).after
    after = view(_with_sources(file.data, changed), name)
    return edits.Edited(after, list(_splices(file, after, new)))


def _cells(data: bytes) -> list[_Cell]:
    """Raises ValueError with the cause."""
    try:
        document = json.loads(encoding_of(data).decode_exactly(data))
    except json.JSONDecodeError as error:
        if re.search("^<{7} ", error.doc, re.MULTILINE):
            raise ValueError(f"it has the markers of a merge conflict, at line {error.lineno}") from None
        raise ValueError(f"it is not JSON ({error})") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    if isinstance(document, dict) and "worksheets" in document:
        raise ValueError("it has format 3, which `jupyter nbconvert --to notebook` brings up to date")
    try:
        return msgspec.convert(document, _Notebook).cells
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _view(data: bytes, cells: list[_Cell]) -> TextFile:
    lines = []
    for number, cell in enumerate(cells, 1):
        lines.append(valid(f"[cell {number}: {' '.join(cell.cell_type.split())}]"))
        lines += _lines(_joined(cell.source))
        output = _shortened("".join(map(_output_text, cell.outputs or [])))
        if output:
            lines += ["[output]", *_lines(output)]
    # The digest differs from that of the same bytes as plain text, whose lines are others.
    return TextFile(data, lines or ["[no cells]"], digest_of(b"cells" + data), final_newline=True, is_notebook=True)


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text)


def _lines(text: str) -> list[str]:
    text = _BASE64.sub(_ELIDED, valid(text)).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _output_text(output: _Output) -> str:
    """The text of one output, ending in a line break, and a line for each form of it that is not text."""
    parts = [_joined(output.text), "\n".join(output.traceback)]
    if output.ename and not output.traceback:
        parts.append(f"{output.ename}: {output.evalue}")
    readable = next((kind for kind in ("text/markdown", "text/plain") if kind in output.data), None)
    if readable:
        parts.append(_joined(output.data[readable]))
    parts += [f"[{kind} left out]" for kind in output.data if not readable or kind.startswith("image/")]
    screen = OutputCleaner()
    return screen.feed("".join(part.removesuffix("\n") + "\n" for part in parts if part)) + screen.flush()


def _shortened(output: str) -> str:
    output = _BASE64.sub(_ELIDED, output)
    if len(output) <= OUTPUT_CHARS:
        return output
    half = OUTPUT_CHARS // 2
    return f"{output[:half]}\n[{len(output) - 2 * half:,} characters of output left out]\n{output[-half:]}"


def _source(cell: _Cell, name: str) -> TextFile:
    """A cell's source as a small file. Its last line is given an ending, as it has one in the view."""
    return parse((_joined(cell.source).removesuffix("\n") + "\n").encode(errors="surrogatepass"), name)


def _matching_cells(file: TextFile, sources: list[TextFile], name: str, old: str, new: str, every: bool) -> list[int]:
    found = [index for index, source in enumerate(sources) if old in source.text]
    if not old:
        _refuse("old is empty. Give the text to replace.")
    if _HEADER.search(new) and not (found and _HEADER.search(old)):
        _refuse(f"a [cell] line is not part of {name}. To add, remove or move cells, run a script on its JSON.")
    if not found and old in file.text:
        _refuse(
            f"the old text is not within the source of one cell of {name}. Edit one cell at a time, and leave out "
            "[bracketed] parts and output. To add, remove or move cells, run a script on its JSON."
        )
    if not found:
        _refuse(f"the old text is not in the source of any cell of {name}. {describe_nearest(file.text, old)}")
    if len(found) > 1 and not every:
        numbers = ", ".join(str(index + 1) for index in found[:20])
        _refuse(
            f"the old text appears in {len(found)} cells of {name} ({numbers}). "
            "Include more surrounding text, or set all to replace every one."
        )
    return found


def _refuse(why: str) -> NoReturn:
    raise ToolError(f"Edit not applied: {why}")


def _with_sources(data: bytes, changed: dict[int, TextFile]) -> bytes:
    encoding = encoding_of(data)
    text = encoding.decode_exactly(data)
    cells = json_spans.items(text, json_spans.members(text, text.index("{"))["cells"].start)
    parts = []
    done = 0
    for index, source in sorted(changed.items()):
        span = json_spans.members(text, cells[index].start)["source"]
        new = source.data.decode(errors="surrogatepass")
        parts += [text[done : span.start], _spelled_like(text[span], new)]
        done = span.stop
    return encoding.encode("".join(parts) + text[done:])


def _spelled_like(before: str, source: str) -> str:
    """JSON for a cell's new source, in the form, indentation and escapes of the JSON that it replaces."""
    value = json.loads(before)
    if not _joined(value).endswith("\n"):
        source = re.sub(r"\r?\n\Z", "", source)  # the ending that `_source` gave it
    escapes = before.isascii() and not _joined(value).isascii()
    if isinstance(value, str):
        return json.dumps(source, ensure_ascii=escapes)
    spans = json_spans.items(before, 0)
    if not spans or not source:
        return json.dumps(_SOURCE_LINE.findall(source))
    opening = before[: spans[0].start]
    closing = before[spans[-1].stop :]
    separator = "," + opening[1:]
    if len(spans) > 1:
        separator = before[spans[0].stop : spans[1].start]
    spellings = {line: before[span] for line, span in zip(value, spans, strict=True)}
    lines = (spellings.get(line) or json.dumps(line, ensure_ascii=escapes) for line in _SOURCE_LINE.findall(source))
    return opening + separator.join(lines) + closing


def _splices(before: TextFile, after: TextFile, new: str) -> Iterator[edits.Stretch]:
    """How the view changed. The model is taken to know only the lines that it wrote whole."""
    written = set(new.split("\n"))
    for run in compare(before.lines, after.lines):
        if not run.same:
            known = all(after.lines[index] in written for index in run.new)
            yield edits.Stretch(
                start=run.new.start + 1,
                removed=len(run.old),
                added=len(run.new),
                whole_first=known,
                whole_last=known,
                known=known,
            )
