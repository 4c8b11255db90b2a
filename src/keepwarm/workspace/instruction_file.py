"""One file of instructions: its text, the files that it imports and, for a rule, the paths that it is about."""

import os
import re
import time
from pathlib import Path

from msgspec import Struct

from keepwarm import regex
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.workspace import frontmatter
from keepwarm.workspace.encoding import SURROGATE, encoding_of
from keepwarm.workspace.text import load

MOST_CHARACTERS = 40_000
_MOST_PATTERNS = 1_000
_CLOCK_TICK_NS = 50_000_000
_FENCE = regex.lazy(r"^[ \t>]*(`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t>]*\1[`~]*[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_SPAN = regex.lazy(r"(?<!`)(`+)(?!`)(?:(?!\n\n).)+?(?<!`)\1(?!`)", re.DOTALL)
_FENCE_OR_COMMENT = regex.lazy(rf"{_FENCE.pattern}|^<!--(?:(?!<!--|-->).)*-->[ \t]*(?:\n|\Z)", re.MULTILINE | re.DOTALL)
_IMPORT = regex.lazy(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")


class InstructionFile(Struct, frozen=True):
    text: str
    imports: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # globs; with none, it holds everywhere
    fault: str = ""  # completes a sentence that begins with the file's name
    readable: bool = True
    changed_ns: int = 0

    @property
    def only_imports(self) -> bool:
        return bool(self.imports) and not _IMPORT.sub("", self.text).strip()

    def is_about(self, relative: str) -> bool:
        """Whether one of the globs matches this path, or a folder that holds it."""
        from wcmatch import glob

        patterns = [spelling for path in self.paths for spelling in (path, f"{path}/**")]
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.FORCEUNIX
        return glob.globmatch(relative, patterns, flags=flags, limit=2 * _MOST_PATTERNS)


class _Key(Struct, frozen=True):
    path: Path
    name: str
    is_rule: bool


class _Stamp(Struct, frozen=True):
    changed_ns: int
    modified_ns: int
    size: int
    inode: int


_known: dict[_Key, tuple[_Stamp, InstructionFile]] = {}


def read(path: Path, name: str, *, is_rule: bool = False) -> InstructionFile:
    """`name` is what the model knows it by. It is parsed again only when it has changed. Raises OSError."""
    status = os.stat(path)
    key = _Key(path, name, is_rule)
    stamp = _Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
    if key in _known and _known[key][0] == stamp:
        return _known[key][1]
    # A file written within a tick of being read could change again and keep its stamp.
    is_settled = stamp.changed_ns < time.time_ns() - _CLOCK_TICK_NS
    file = _parse(key, stamp.changed_ns)
    if is_settled:
        _known[key] = stamp, file
    return file


def _parse(key: _Key, changed_ns: int) -> InstructionFile:
    name = key.name
    try:
        file = load(key.path, name)
    except ToolError as error:
        fault = "is left out of the instructions: it cannot be read as a text file."
        return InstructionFile(f"[{name} could not be read: {error}]", fault=fault, readable=False)
    text = file.text.replace("\r", "\n").strip()
    paths: tuple[str, ...] = ()
    fault = ""
    if key.is_rule:
        try:
            document = frontmatter.parse(text)
            text = document.body
            paths = _globs(document.fields.get("paths", ""))
        except KeepwarmError as error:
            fault = f"holds everywhere, as its paths cannot be read. {error}"
    if key.is_rule or name.startswith("CLAUDE."):  # their authors expect such comments to stay hidden
        text = _FENCE_OR_COMMENT.sub(lambda found: found[0] if found[1] else "", text).strip()
    if len(text) > MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]}\n\n[{name} is cut at {MOST_CHARACTERS:,} characters. Read it for the rest.]"
        fault = f"is cut at {MOST_CHARACTERS:,} characters. Shorten it, or move parts to files that it imports."
    line = _first_undecoded_line(file.data)
    if line:
        text += f"\n\n[{name} is not UTF-8: \ufffd stands for each byte that could not be read.]"
        fault = (
            f"is not UTF-8 (first on line {line}), so the model cannot read some of its characters. Save it as UTF-8."
        )
    return InstructionFile(text, mentions(text), paths, fault, changed_ns=changed_ns)


def mentions(text: str) -> tuple[str, ...]:
    """What follows each @ outside code."""
    prose = _SPAN.sub("`", _FENCE.sub("", text))
    return tuple(dict.fromkeys(target.replace("\\ ", " ") for target in _IMPORT.findall(prose)))


def spellings(mention: str) -> list[str]:
    """The file names that a mention may stand for: it may end a sentence."""
    return list(dict.fromkeys([mention, mention.rstrip(".,;:!?)")]))


def _first_undecoded_line(data: bytes) -> int | None:
    exact = encoding_of(data).decode(data)
    undecoded = SURROGATE.search(exact)
    return exact.count("\n", 0, undecoded.start()) + 1 if undecoded else None


def _globs(given: frontmatter.Field) -> tuple[str, ...]:
    """A glob without quotes is often not YAML, and then the field comes as it was written."""
    items = given
    if isinstance(items, str):
        written = items[1:-1] if items.startswith("[") and items.endswith("]") else items
        items = [re.sub(r"^\s*- |\s#.*", "", line) for line in written.split("\n")]
    parts = [part for item in items for part in re.split(r",(?![^{]*\})", item)]
    bare = (part.strip().strip("\"'").removeprefix("./").strip("/") for part in parts)
    globs = tuple(filter(None, bare))
    if any("{" in one for one in globs):
        _check_size(globs)
    return globs[:_MOST_PATTERNS]


def _check_size(globs: tuple[str, ...]) -> None:
    import bracex

    try:
        count = sum(len(bracex.expand(one, limit=_MOST_PATTERNS)) for one in globs)
    except (bracex.ExpansionLimitException, RecursionError):
        count = _MOST_PATTERNS + 1
    if count > _MOST_PATTERNS:
        raise KeepwarmError(f"They have more than {_MOST_PATTERNS:,} alternatives. Use a wildcard.")
