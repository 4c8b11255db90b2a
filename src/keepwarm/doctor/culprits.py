"""The usual reasons for a miss: how each is recognised, and what to do about it."""

import re

from msgspec import Struct

from keepwarm.doctor.locate import Location
from keepwarm.doctor.prompts import LoggedPrompt
from keepwarm.wire.blocks import Block


class Explanation(Struct, frozen=True):
    finding: str
    remedy: str


_APPEND = "Leave what was sent as it is, and say what changed in a new message at the end."
EXPLANATIONS = {
    "model": Explanation(
        "The model changed", "Each model has its own cache. Switch between conversations, not within one."
    ),
    "settings": Explanation("A setting in the cache key changed", "Keep it the same for the whole conversation."),
    "first_image": Explanation(
        "The first image arrived", "This provider then reads the messages anew. Send images early."
    ),
    "clock": Explanation(
        "A date or time in the prefix changed", "Freeze it at the start, or send it in the last message."
    ),
    "id": Explanation("An id or hash in the prefix changed", "Keep it constant, or send it in a header."),
    "billing": Explanation(
        "A billing hash in the prompt changes with each request",
        "Turn it off in the client, or strip that line in the gateway, unless the provider leaves it out itself.",
    ),
    "tool_order": Explanation("The same tools came in another order", "Sort the tools once, and keep that list."),
    "tool_set": Explanation(
        "Tools were added or removed", "Declare them all at the start, and refuse a call when it runs instead."
    ),
    "key_order": Explanation(
        "The same keys came in another order", "Keep the JSON as it was first sent, or sort its keys."
    ),
    "reasoning": Explanation("Earlier reasoning was dropped", "Send reasoning back exactly as it was received."),
    "cut": Explanation("Earlier text was cut or replaced by less", "Cut a text once, when it enters, and never again."),
    "dropped": Explanation(
        "Earlier messages were dropped", "Drop seldom and much at once. A window that slides misses at every step."
    ),
    "spacing": Explanation("Only white space changed", "Keep the text as it was first sent; do not format it again."),
    "tools": Explanation(
        "A tool's definition changed", "Build the definitions once, and keep what varies out of them."
    ),
    "system": Explanation("The system text changed", _APPEND),
    "history": Explanation("An earlier message changed", _APPEND),
    "unmarked": Explanation(
        "There are no cache markers, and this model caches only at one",
        "Put cache_control on the system text and on the last message.",
    ),
    "short_marker": Explanation("The markers stop short of the history", "Put cache_control on the last message too."),
    "lookback": Explanation(
        "No marker is within 20 blocks of the stored prefix", "Also mark the block that ended the previous request."
    ),
    "expiry": Explanation(
        "The cache expired", "That depends on all your pauses: `keepwarm doctor` prices the choices."
    ),
    "declared": Explanation("The client declared this break", "None needed, if it saves more than it cost."),
    "provider": Explanation(
        "The client changed nothing, and the log does not show why the provider missed",
        "If it recurs, ask the provider. Behind a router, check that a conversation stays on one backend.",
    ),
    "unknown": Explanation(
        "Less was read than had been sent, and a transcript does not show why",
        "Record the requests with `keepwarm watch` to find the byte.",
    ),
}

_NEAR = 80  # characters searched on each side of a difference
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_PATTERNS = {
    "billing": re.compile(r"billing-header:.*|\bcch=\w+"),
    "clock": re.compile(
        r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:[\d:.]+)?|\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?\b|\b\d\d?[/.]\d\d?[/.]\d{4}\b"
        rf"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?(?:{_MONTH} \d\d?|\d\d? {_MONTH})\b"
        r"|\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b"
    ),
    "id": re.compile(r"(?<![^\W_])(?=[\da-f-]*\d)(?=[\da-f-]*[a-f])[\da-f][\da-f-]{7,}\b", re.IGNORECASE),
}


def of_blocks(place: Location, old: LoggedPrompt, was: Block | None, new: LoggedPrompt, now: Block | None) -> str:
    """The key of EXPLANATIONS for two blocks that differ. Where nothing is recognised, that of their section."""
    block = was or now
    assert block
    old_names = [tool.name for tool in old.tools]
    new_names = [tool.name for tool in new.tools]
    if block.section == "tools" and old_names != new_names:
        return "tool_order" if sorted(old_names) == sorted(new_names) else "tool_set"
    if was and was.kind == "reasoning" and not (now and now.kind == "reasoning"):
        return "reasoning"
    if block.section == "messages" and _dropped(old, was, new, now):
        return "dropped"
    if culprit := _of_texts(place):
        return culprit
    if block.section != "messages":
        return block.section
    if was and now and was.call_id != now.call_id and was.text == now.text:
        return "id"
    return "cut" if place.new and len(place.new) < 0.8 * len(place.old) else "history"


def _dropped(old: LoggedPrompt, was: Block | None, new: LoggedPrompt, now: Block | None) -> bool:
    if was is None or now is None:
        return True
    moved_up = any(b.digest == now.digest and b.message > was.message for b in old.talk)
    return moved_up or len(new.replies) < len(old.replies)


def _spans(pattern: re.Pattern[str], text: str, at: int) -> bool:
    matches = pattern.finditer(text, max(at - 2 * _NEAR, 0), at + _NEAR)
    return any(match.start() <= at <= match.end() for match in matches)


def _of_texts(place: Location) -> str:
    for name, pattern in _PATTERNS.items():
        if _spans(pattern, place.old, place.position) and _spans(pattern, place.new, place.position):
            return name
    if "".join(place.old.split()) == "".join(place.new.split()):
        return "spacing"
    # Arguments travel as JSON text, in which moving a key keeps every character.
    shuffled = place.old.startswith("{") and len(place.old) == len(place.new) and sorted(place.old) == sorted(place.new)
    return "key_order" if place.reordered or shuffled else ""
