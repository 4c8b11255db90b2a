"""What an editor sends, in Keepwarm's terms."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from keepwarm.agent.views import Message
from keepwarm.errors import KeepwarmError
from keepwarm.extensions.mcp.config import Spec
from keepwarm.prompt.entries import Image
from keepwarm.workspace.images import fit


def message(blocks: Sequence[Any]) -> Message:
    """A mention stays where it was typed, and the text of an embedded file follows the message."""
    words: list[str] = []
    attached: list[str] = []
    images: list[Image] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append(_image(block.data))
            case schema.ResourceContentBlock():
                words.append(_named(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(_named(resource.uri))
                attached.append(f"[{words[-1]}, as the editor has it]\n{resource.text}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
                words.append(_named(resource.uri))
                if (resource.mime_type or "").startswith("image/"):
                    images.append(_image(resource.blob))
            case _:
                raise KeepwarmError(f"Keepwarm takes text, files and images, but not {block.type}. Send it without.")
    return Message(_joined(words), tuple(images), verbatim="".join(f"\n\n{file}" for file in attached))


def _joined(words: list[str]) -> str:
    text = ""
    for word in words:
        is_apart = not text or text[-1].isspace() or word[:1].isspace()
        text += word if is_apart else f" {word}"
    return text


def servers(given: Iterable[Any] | None) -> dict[str, Spec]:
    specs = {}
    for server in given or ():
        if isinstance(server, schema.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            specs[server.name] = Spec(command=server.command, args=server.args, env={**env})
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            headers = {header.name: header.value for header in server.headers}
            specs[server.name] = Spec(type=server.type, url=server.url, headers=headers)
    return specs


def _named(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(encoded: str) -> Image:
    try:
        return fit(base64.b64decode(encoded), "The attached image").image
    except ValueError:
        raise KeepwarmError("The attached image is not in base64. Attach it again.") from None
