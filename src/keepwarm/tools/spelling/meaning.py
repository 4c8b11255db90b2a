"""What a call means, whichever agent's spelling it comes in."""

from collections.abc import Mapping
from typing import Any

from keepwarm.tools.base import BaseTool
from keepwarm.tools.spelling import conversions, table
from keepwarm.tools.spelling.shell_patch import as_patch
from keepwarm.tools.spelling.values import mended
from keepwarm.tools.spelling.wrapping import Invocation, unwrapped

Tools = Mapping[str, BaseTool[Any]]


def as_meant(call: Invocation, tools: Tools) -> Invocation:
    """Raises ToolError if it could mean two things."""
    call = unwrapped(_without_namespace(call, tools))
    tool, arguments = tools.get(call.name), call.arguments
    if tool is None:
        alias = table.alias(call.name)
        tool = tools.get(alias.tool) if alias else None
        if not (alias and tool and tool.respelled):
            return call
        arguments = alias.spelling.applied(arguments)
    if tool.respelled and tool.name in table.ARGUMENTS:
        arguments = table.ARGUMENTS[tool.name].applied(arguments)
    arguments = mended(arguments, tool.accepted)
    patch = as_patch(arguments) if tool.name == "shell" and tool.respelled else None
    if patch and tools["apply_patch"].respelled:
        return Invocation("apply_patch", patch)
    if tool.name == "edit" and tool.respelled and "write" in tools and tools["write"].respelled:
        creation = conversions.edit_as_creation(arguments)
        if creation:
            return Invocation("write", creation)
    return Invocation(tool.name, arguments)


def _without_namespace(call: Invocation, tools: Tools) -> Invocation:
    """GPT models know their tools as `functions.read`. The history has made the dot an underscore."""
    name = call.name.removeprefix("functions_")
    is_known = name in tools or table.alias(name) is not None
    return Invocation(name, call.arguments) if is_known and call.name not in tools else call
