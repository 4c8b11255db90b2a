"""A request body as a flat list of blocks, in the order in which a provider renders them."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from keepwarm.errors import KeepwarmError
from keepwarm.wire.tokens import estimate

Json = dict[str, Any]
Dialect = Literal["chat", "messages", "responses"]
Section = Literal["tools", "system", "messages"]
Kind = Literal["tool", "text", "image", "reasoning", "call", "result", "other"]

ROUTES: dict[str, Dialect] = {"/chat/completions": "chat", "/messages": "messages", "/responses": "responses"}
MARKERS = {"cache_control": "5m", "prompt_cache_breakpoint": "30m"}  # each with its default lifetime
IMAGE_TOKENS = 1000
TURN_TOKENS = 3  # the role and the delimiters around a turn

_TEXT_PARTS = ("text", "input_text", "output_text")
_IMAGE_PARTS = ("image", "image_url", "input_image")
_MESSAGES_PARTS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image")
_NESTED = ("tools", "function", "system", "messages", "input", "content", "output", "tool_calls")
_GENERATION = 16 << 20  # characters
_ENTRY_OVERHEAD = 400  # what a remembered measure takes besides its text


class MalformedRequest(KeepwarmError):
    """A body does not have the shape of its dialect."""


class Block(Struct, frozen=True, gc=False):
    """One piece of a prompt. Blocks with equal digests render to the same tokens."""

    section: Section
    role: str
    kind: Kind
    path: str  # of the value that holds `text`
    text: str
    message: int  # index in the history; -1 outside it
    opens: bool  # the first block of a turn
    name: str  # of the tool declared or called
    call_id: str  # on a call, on its result, and on the later parts of that result
    signature: str  # the signed or encrypted side of reasoning
    marker: str  # a key of MARKERS, or empty
    ttl: str
    digest: bytes
    tokens: int


def dialect_at(path: str) -> Dialect | None:
    """The dialect that a URL path serves, if any."""
    route = path.partition("?")[0].rstrip("/")
    return next((dialect for ending, dialect in ROUTES.items() if route.endswith(ending)), None)


def dialect_of(body: Json, path: str = "") -> Dialect:
    """The dialect of a request, by its URL path or else its shape. Bare text turns read alike, and count as chat."""
    if dialect := dialect_at(path):
        return dialect
    if "input" in body:
        return "responses"
    if "system" in body or any("input_schema" in tool for _, tool in objects(body, "tools")):
        return "messages"
    for where, message in objects(body, "messages"):
        if any(part.get("type") in _MESSAGES_PARTS for _, part in _parts(message, "content", where)):
            return "messages"
    return "chat"


def history_key(dialect: Dialect) -> str:
    """The field of the body that holds the conversation."""
    return "input" if dialect == "responses" else "messages"


def blocks(body: Json, dialect: Dialect) -> list[Block]:
    """Tools, then system text, then messages. Raises MalformedRequest."""
    reader = _Reader(dialect)
    reader.read(body)
    return reader.blocks


def without_markers(body: Json) -> Json:
    """A copy without cache markers. Schemas and call arguments stay whole, whatever their keys are called."""
    bare = {key: value for key, value in body.items() if key not in MARKERS}
    for key in _NESTED:
        if isinstance(nested := bare.get(key), list):
            bare[key] = [without_markers(item) if isinstance(item, dict) else item for item in nested]
        elif key == "function" and isinstance(nested, dict):
            bare[key] = without_markers(nested)
    return bare


def compact(value: object) -> str:
    """JSON without spaces, keys in their own order."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def setting(body: Json, path: str) -> Any:
    """The value at a dotted path, or None."""
    value: Any = body
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(owner: Json, key: str, where: str = "") -> Iterator[tuple[str, Json]]:
    """The objects listed under `key`, each with its path."""
    path = f"{where}.{key}" if where else key
    items = owner.get(key)
    if items is not None and not isinstance(items, list):
        raise MalformedRequest(f"{path}: must be a list")
    for index, item in enumerate(items or ()):
        if not isinstance(item, dict):
            raise MalformedRequest(f"{path}[{index}]: must be an object")
        yield f"{path}[{index}]", item


