"""A server's tool as one of the session's: its schema, the check of its arguments, and its results."""

import base64
import json
import re
from collections.abc import Awaitable, Callable
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from referencing.exceptions import Unresolvable

from keepwarm.errors import ToolError
from keepwarm.extensions.mcp import schemas
from keepwarm.extensions.mcp.config import plain
from keepwarm.permissions.policy import Access, Policy
from keepwarm.prompt.entries import Image, Json
from keepwarm.prompt.head import ToolSpec
from keepwarm.tools.base import BaseTool, Context, Output, Workspace
from keepwarm.workspace import images
from keepwarm.workspace.text import clip

_LONGEST_DESCRIPTION = 4_000
_LONGEST_NAME = 128
_MOST_IMAGES = 8  # in one result


class ListedTool(Struct, frozen=True):
    """A tool as its server lists it. Keys are sorted, so that the order of a listing changes no byte."""

    name: str
    description: str
    schema: Json
    read_only: bool
    validator: Any

    @classmethod
    def all(cls, entries: list[Any]) -> tuple[list["ListedTool"], list[str]]:
        """The entries that are sound, in the order of their names, and what is wrong with the rest."""
        found: dict[str, ListedTool] = {}
        problems = []
        for entry in sorted(entries, key=lambda entry: json.dumps(entry, sort_keys=True)):
            name = entry.get("name") if isinstance(entry, dict) else None
            try:
                if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
                    raise ValueError(f"a name has 1 to {_LONGEST_NAME} characters")
                if plain(name) in found:
                    raise ValueError("another tool has that name")
                found[plain(name)] = cls._of(entry)
            except (ValueError, RecursionError) as error:
                problems.append(f"{clip(str(name), 60)} ({clip(str(error), 120)})")
        return [found[name] for name in sorted(found)], problems

    @classmethod
    def _of(cls, entry: Json) -> "ListedTool":
        schema = json.loads(json.dumps(entry.get("inputSchema") or {"type": "object"}, sort_keys=True))
        if not isinstance(schema, dict):
            raise ValueError("its schema does not describe an object")
        try:
            validator = schemas.validator(schema)
        except ValueError:
            schema = schemas.mended(schema)
            validator = schemas.validator(schema)
        description = clip(str(entry.get("description") or entry.get("title") or "").strip(), _LONGEST_DESCRIPTION)
        hints = entry.get("annotations")
        read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        return cls(entry["name"], description, schema, read_only, validator)


class McpTool(BaseTool[Json]):
    def __init__(self, prefix: str, listed: ListedTool, call: Callable[[str, Json, Context], Awaitable[Json]]) -> None:
        self.name = prefix + plain(listed.name)
        self.description = listed.description
        self.concurrent = listed.read_only
        self.writes = not listed.read_only
        self.digest = sha256(json.dumps([listed.description, listed.schema]).encode()).hexdigest()[:8]
        self._listed = listed
        self._call = call

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._listed.schema)

    def parse(self, given: Json) -> Json:
        try:
            errors = list(islice(self._listed.validator.iter_errors(given), 3))
        except (Unresolvable, re.error, RecursionError):
            return given  # It cannot be judged here, so the server will.
        if errors:
            faults = "; ".join(f"{error.json_path}: {clip(error.message, 200)}" for error in errors)
            schema = json.dumps(self._listed.schema, ensure_ascii=False, separators=(",", ":"))
            raise ToolError(f"Not run: {faults}. Call {self.name} again with arguments that fit {schema}")
        return given

    def access(self, args: Json, workspace: Workspace) -> Access:
        return Access("tool", self.name, "", read_only=self._listed.read_only)

    async def run(self, args: Json, context: Context) -> Output:
        result = await self._call(self._listed.name, args, context)
        found: list[Image] = []
        blocks = [_unless_denied(block, context.workspace.policy) for block in result.get("content", [])]
        texts = [_text(block, found) for block in blocks]
        structured = result.get("structuredContent")
        if structured is not None and not _repeats(structured, texts):
            if context.nested:
                texts = []  # A script wants the data, and could not part it from the prose.
            texts.append(json.dumps(structured, ensure_ascii=False))
        return Output("\n".join(texts), tuple(found), error=bool(result.get("isError")))


def _unless_denied(block: Json, policy: Policy) -> Json:
    """A resource says which file it is, so the rules about paths can hold for it."""
    uri = block.get("resource", {}).get("uri", "")
    local = re.match(r"file:(?://(?:localhost)?)?(/[^?#]*)", uri, re.IGNORECASE)
    if local and policy.withholds_by_path(Path(unquote(local[1]))):
        return {"type": "text", "text": f"[{uri} was left out: a permission rule stands against reading it.]"}
    return block


def _text(block: Json, found: list[Image]) -> str:
    """What stands for a block in the result's text. A sound image joins `found`."""
    if block["type"] == "resource_link":
        return f"[link to {block['uri']}] {block.get('description', '')}".strip()
    body = block.get("resource", block)
    if "text" in body:
        return f"[{body['uri']}]\n{body['text']}" if "uri" in body else str(body["text"])
    kind = body.get("mimeType", "binary")
    if block["type"] != "image" and not kind.startswith("image/"):
        return f"[{kind} content was left out: only text and images can be shown.]"
    if len(found) == _MOST_IMAGES:
        return f"[An image was left out: a result may have {_MOST_IMAGES}.]"
    try:
        picture = images.fit(base64.b64decode(body.get("data") or body.get("blob", "")), "It")
    except images.UnfitImage as error:
        return f"[An image was left out. {error.cause}.]"
    except ValueError:
        return "[An image was left out. It is not in base64.]"
    found.append(picture.image)
    return f"[image {len(found)}{picture.remark}]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Servers are asked to give structured content as text too, and SDKs wrap a plain value in `result`."""
    values = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    wrapped = [{"result": value} for value in (*values, *texts, values, texts)]
    return structured in values or structured in wrapped
