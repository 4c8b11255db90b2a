"""Markdown, drawn as it streams. A line is drawn once, when it ends, so the work follows the new text alone."""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from rich.table import Table
from rich.text import Text

from keepwarm.ui.rows import hanging, plain, table

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

    from keepwarm.ui.highlight import Highlighter

_PIECE = 800  # characters; a longer line is drawn in pieces before it ends
_TABLE_ROWS = 100  # a longer table is drawn in parts
_NARROWEST_COLUMN = 5
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_HEADING = re.compile(r" {0,3}(#{1,6}) +")
_ITEM = re.compile(r"( {0,24})(?:[-*+]|(\d{1,9}[.)])) +")
_QUOTE = re.compile(r" {0,3}> ?")
_RULE = re.compile(r" {0,3}([-*_])( *\1){2,} *")
_TABLE_RULE = re.compile(r"[|: ]*-[-|: ]*")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}


class _Paragraph(Struct, frozen=True):
    """One line of the source, which may take several rows."""

    text: Text
    first: Text  # the margin of its first row
    rest: Text  # the margin of the others

    def rows(self, width: int) -> list[Text]:
        return hanging(self.text, width, self.first, self.rest)


class Stream:
    def __init__(self, show: Callable[[Text | Table], None], width: Callable[[], int], style: str = "") -> None:
        self._show = show
        self._width = width
        self._style = style
        self._line = ""  # what has not been drawn of the present line
        self._begun: _Paragraph | None = None  # the last row of a line that has been drawn in part
        self._fence = ""
        self._code: Highlighter | None = None
        self._table: list[str] = []
        self._started = False
        self._gap = False  # an empty row is due before the next

    def feed(self, text: str) -> None:
        *ended, self._line = (self._line + text).split("\n")
        for line in ended:
            self._end(self._shortened(line.removesuffix("\r")))
        self._line = self._shortened(self._line)

    def close(self) -> None:
        if self._line or self._begun:
            self.feed("\n")
        self._end_table()

    def pending(self) -> list[Text]:
        """The rows that may still change."""
        rows = [plain(row, "dim") for row in self._table[-5:]]
        if self._line or self._begun:
            rows += self._parsed(self._line).rows(self._width())
        styled = [self._styled(row) for row in rows]
        return [Text(), *styled] if self._gap and styled else styled

    def _shortened(self, line: str) -> str:
        """Draw the beginning of a long line, and return the rest."""
        start = 0
        while len(line) - start > _PIECE:
            self._end_table()
            piece = _piece(line[start : start + _PIECE])
            start += len(piece)
            paragraph = self._parsed(piece)
            margin = paragraph.first
            *full, last = hanging(paragraph.text, self._width() - margin.cell_len)
            for row in full:
                self._draw(margin + row)
                margin = paragraph.rest
            if piece.endswith(" "):
                last.append(" ")
            self._begun = _Paragraph(last, margin, paragraph.rest)
        return line[start:]

    def _end(self, line: str) -> None:
        whole = self._begun is None
        if whole and not self._fence and line.lstrip().startswith("|"):
            self._table.append(line)
            if len(self._table) == _TABLE_ROWS:
                self._end_table()
            return
        self._end_table()
        if whole and self._toggles_fence(line):
            self._draw(plain(line, "dim"))
        elif whole and self._code:
            self._draw(self._code.line(line))  # left for the terminal to wrap, so that it copies as one line
        elif whole and not line.strip():
            self._gap = self._started
        elif whole and _RULE.fullmatch(line):
            self._draw(plain("─" * min(self._width(), 40), "dim"))
        else:
            for row in self._parsed(line).rows(self._width()):
                self._draw(row)
        self._begun = None

    def _toggles_fence(self, line: str) -> bool:
        found = _FENCE.match(line)
        if found and not self._fence:
            from keepwarm.ui.highlight import Highlighter

            self._fence = found[1]
            self._code = Highlighter(found[2])
        elif found and found[1].startswith(self._fence) and not found[2]:
            self._fence = ""
            self._code = None
        else:
            return False
        return True

    def _parsed(self, line: str) -> _Paragraph:
        if self._begun:
            more = plain(line) if self._code else inline(line)
            return _Paragraph(self._begun.text + more, self._begun.first, self._begun.rest)
        if self._code:
            return _Paragraph(plain(line), Text(), Text())
        if found := _HEADING.match(line):
            text = inline(line[found.end() :])
            text.stylize("bold underline" if len(found[1]) == 1 else "bold")
            return _Paragraph(text, Text(), Text())
        if found := _ITEM.match(line):
            bullet = plain(f"{found[1]}{found[2] or '•'} ")
            return _Paragraph(inline(line[found.end() :]), bullet, Text(" " * len(bullet)))
        if found := _QUOTE.match(line):
            bar = plain("│ ", "dim")
            return _Paragraph(inline(line[found.end() :]), bar, bar)
        words = line.lstrip(" ")
        margin = Text(" " * min(len(line) - len(words), self._width() // 2))
        return _Paragraph(inline(words), margin, margin)

    def _end_table(self) -> None:
        lines, self._table = self._table, []
        if not lines:
            return
        cells = [re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|")) for line in lines]
        has_header = len(lines) > 1 and _TABLE_RULE.fullmatch(lines[1])
        fits = max(map(len, cells)) * _NARROWEST_COLUMN <= self._width()
        if has_header and fits:
            header, rule, *body = ([inline(cell.strip()) for cell in row] for row in cells)
            right = [index for index, cell in enumerate(rule) if re.fullmatch("-+:", cell.plain)]
            self._draw(table(header, body, right))
        else:
            for line in lines:
                self._draw(inline(line))

    def _draw(self, row: Text | Table) -> None:
        if self._gap:
            self._show(Text())
        self._started = True
        self._gap = False
        self._show(self._styled(row) if isinstance(row, Text) else row)

    def _styled(self, row: Text) -> Text:
        row.stylize(self._style)
        return row


def _piece(text: str) -> str:
    """As much of the text as ends at a space outside code and emphasis, if there is one near the end."""
    end = len(text)
    while (end := text.rfind(" ", len(text) // 2, end)) > 0:
        if not (text.count("`", 0, end) % 2 or text.count("**", 0, end) % 2):
            return text[: end + 1]
    return text


def inline(source: str) -> Text:
    if not re.search(r"[`*_~\[\\&]", source):
        return plain(source)
    text = Text()
    styles = []  # of the spans that are open
    links = []  # of the same spans; empty for one that is no link
    for token in _parser().parseInline(source)[0].children or ():
        if token.markup == "__":  # far more often part of a name than emphasis
            text.append("__")
        elif token.nesting > 0:
            styles.append(_STYLES[token.tag])
            links.append(str(token.attrs.get("href", "")))
        elif token.nesting < 0:
            styles.pop()
            link = links.pop()
            if link and not text.plain.endswith(link):
                text.append(plain(f" ({link})", "dim"))
        else:
            in_force = [*styles, "cyan"] if token.tag == "code" else styles
            text.append(plain(token.content, " ".join(in_force)))
    return text


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without HTML, so that `Vec<T>` stays as written.
    return MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "link", "escape", "entity"])
