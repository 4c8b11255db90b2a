"""What the path in a rule matches. A rule that restricts is read widely, and one that allows narrowly."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

from msgspec import Struct

from keepwarm import regex

MOST_ALTERNATIVES = 1_000
_WILDCARD = regex.lazy(r"[*?\[\\]|[@+!]\(")
_SPECIAL = regex.lazy(r"""[*?\[\]{}()\\|,$"'!~]""")
# Each of these would match nothing, and so guard nothing. They are looked for once escaped characters are taken out.
_MISTAKES = {
    r"\\": "a backslash parts its folders. Use / instead.",
    r"^!(?!\()": "a leading ! does not make an exception. Name the paths themselves.",
    r"\$[{A-Z]|%[A-Z]+%": "variables are not expanded. Write the path, or ~/ for your home folder.",
    r"^~[^/]": "only ~/ is expanded. Write the full path.",
    r"""^(["']).*\1$""": "its path is in quotes. Leave them out.",
    r", |^[^(]*\|": "it seems to list several paths. Write one rule for each, or {a,b} without a space.",
    r"\[[^\]]*(?:/|$)": "a [ is not closed. Close it, or write \\[ for the character itself.",
    r"[*?].*/\.\.(?:/|$)": "it has .. after a wildcard. Write the path without it.",
    r"^\^|\.\*\$$": "it looks like a regular expression. Write a glob, such as src/**/*.py.",
}


class PatternError(Exception):
    """The message completes "The rule cannot be understood: ..."."""


class Anchors(Struct, frozen=True):
    """The folders that a rule's path may start from."""

    base: str  # for a relative path
    home: str  # for ~/
    slash: str = ""  # for one leading slash, if that does not mean the top of the file system


def alternatives(pattern: str) -> list[str]:
    """The pattern once for each choice in its braces."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MOST_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise PatternError(f"it has more than {MOST_ALTERNATIVES:,} alternatives. Use a wildcard.") from None


def check(pattern: str) -> None:
    """Raise PatternError for a path pattern that cannot mean what its author meant."""
    bare = re.sub(r"\\[^\w.]", "_", pattern)
    if bare.count("{") != bare.count("}"):
        raise PatternError("its braces do not pair up. Write alternatives as {a,b}, or \\{ for the character itself.")
    for mistake, explanation in _MISTAKES.items():
        if re.search(mistake, bare):
            raise PatternError(explanation)
    for first, last in re.findall(r"\[[!^]?(\w)-(\w)\]", bare):
        if first > last:
            raise PatternError(f"the range {first}-{last} runs backwards. Write {last}-{first}.")
    alternatives(pattern)


def escape(path: str) -> str:
    """A pattern for just this path."""
    return _SPECIAL.sub(r"\\\g<0>", path)


def absolute(path: str, anchors: Anchors) -> str:
    """A path from a rule, made absolute without following links."""
    if path == "~" or path.startswith("~/"):
        path = anchors.home + path[1:]
    elif path.startswith("/") and not path.startswith("//"):
        path = anchors.slash + path
    return os.path.normpath("/" + os.path.join(anchors.base, path).lstrip("/"))


def covers(pattern: str, anchors: Anchors, path: str, *, widely: bool) -> bool:
    """Whether the pattern matches an absolute, normalised path, or a folder that holds it."""
    return _compiled(pattern, anchors, widely).match(_composed(path)) is not None


def any_of(patterns: Iterable[tuple[str, Anchors]]) -> Callable[[str], bool]:
    """A quick test of whether any of these restricting patterns covers a path, for when there are many paths."""
    compiled = [_compiled(pattern, anchors, True) for pattern, anchors in patterns]
    if not compiled:
        return lambda path: False
    joined = re.compile("|".join(each.pattern for each in compiled), compiled[0].flags)
    return lambda path: joined.match(_composed(path)) is not None


def fixed_folders(pattern: str, anchors: Anchors) -> list[str]:
    """Where all that a restricting pattern matches lies."""
    return [folder for spelling in _spellings(pattern, True) for folder in _starts(spelling, anchors, True)]


@cache
def _compiled(pattern: str, anchors: Anchors, widely: bool) -> re.Pattern[str]:
    expressions = []
    for spelling in _spellings(_composed(pattern), widely):
        wild = spelling.removeprefix(_fixed_part(spelling)).rstrip("/")
        for start in _starts(spelling, anchors, widely):
            expressions += _translate(_composed(start.rstrip("/")), wild)
    ignores_case = widely and sys.platform == "darwin"  # as its file system does
    return re.compile("|".join(expressions), re.IGNORECASE if ignores_case else re.NOFLAG)


def _spellings(pattern: str, widely: bool) -> list[str]:
    spellings = []
    for choice in alternatives(pattern):
        # A real path may hold brackets, as in app/[id]/page.tsx.
        for spelling in dict.fromkeys([choice, re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", choice)]):
            spellings.append(spelling)
            is_bare_name = "/" not in spelling.rstrip("/") and spelling != "~"
            if is_bare_name and (widely or spelling.startswith("*")):
                spellings.append(f"**/{spelling}")
            if widely and re.search(r"\*\*[^/*]", spelling):  # data/**.csv
                spellings.append(re.sub(r"\*\*(?=[^/*])", "**/*", spelling))
    return spellings


def _fixed_part(spelling: str) -> str:
    """The folders before the first wildcard, or all of a path that has none."""
    wildcard = _WILDCARD.search(spelling)
    if not wildcard:
        return spelling
    return spelling[: spelling.rfind("/", 0, wildcard.start()) + 1]


def _starts(spelling: str, anchors: Anchors, widely: bool) -> list[str]:
    fixed = _fixed_part(spelling)
    starts = [absolute(fixed, anchors)]
    if widely and fixed.startswith("/") and not fixed.startswith("//"):
        # Agents disagree on whether one leading slash means the file system or the project.
        starts += [absolute(f"/{fixed}", anchors), absolute(f".{fixed}", anchors)]
    # A link inside the project must not stretch an allow rule to wherever it points.
    is_absolute = fixed.startswith(("//", "~")) or (fixed.startswith("/") and not anchors.slash)
    if widely or is_absolute:
        starts += [os.path.realpath(start) for start in starts]
    return list(dict.fromkeys(starts))


def _translate(start: str, wild: str) -> list[str]:
    if wild in ("", "**"):
        return [re.escape(start) + r"(?:/|\Z)"]
    from wcmatch import glob

    whole = f"{glob.escape(start)}/{wild}"
    patterns = [whole.removesuffix("/**"), whole.removesuffix("/**") + "/**"]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.EXTGLOB | glob.FORCEUNIX
    return glob.translate(patterns, flags=flags)[0]


def _composed(text: str) -> str:
    """An accented letter may be stored as one character or as two."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)
