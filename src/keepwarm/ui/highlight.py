"""Colouring code, a line at a time."""

from contextlib import suppress

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, is_token_subtype
from pygments.util import ClassNotFound
from rich.text import Text

from keepwarm.ui.rows import plain

_LONGEST_STRING = 30  # lines that are read again to keep a string's colour
_STYLES = (
    (Comment, "dim"),
    (String, "green"),
    (Keyword, "magenta"),
    (Operator.Word, "magenta"),
    (Number, "cyan"),
    (Name.Builtin, "cyan"),
    (Name.Function, "blue"),
    (Name.Class, "blue"),
    (Name.Tag, "blue"),
    (Generic.Inserted, "green"),
    (Generic.Deleted, "red"),
)


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer: Lexer | None = None
        self._open = ""  # the lines since a string began that has not ended
        with suppress(ClassNotFound):
            self._lexer = get_lexer_by_name(language) if language else None

    def line(self, line: str) -> Text:
        text = plain(line)
        if self._lexer is None:
            return text
        source = f"{self._open}{text.plain}\n"
        skipped = len(self._open)
        inside = False  # a string or a comment, at the end of the line
        for start, kind, value in self._lexer.get_tokens_unprocessed(source):
            inside = is_token_subtype(kind, String) or kind is Comment.Multiline
            end = start + len(value) - skipped
            if end > 0:
                style = next((style for family, style in _STYLES if is_token_subtype(kind, family)), "")
                text.stylize(style, max(start - skipped, 0), end)
        self._open = source if inside and source.count("\n") < _LONGEST_STRING else ""
        return text
