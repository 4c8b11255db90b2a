"""The call inside a `call_tool`."""

import msgspec

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json
from keepwarm.tools.spelling.forms import Spelling

CALL_TOOL = "call_tool"
_SPELLING = Spelling(renamed={"tool": "name", "tool_name": "name", "args": "arguments", "parameters": "arguments"})


class Invocation(msgspec.Struct, frozen=True):
    """A tool's name, and the arguments for it."""

    name: str
    arguments: Json


def unwrapped(call: Invocation) -> Invocation:
    """Any call but a call_tool is given back as it is."""
    while call.name == CALL_TOOL:
        call = _inner(_SPELLING.applied(call.arguments))
    return call


def _inner(outer: Json) -> Invocation:
    name = outer.pop("name", None)
    if not isinstance(name, str):
        raise ToolError("Not run: call_tool needs the `name` of a tool, and its `arguments` as an object.")
    if "arguments" not in outer:
        return Invocation(name, outer)  # they stand beside the name
    given = outer.pop("arguments")
    if outer:
        raise ToolError(f"Not run: call_tool takes only name and arguments. Put `{min(outer)}` inside arguments.")
    try:
        if isinstance(given, str):
            return Invocation(name, msgspec.json.decode(given or "{}", type=Json))
        return Invocation(name, msgspec.convert(given, Json))
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ToolError(f"Not run: `arguments` must be a JSON object ({error}).") from None
