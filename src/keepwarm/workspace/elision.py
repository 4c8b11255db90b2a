"""Noticing text in which a model has left code out, and written "... rest unchanged ..." in its place.

A line is first reduced to the words of its remark, so that `/* ... Rest of file ... */` becomes "… rest of file …".
Some remarks can only be such a mark. Others might be ordinary comments, and count only if the text has also shrunk.
"""

import re
from collections import Counter

from keepwarm import regex

_LEAST_LOST = 3  # lines
_LONGEST_LINE = 200

_COMMENT = regex.lazy(r"""(?:[{<]*[#%]|//|\{*/\*|<!--|\{\{!|\{-|--|;|\(?\*|::|\.\. |"{3}|'{3}|['"!] |(?i:rem) )""")
_TRAILING_COMMENT = regex.lazy(r"(?P<code>.*?)\s(?:#|//|/\*|<!--|--)\s(?P<remark>.*)")
_BRACKETED = regex.lazy(r"[\[(<_][^\[\]()<>]* [^\[\]()<>]*[\])>_]")
_SPREAD = regex.lazy(r"[\[({,]\s*\.{3}[\w$]+\s*[,.\])}]|\.{3}[\w$.]+,?$")  # JavaScript's [...rest]
_PROSE = regex.lazy(r"""[\w\s.…,:'"()-]*""")

_CODE = (
    r"(?:file|code|class(?:e)?|function|module|method|implementation|content|import|test|style|logic|body|config"
    r"|component|script|template|document|section)s?"
)
_REST = r"(?:rest|remainder|remaining|existing|others?|everything (?:else|below|above))"
_SAME = (
    r"(?:unchanged|unmodified|untouched|the same|same as \w+|as before|as is|as (?:it is|it was|they are|they were)"
    r"|no changes?"
    r"|omitted|elided|not shown|truncated|snip(?:ped)?)"
)
_HINT = rf"\b(?:{_REST}|{_SAME}|previous|original|more|etc|and so on)\b|省略|其余|不变|保持"
_CONDITION = regex.lazy(r"\b(?:if|when|unless|whether|that|which|must|should)\b")
_SURE = (
    r"…",
    rf"… .*(?:{_HINT}).*",
    rf".*(?:{_HINT}).* …",
    rf"(?:keep )?(?:all )?(?:the )?{_REST}(?: \w+){{0,6}} (?:{_SAME}|here)(?: \w+){{0,3}}",
    rf"(?:\w+ ){{0,4}}(?:rest|remainder) of (?:\w+ )?{_CODE}",
    rf"(?:\w+ ){{0,4}}{_CODE} (?:\w+ ){{0,2}}{_SAME}",
    r".*omitted for brevity.*",
)
_LIKELY = (
    r"… .*",
    r"etc|and so (?:on|forth)",
    rf"(?:\S+ ){{0,5}}{_SAME}(?: (?:{_CODE}|below|above|here))*",
    r"(?:the )?(?:rest|remainder) of(?: \w+){1,3}",
    rf"(?:keep )?(?:all )?(?:the |your )?(?:existing|remaining) {_CODE}",
    r".{0,12}(?:省略|不变|変更なし).{0,6}",
)


def mark_in(new: str, old: str) -> str | None:
    """The line of `new` that seems to stand for lines of `old`, if `new` has one and has lost such lines."""
    old_lines = _lines(old)
    new_lines = _lines(new)
    lost = (old_lines - new_lines).total()
    added = new_lines - old_lines
    has_shrunk = lost > added.total()
    if lost < _LEAST_LOST and not has_shrunk:
        return None
    may_be_likely = has_shrunk and lost >= _LEAST_LOST
    return next((line for line in added if _is_mark(line[:_LONGEST_LINE], may_be_likely)), None)


def _lines(text: str) -> Counter[str]:
    return Counter(filter(None, map(str.strip, text.split("\n"))))


def _is_mark(line: str, may_be_likely: bool) -> bool:
    any_form = _SURE + _LIKELY if may_be_likely else _SURE
    if _COMMENT.match(line):
        return _reads_as(re.sub(r"(?i)^rem ", "", line), any_form)
    if trailing := _TRAILING_COMMENT.fullmatch(line):
        has_no_body = trailing["code"].rstrip().endswith(("...", "pass", "{"))
        return _reads_as(trailing["remark"], any_form if has_no_body else _SURE)
    if _SPREAD.search(line):
        return False
    if _BRACKETED.fullmatch(line):
        return _reads_as(line, any_form)
    # With no sign of a comment, only a line that begins as a mark does is taken for one.
    begins_as_mark = re.match(r'(?i)"?(?:\.{3}.*\w|…)|(?:the )?rest of', line)
    return bool(begins_as_mark and _PROSE.fullmatch(line)) and _reads_as(line, _SURE)


def _reads_as(remark: str, forms: tuple[str, ...]) -> bool:
    dotted = re.sub(r"\.{3,}|\. \. \.|…+", " … ", remark.lower())
    words = " ".join(re.findall(r"…|[^\W_]+(?:_[^\W_]+)*", dotted))
    if "…" not in words and _CONDITION.search(words):
        return False  # as in "return early if the file is unchanged"
    return re.fullmatch("|".join(forms), words) is not None