def _parts(owner: Json, key: str, where: str) -> Iterator[tuple[str, Json]]:
    return iter(()) if isinstance(owner.get(key), str) else objects(owner, key, where)


def _string(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else compact(value)


class _Content(Struct, frozen=True, gc=False):
    """All of a block that affects its tokens."""

    kind: Kind
    opening_role: str  # empty unless it opens a turn
    name: str
    call_id: str
    signature: str
    text: str

    @property
    def size(self) -> int:
        return len(self.text) + len(self.signature) + _ENTRY_OVERHEAD


class _Measure(Struct, frozen=True, gc=False):
    text: str  # the one copy that equal blocks share
    digest: bytes
    tokens: int


class _Measures:
    """Requests repeat their history, so each text is counted and kept in memory once, up to a size in all."""

    def __init__(self) -> None:
        self._recent: dict[_Content, _Measure] = {}
        self._older: dict[_Content, _Measure] = {}
        self._size = 0

    def __call__(self, content: _Content) -> _Measure:
        measure = self._recent.get(content)
        if measure is None:
            if self._size > _GENERATION:
                self._older = self._recent
                self._recent = {}
                self._size = 0
            measure = self._older.get(content) or _measured(content)
            self._recent[content] = measure
            self._size += content.size
        return measure


def _measured(content: _Content) -> _Measure:
    joined = "\0".join(astuple(content)).encode(errors="surrogatepass")
    digest = hashlib.blake2b(joined, digest_size=16).digest()
    if content.kind == "image":
        tokens = IMAGE_TOKENS
    else:
        tokens = estimate(content.text or content.signature) + estimate(content.name)
    if content.opening_role:
        tokens += TURN_TOKENS
    return _Measure(content.text, digest, tokens)


_measure = _Measures()


class _Reader:
    """Walks a body, and knows whose turn it is in."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.blocks: list[Block] = []
        self.section: Section = "tools"
        self.role = ""
        self.message = -1
        self.opens = False

    def read(self, body: Json) -> None:
        for path, tool in objects(body, "tools"):
            function = tool["function"] if isinstance(tool.get("function"), dict) else tool
            self.add("tool", path, compact(without_markers(tool)), tool, name=_string(function.get("name")))
        self.section = "system"
        self.turn("system")
        if self.dialect != "chat":
            self.content(body, "system" if self.dialect == "messages" else "instructions", "")
        key = history_key(self.dialect)
        if self.dialect == "responses" and isinstance(body.get(key), str):
            self.turn("user")
            self.content(body, key, "")
        else:
            for index, (path, item) in enumerate(objects(body, key)):
                self.message = index
                self.item(item, path)
        self.mark(body)

    def turn(self, role: str) -> None:
        if role not in ("system", "developer"):
            self.section = "messages"
        # Messages joins neighbours of one role into a turn; Responses spreads one reply over several items.
        joins = self.dialect == "messages" or (self.dialect == "responses" and role == "assistant")
        self.opens = self.opens or role != self.role or not joins
        self.role = role

    def item(self, item: Json, path: str) -> None:
        kind = _string(item.get("type", "message")) if self.dialect == "responses" else "message"
        if kind == "message":
            self.turn(_string(item.get("role")))
            self.spoken(item, path)
            return
        self.turn("tool" if kind.endswith("_output") else "assistant")
        if kind == "reasoning":
            summary = "\n".join(_string(part.get("text")) for _, part in objects(item, "summary", path))
            self.add("reasoning", f"{path}.summary", summary, item, signature=_string(item.get("encrypted_content")))
        elif kind in ("function_call", "custom_tool_call"):
            self.call(item, "arguments" if kind == "function_call" else "input", path, item.get("call_id"))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self.result(item, "output", path, item.get("call_id"))
        else:
            self.add("other", path, compact(without_markers(item)), item)

    def spoken(self, message: Json, path: str) -> None:
        if self.role == "tool":
            self.result(message, "content", path, message.get("tool_call_id"))
            return
        for key in ("reasoning_content", "reasoning", "reasoning_details"):
            if message.get(key):
                self.add("reasoning", f"{path}.{key}", _string(message[key]))
        if message.get("content") or not message.get("tool_calls"):  # beside calls, "" and null are alike
            self.content(message, "content", path)
        for where, call in objects(message, "tool_calls", path):
            if not isinstance(call.get("function"), dict):
                raise MalformedRequest(f"{where}.function: must be an object")
            self.call(call["function"], "arguments", f"{where}.function", call.get("id"))
            self.mark(call)
        self.mark(message)

    def content(self, owner: Json, key: str, where: str) -> None:
        if isinstance(owner.get(key), str):
            self.add("text", f"{where}.{key}" if where else key, owner[key])
        for path, part in _parts(owner, key, where):
            self.part(part, path)

    def part(self, part: Json, path: str, call_id: str = "") -> None:
        kind = part.get("type")
        if kind in _TEXT_PARTS:
            self.add("text", f"{path}.text", _string(part.get("text")), part, call_id=call_id)
        elif kind == "thinking":
            thought = _string(part.get("thinking"))
            signature = _string(part.get("signature"))
            self.add("reasoning", f"{path}.thinking", thought, part, signature=signature)
        elif kind == "redacted_thinking":
            self.add("reasoning", path, "", part, signature=_string(part.get("data")))
        elif kind == "tool_use":
            self.call(part, "input", path, part.get("id"))
        elif kind == "tool_result":
            self.result(part, "content", path, part.get("tool_use_id"))
        else:
            opaque = compact(without_markers(part))
            self.add("image" if kind in _IMAGE_PARTS else "other", path, opaque, part, call_id=call_id)

    def call(self, call: Json, key: str, path: str, call_id: object) -> None:
        name = _string(call.get("name"))
        self.add("call", f"{path}.{key}", _string(call.get(key)), call, name=name, call_id=_string(call_id))

    def result(self, owner: Json, key: str, where: str, call_id: object) -> None:
        """One `result` block with the leading text, then a block for each further part."""
        call_id = _string(call_id)
        parts = list(_parts(owner, key, where))
        path, first = parts[0] if parts else ("", {})
        if first.get("type") in _TEXT_PARTS:
            del parts[0]
            self.add("result", f"{path}.text", _string(first.get("text")), first, call_id=call_id)
        else:
            text = "" if parts else owner.get(key) or ""
            self.add("result", f"{where}.{key}", text, call_id=call_id)
        for path, part in parts:
            self.part(part, path, call_id)
        self.mark(owner)

    def add(
        self,
        kind: Kind,
        path: str,
        text: str,
        owner: Json | None = None,
        *,
        name: str = "",
        call_id: str = "",
        signature: str = "",
    ) -> None:
        opening_role = self.role if self.opens else ""
        measure = _measure(_Content(kind, opening_role, name, call_id, signature, text))
        block = Block(
            section=self.section,
            role=self.role,
            kind=kind,
            path=path,
            text=measure.text,
            message=self.message,
            opens=self.opens,
            name=name,
            call_id=call_id,
            signature=signature,
            marker="",
            ttl="",
            digest=measure.digest,
            tokens=measure.tokens,
        )
        self.blocks.append(block)
        self.opens = False
        if owner:
            self.mark(owner)

    def mark(self, owner: Json) -> None:
        """A marker on a part, a message or the whole body lands on the newest block."""
        for key, default in MARKERS.items():
            marker = owner.get(key)
            if self.blocks and isinstance(marker, dict):
                self.blocks[-1] = replace(self.blocks[-1], marker=key, ttl=_string(marker.get("ttl", default)))
