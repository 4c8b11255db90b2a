"""Why a provider would answer a request with 400. Where providers of one dialect differ, the strictest counts."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from keepwarm.wire.blocks import Block, Dialect, Json, history_key, objects

MOST_MARKERS = 4
LEAST_THINKING_BUDGET = 1024

_CALL_IDS = {
    "chat": re.compile(r".+"),
    "messages": re.compile(r"[\w-]+", re.ASCII),
    "responses": re.compile(r".{1,64}"),
}
_TOOL_NAME = re.compile(r"[\w-]{1,128}", re.ASCII)
_ROLES = {
    "chat": ("system", "developer", "user", "assistant", "tool"),
    "messages": ("system", "user", "assistant"),
    "responses": ("system", "developer", "user", "assistant"),
}


def objection(body: Json, dialect: Dialect, blocks: Sequence[Block]) -> str | None:
    """The first reason to refuse `body`, whose blocks are given, as `path: reason`; None if there is none."""
    reasons = chain(
        _settings(body, dialect),
        _tools(blocks),
        _messages(body, dialect),
        _texts(blocks, dialect),
        _calls(blocks, dialect),
        _markers(blocks),
        _order(blocks, dialect),
    )
    return next(reasons, None)


def _settings(body: Json, dialect: Dialect) -> Iterator[str]:
    if not body.get("model") or not isinstance(body["model"], str):
        yield "model: a model's name is required"
    key = history_key(dialect)
    if not body.get(key):
        yield f"{key}: at least one message is required"
    if dialect != "messages":
        return
    limit = body.get("max_tokens")
    thinking = body.get("thinking")
    if not isinstance(limit, int) or limit < 0:
        yield "max_tokens: a whole number is required"
    elif limit == 0 and body.get("stream"):
        yield "max_tokens: 0 cannot be streamed"
    elif isinstance(thinking, dict) and thinking.get("type") == "enabled":
        budget = thinking.get("budget_tokens")
        if not isinstance(budget, int) or budget < LEAST_THINKING_BUDGET:
            yield f"thinking.budget_tokens: must be at least {LEAST_THINKING_BUDGET}"
        elif limit <= budget:
            yield "max_tokens: must be greater than thinking.budget_tokens"


def _tools(blocks: Sequence[Block]) -> Iterator[str]:
    names = set()
    for tool in (block for block in blocks if block.kind == "tool" and block.name):
        if not _TOOL_NAME.fullmatch(tool.name):
            yield f"{tool.path}: the name must match {_TOOL_NAME.pattern}"
        if tool.name in names:
            yield f"{tool.path}: tool names must be unique"
        names.add(tool.name)


def _messages(body: Json, dialect: Dialect) -> Iterator[str]:
    if dialect == "responses" and isinstance(body["input"], str):
        return
    for path, message in objects(body, history_key(dialect)):
        if dialect == "responses" and message.get("type", "message") != "message":
            if message["type"] == "function_call" and not isinstance(message.get("arguments"), str):
                yield f"{path}.arguments: must be a string"
            continue
        role, content = message.get("role"), message.get("content")
        if role not in _ROLES[dialect]:
            yield f"{path}.role: must be one of {', '.join(_ROLES[dialect])}"
        if message.get("tool_calls") == []:
            yield f"{path}.tool_calls: must not be an empty list"
        for where, call in objects(message, "tool_calls", path):
            if not isinstance(call.get("function"), dict) or not isinstance(call["function"].get("arguments"), str):
                yield f"{where}.function.arguments: must be a string"
        if content is None and not message.get("tool_calls"):
            yield f"{path}.content: may be null only beside tool calls"
        may_be_empty = dialect != "messages" and role in ("assistant", "tool")
        only_sets_effort = role == "system" and "output_config" in message
        empty_list = content == [] and not only_sets_effort
        empty_text = content == "" and not may_be_empty
        if empty_list or empty_text:
            yield f"{path}.content: must not be empty"
        for index, part in enumerate(content if isinstance(content, list) else ()):
            if part.get("type") == "tool_use" and not isinstance(part.get("input"), dict):
                yield f"{path}.content[{index}].input: must be an object"


def _texts(blocks: Sequence[Block], dialect: Dialect) -> Iterator[str]:
    for block in blocks:
        try:
            block.text.encode()
        except UnicodeEncodeError:
            yield f"{block.path}: a lone surrogate is not valid Unicode"
        # Claude refuses a blank text block, also behind a gateway that speaks Chat Completions.
        is_text_block = block.path.endswith(".text") or (block.kind == "text" and block.role == "user")
        is_blank = not block.text or block.text.isspace()
        if is_text_block and is_blank and dialect != "responses":
            yield f"{block.path}: text blocks must contain non-whitespace text"


def _calls(blocks: Sequence[Block], dialect: Dialect) -> Iterator[str]:
    """Every call is answered once, straight after the reply that made it."""
    seen: set[str] = set()
    waiting: dict[str, Block] = {}
    for block in blocks:
        if block.kind == "result":
            if block.role == "assistant" or waiting.pop(block.call_id, None) is None:
                fault = "was already answered" if block.call_id in seen else "is not in the reply before it"
                yield f"{block.path}: the call {block.call_id!r} {fault}"
            continue
        same_reply = block.role == "assistant" and not block.opens
        inside_result = block.call_id and block.kind != "call"
        if not same_reply and not inside_result:
            yield from _unanswered(waiting)
        if block.kind == "call":
            if block.role != "assistant":
                yield f"{block.path}: only the assistant makes calls"
            if not block.name:
                yield f"{block.path}: a call needs a name"
            if not _CALL_IDS[dialect].fullmatch(block.call_id):
                yield f"{block.path}: the call id {block.call_id!r} must match {_CALL_IDS[dialect].pattern}"
            if block.call_id in seen:
                yield f"{block.path}: call ids must be unique, and {block.call_id!r} is used twice"
            seen.add(block.call_id)
            waiting[block.call_id] = block
    yield from _unanswered(waiting)


def _unanswered(waiting: dict[str, Block]) -> Iterator[str]:
    for call in waiting.values():
        yield f"{call.path}: the call {call.call_id!r} has no result immediately after it"


def _markers(blocks: Sequence[Block]) -> Iterator[str]:
    marked = [block for block in blocks if block.marker == "cache_control"]
    if len(marked) > MOST_MARKERS:
        yield f"{marked[MOST_MARKERS].path}: at most {MOST_MARKERS} blocks may have cache_control, found {len(marked)}"
    for block in marked:
        if block.kind == "reasoning":
            yield f"{block.path}: cache_control cannot be set on thinking"
        if block.kind == "text" and not block.text:
            yield f"{block.path}: cache_control cannot be set on empty text"
        if block.ttl not in ("5m", "1h"):
            yield f"{block.path}: the ttl of cache_control must be 5m or 1h"
    for before, block in pairwise(marked):
        if (before.ttl, block.ttl) == ("5m", "1h"):
            yield f"{block.path}: a 1h cache_control must not come after a 5m one"


def _order(blocks: Sequence[Block], dialect: Dialect) -> Iterator[str]:
    if dialect == "responses":
        for block, following in pairwise([*blocks, None]):
            if block and block.kind == "reasoning" and not (following and following.role == "assistant"):
                yield f"{block.path}: an item of type 'reasoning' was provided without its required following item"
    if blocks and blocks[-1].role == "assistant" and blocks[-1].kind != "other":
        yield f"{blocks[-1].path}: the conversation must not end with an assistant message"
