"""What a server without the model's parser leaves in a reply's text: reasoning between tags, and calls."""

import json
import re

from msgspec import Struct

from keepwarm import regex
from keepwarm.dialects.deltas import OnDelta

_CLOSERS = {"<think>": "</think>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
# Many chat templates write the opener themselves, so that only the closer is in the reply.
_LONE_CLOSER = regex.lazy(r"""(?<![ "'`(/])</think>""")
_CALL_OPENER = regex.lazy(
    r"<tool_call>\s*(?:\{|<function=|[\w-]+\s*<arg_key>)|<function=[\w-]+>|\[TOOL_CALLS\]\s*(?:\[|[\w-]+(?:\[ARGS\]|\{))"
    r"|<\|(?:python_tag|tool_calls_section_begin)\|>|<｜(?:tool▁calls▁begin｜|DSML｜\w+)>"
    r"|<(?:function_calls|\w+:tool_call)>\s*<(?:invoke|function)|<\|tool_call\|?>"
)
_CALL_ENDINGS = ("tool_call>", "</function>", "</invoke>", "}", "]", "|>", "｜>", "calls>")
_PROSE_AFTER_CALL = regex.lazy(r"(?:tool_call|function)>,? +[a-z]")  # the call is the subject of a sentence
_CALL_FIELDS = ({"name", "arguments"}, {"name", "parameters"})
_FENCE = regex.lazy(r"^ {0,3}(?:```|~~~)", re.MULTILINE)


class Split(Struct, frozen=True):
    """A reply's text is `written` followed by `answer`."""

    written: str  # the reasoning with its tags and the space around them
    reasoning: str
    answer: str


def split_reasoning(text: str, *, opener_may_lack: bool) -> Split:
    opener = _opener(text.lstrip())
    if opener:
        start = text.index(opener) + len(opener)
        reasoning, _, answer = text[start:].partition(_CLOSERS[opener])
    else:
        closer = _LONE_CLOSER.search(text) if opener_may_lack else None
        if closer is None or "<think>" in text[: closer.start()] or _is_quoted(text, closer.start()):
            return Split("", "", text)
        reasoning = text[: closer.start()]
        answer = text[closer.end() :]
    answer = answer.lstrip()
    return Split(text.removesuffix(answer), reasoning.strip(), answer)


def holds_a_call(text: str) -> bool:
    """Whether the model opened or closed its reply with a call, as opposed to quoting one within an answer."""
    start = text.lstrip("\n")
    if _CALL_OPENER.match(start) and not _PROSE_AFTER_CALL.search(start):
        return True  # what follows is then the model's own idea of the result
    if not text.rstrip().endswith(_CALL_ENDINGS):
        return False
    openers = list(_CALL_OPENER.finditer(text))
    return bool(openers) and not _is_quoted(text, openers[-1].start())


def bare_call(text: str) -> str:
    """The tool's name, if the whole text is a call as JSON. It could be an answer, so only a known name tells."""
    try:
        call = json.loads(text)
    except (ValueError, RecursionError):
        return ""
    is_a_call = isinstance(call, dict) and set(call) in _CALL_FIELDS
    return str(call["name"]) if is_a_call else ""


def _opener(text: str) -> str:
    return next((opener for opener in _CLOSERS if text.startswith(opener)), "")


def _is_quoted(text: str, position: int) -> bool:
    """Whether Markdown would show that position as code or as a quotation."""
    before = text[:position]
    line = before.rpartition("\n")[2]
    in_fence = len(_FENCE.findall(before)) % 2 == 1
    in_span = line.count("`") % 2 == 1
    return in_fence or in_span or line.startswith(("    ", "> "))


class TagStream:
    """Passes on a reply's text as it arrives, as reasoning while it is between opening tags."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held = ""  # might be the start of a tag
        self._begun = False
        self._closer = ""  # awaited, while within reasoning
        self._trim = False  # the space after the closer is no part of the answer

    def feed(self, text: str) -> None:
        self._held += text
        if not self._begun:
            self._begin()
        if self._closer:
            self._reason()
        if self._begun and not self._closer:
            self.flush()

    def flush(self) -> None:
        text = self._held.lstrip() if self._trim else self._held
        self._held = ""
        if text:
            self._trim = False
            self._on_delta("reasoning" if self._closer else "text", text)

    def _begin(self) -> None:
        start = self._held.lstrip()
        if opener := _opener(start):
            self._held = start.removeprefix(opener)
            self._closer = _CLOSERS[opener]
            self._begun = True
        else:
            self._begun = not any(opener.startswith(start) for opener in _CLOSERS)

    def _reason(self) -> None:
        reasoning, closer, rest = self._held.partition(self._closer)
        if closer:
            self._closer = ""
            self._trim = True
        else:  # Hold back what may be the first half of the closer.
            start = reasoning.rfind(self._closer[0])
            if start >= 0 and self._closer.startswith(reasoning[start:]):
                reasoning, rest = reasoning[:start], reasoning[start:]
        self._held = rest
        if reasoning:
            self._on_delta("reasoning", reasoning)
