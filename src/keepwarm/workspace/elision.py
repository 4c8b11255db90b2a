"""Noticing text in which a model has left code out, and written "... rest unchanged ..." in its place."""

from collections import Counter

from keepwarm import regex

_LEAST_LOST = 3  # lines; a change that loses fewer has not left anything out
_COMMENT = r"(?:#+|//+|/\*+|\{/\*|<!--|--|;+|%+|\*|\(\*|[\[(<])"
_DOTS = r"(?:\.{3,}|…)"
_STANDS_FOR_CODE = (
    r"rest of|remainder|remaining|unchanged|existing|as before|same as|(?:stays?|remains?) the same|omitted|truncated"
    r"|other \w+|previous|original|and so on|more \w+|snip|省略|其余|不变|保持"
)
_PLAINLY_LEFT_OUT = (
    r"(?:the )?(?:rest|remainder) of (?:the |this )?(?:file|code|class|function|module|method|implementation)s?\b"
    r"|.{0,60}\b(?:remains?|stays?|left|is|are) (?:unchanged|the same|as before)\W*$"
    r"|(?:keep )?(?:all )?(?:existing|other|remaining|previous) \w+(?: \w+)? (?:unchanged|here|omitted)"
    r"|.{0,60}\bomitted for brevity"
)
_MARK = regex.lazy(
    rf"""(?i)(?:{_COMMENT}\s*)?{_DOTS}\s.{{0,80}}(?:{_STANDS_FOR_CODE})
    |{_COMMENT}\s*{_DOTS}.{{0,80}}(?:{_STANDS_FOR_CODE})
    |{_COMMENT}.{{0,80}}(?:{_STANDS_FOR_CODE}).{{0,80}}{_DOTS}
    |{_COMMENT}\s*{_DOTS}\W*$
    |{_COMMENT}\s*(?:{_PLAINLY_LEFT_OUT})""".replace("\n    ", "")
)


def mark_in(new: str, old: str) -> str | None:
    """The line of `new` that seems to stand for lines of `old`, if `new` has one and has lost such lines."""
    old_lines = Counter(filter(None, map(str.strip, old.split("\n"))))
    new_lines = Counter(filter(None, map(str.strip, new.split("\n"))))
    if (old_lines - new_lines).total() < _LEAST_LOST:
        return None
    return next((line for line in new_lines - old_lines if _MARK.match(line[:200])), None)
