"""A server's resources, which the model lists and reads through two tools named as if they were the server's own."""

from keepwarm.prompt.entries import Json
from keepwarm.workspace.text import clip

LIST, READ = "list_resources", "read_resource"
_LONGEST_DESCRIPTION = 200


def _tool(name: str, description: str, argument: str, required: bool) -> Json:
    schema = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument] if required else [],
    }
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


TOOLS = (
    _tool(LIST, "List this server's resources: documents and data, each with a URI.", "cursor", required=False),
    _tool(READ, "Read one of this server's resources by its URI.", "uri", required=True),
)


def listing(page: Json, templates: Json) -> Json:
    """A page of resources, and any patterns for further URIs, as a tool's result."""
    lines = [_line(one["uri"], one) for one in page.get("resources", ())]
    if templates.get("resourceTemplates"):
        lines.append("Fill in the braces to read these:")
        lines += [_line(one["uriTemplate"], one) for one in templates["resourceTemplates"]]
    if page.get("nextCursor"):
        lines.append(f"There are more: call again with the cursor {page['nextCursor']}")
    return {"content": [{"type": "text", "text": "\n".join(lines) or "It lists no resources."}]}


def contents(result: Json) -> Json:
    """What was read, as a tool's result."""
    return {"content": [{"type": "resource", "resource": one} for one in result.get("contents", ())]}


def is_linked_in(result: Json) -> bool:
    return any(block["type"] == "resource_link" for block in result.get("content", ()))


def _line(uri: str, entry: Json) -> str:
    about = " ".join(str(entry.get("description") or entry.get("name", "")).split())
    return f"{uri}: {clip(about, _LONGEST_DESCRIPTION)}"
