"""The colours of a command's output. Nothing else that a command writes may act on the terminal."""

from collections import defaultdict

from rich.ansi import AnsiDecoder
from rich.style import Style
from rich.text import Text

from keepwarm.display import safe
from keepwarm.ui.diffs import Line

_LONGEST = 4_000  # characters of a line that is worth colouring


def decoded(written: str) -> list[Text]:
    """A row for each line, with its colours and without its other control sequences."""
    decoder = AnsiDecoder()
    lines = [line.rstrip("\r")[:_LONGEST] for line in written.rstrip("\n").split("\n")]
    return [_harmless(decoder.decode_line(line)) for line in lines]


def coloured(lines: list[Line], written: str) -> list[Line]:
    """Give cleaned lines the colours that they were written in. Their text is still what the model gets."""
    if "\x1b[" not in written:
        return lines
    rows: defaultdict[str, list[Text]] = defaultdict(list)
    for row in reversed(decoded(written)):
        rows[row.plain.rstrip()].append(row)
    result = []
    for line in lines:
        matching = rows[safe(line.text).expandtabs(4).rstrip()]
        result.append(Line(line.text, coloured=matching.pop()) if matching else line)
    return result


def _harmless(row: Text) -> Text:
    """Links, blinking and hidden text are left out."""
    if safe(row.plain) != row.plain:
        return Text(safe(row.plain).expandtabs(4))
    kept = Text(row.plain)
    for span in row.spans:
        style = span.style
        if isinstance(style, Style):
            looks = Style(color=style.color, bgcolor=style.bgcolor, bold=style.bold, dim=style.dim)
            kept.stylize(looks + Style(italic=style.italic, underline=style.underline), span.start, span.end)
    kept.expand_tabs(4)
    return kept
