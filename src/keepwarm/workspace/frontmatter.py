"""Markdown files that open with YAML fields: skills, commands, subagents and rules."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keepwarm import regex
from keepwarm.errors import ConfigError
from keepwarm.workspace import encoding, text

LARGEST_FILE = 256 * 1024
_LONGEST_FRONT = 32_000
_OPENING = regex.lazy(r"\s*---[ \t]*\n")
_CLOSING = regex.lazy(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = regex.lazy(r"""^(?=["']?[A-Za-z][\w-]*["']? *:(?!//))""", re.MULTILINE)
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")

Field = str | list[str]


class Document(Struct, frozen=True):
    """Keys are in lower case without `-` or `_`, since people spell them in every way."""

    fields: dict[str, Field]
    body: str

    def line(self, key: str) -> str:
        value = self.fields.get(key, "")
        written = value if isinstance(value, str) else ", ".join(value)
        return " ".join(written.split())

    def flag(self, key: str, default: bool) -> bool:
        word = self.line(key).lower()
        if not word:
            return default
        if word not in _TRUE + _FALSE:
            raise ConfigError(f"Its front matter has {text.clip(word, 40)!r}, which is neither true nor false.")
        return word in _TRUE

    def rules(self, key: str) -> tuple[str, ...] | None:
        """Tools, as a list or parted by commas or spaces. None if the field is absent or blank."""
        if self.fields.get(key, "") == "":
            return None
        return tuple(re.findall(r"[^\s,(]+(?:\((?:[^()]|\([^()]*\))*\)?)?", self.line(key)))


def read(path: Path) -> Document:
    """Raises KeepwarmError, or OSError."""
    if path.stat().st_size > LARGEST_FILE:
        raise ConfigError(f"It is larger than {LARGEST_FILE >> 10} kB. Move the detail to files that it names.")
    return parse(text.load(path, "It").text.replace("\r", "\n"))


def parse(whole: str) -> Document:
    """Raises ConfigError."""
    opening = _OPENING.match(whole)
    if not opening:
        return Document({}, whole.strip())
    closing = _CLOSING.search(whole, opening.end())
    if not closing or closing.start() > _LONGEST_FRONT:
        raise ConfigError(f"Its front matter does not end within {_LONGEST_FRONT:,} characters. Close it with ---.")
    before, *fields = _KEY.split(whole[opening.end() : closing.start()])
    stray = re.search(r"^[ \t]*([^\s#].*)", before, re.MULTILINE)
    if stray:
        raise ConfigError(f"Its front matter begins with {text.clip(stray[1], 40)!r}. Write `key: value`, unindented.")
    return Document(dict(map(_field, fields)), whole[closing.end() :].strip())


def _field(source: str) -> tuple[str, Field]:
    """Each field is parsed alone, so that prose with a bare colon, which is not YAML, can stand as it is."""
    import yaml

    name, _, raw = source.partition(":")
    key = re.sub(r"[\W_]", "", name).lower()
    prose = raw.strip()
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        value = yaml.load(f"key: {raw}", yaml.BaseLoader)["key"]  # this loader makes only text, lists and tables
        if isinstance(value, str):
            return key, encoding.valid(value)
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return key, list(map(encoding.valid, dict.fromkeys(value)))
    if _CLOSERS.get(prose[:1], "") not in prose[1:]:
        raise ConfigError(f"Its field {name} opens with {prose[0]} and never closes it. Mend that line.")
    return key, prose
