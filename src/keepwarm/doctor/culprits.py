"""The usual reasons for a miss: how each is recognised, and what to do about it."""

import re
from typing import NamedTuple

from keepwarm.doctor.locate import Place
from keepwarm.doctor.prompts import Prompt
from keepwarm.wire.blocks import Block


class Advice(NamedTuple):
    finding: str
    remedy: str


_APPEND = "Leave what was sent as it is, and say what changed in a new message at the end."
ADVICE = {
    "model": Advice("The model changed", "Each model has its own cache. Switch between conversations, not within one."),
    "settings": Advice("A setting in the cache key changed", "Keep it the same for the whole conversation."),
    "first_image": Advice("The first image arrived", "This provider then reads the messages anew. Send images early."),
    "clock": Advice("A date or time in the prefix changed", "Freeze it at the start, or send it in the last message."),
    "id": Advice("An id or hash in the prefix changed", "Keep it constant, or send it in a header."),
    "billing": Advice(
        "A billing hash in the prompt changes with each request",
        "Turn it off in the client, or strip that line in the gateway, unless the provider leaves it out itself.",
    ),
    "tool_order": Advice("The same tools came in another order", "Sort the tools once, and keep that list."),
    "tool_set": Advice(
        "Tools were added or removed", "Declare them all at the start, and refuse a call when it runs instead."
    ),
    "key_order": Advice("The same keys came in another order", "Keep the JSON as it was first sent, or sort its keys."),
    "reasoning": Advice("Earlier reasoning was dropped", "Send reasoning back exactly as it was received."),
    "cut": Advice("Earlier text was cut or replaced by less", "Cut a text once, when it enters, and never again."),
    "dropped": Advice(
        "Earlier messages were dropped", "Drop seldom and much at once. A window that slides misses at every step."
    ),
    "spacing": Advice("Only white space changed", "Keep the text as it was first sent; do not format it again."),
    "tools": Advice("A tool's definition changed", "Build the definitions once, and keep what varies out of them."),
    "system": Advice("The system text changed", _APPEND),
    "history": Advice("An earlier message changed", _APPEND),
    "unmarked": Advice(
        "There are no cache markers, and this model caches only at one",
        "Put cache_control on the system text and on the last message.",
    ),
    "short_marker": Advice("The markers stop short of the history", "Put cache_control on the last message too."),
    "lookback": Advice(
        "No marker is within 20 blocks of the stored prefix", "Also mark the block that ended the previous request."
    ),
    "expiry": Advice("The cache expired", "Ask for the long lifetime, or renew the cache while waiting."),
    "declared": Advice("The client declared this break", "None needed, if it saves more than it cost."),
    "provider": Advice(
        "The client changed nothing, and the log does not show why the provider missed",
        "If it recurs, ask the provider. Behind a router, check that a conversation stays on one backend.",
    ),
    "unknown": Advice(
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


def of_blocks(place: Place, old: Prompt, was: Block | None, new: Prompt, now: Block | None) -> str:
    """The key of ADVICE for two blocks that differ. Where nothing is recognised, that of their section."""
    block = was or now
    assert block
    names = [[tool.name for tool in prompt.tools] for prompt in (old, new)]
    if block.section == "tools" and names[0] != names[1]:
        return "tool_order" if sorted(names[0]) == sorted(names[1]) else "tool_set"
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


def _dropped(old: Prompt, was: Block | None, new: Prompt, now: Block | None) -> bool:
    if was is None or now is None:
        return True
    moved_up = any(b.digest == now.digest and b.message > was.message for b in old.talk)
    return moved_up or len(new.replies) < len(old.replies)


def _of_texts(place: Place) -> str:
    at = place.position
    for name, pattern in _PATTERNS.items():
        found = (pattern.finditer(text, max(at - 2 * _NEAR, 0), at + _NEAR) for text in (place.old, place.new))
        if all(any(match.start() <= at <= match.end() for match in matches) for matches in found):
            return name
    if "".join(place.old.split()) == "".join(place.new.split()):
        return "spacing"
    # Arguments travel as JSON text, in which moving a key keeps every character.
    shuffled = place.old.startswith("{") and len(place.old) == len(place.new) and sorted(place.old) == sorted(place.new)
    return "key_order" if place.reordered or shuffled else ""
