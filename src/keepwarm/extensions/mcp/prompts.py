"""A server's prompts, which the user runs as /commands."""

import re

from msgspec import Struct

from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Json
from keepwarm.workspace.text import clip

MOST_PROMPTS = 500
_LONGEST_DESCRIPTION = 200
_NAMED = re.compile(r"(?P<name>[\w.-]+)=")
_WORD = re.compile(r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)')(?!\S)|(?P<bare>\S*)""")


class ServerPrompt(Struct, frozen=True):
    name: str  # as the server spells it
    description: str
    parameters: tuple[str, ...]
    required: frozenset[str]

    @classmethod
    def of(cls, entry: Json) -> "ServerPrompt":
        declared = entry.get("arguments") or ()
        description = " ".join(str(entry.get("description") or entry.get("title") or "").split())
        required = frozenset(one["name"] for one in declared if one.get("required"))
        parameters = tuple(one["name"] for one in declared)
        return cls(entry["name"], clip(description, _LONGEST_DESCRIPTION), parameters, required)

    @property
    def usage(self) -> str:
        return " ".join(name.upper() if name in self.required else f"[{name.upper()}]" for name in self.parameters)

    @property
    def about(self) -> str:
        description = self.description or "a prompt of an MCP server"
        return f"{self.usage}: {description}" if self.parameters else description

    def arguments(self, typed: str, command: str) -> tuple[dict[str, str], str]:
        """The values, in order or as NAME=VALUE, and any text that is left over. The last one takes the rest."""
        values: dict[str, str] = {}
        rest = typed.strip()
        while rest and len(values) < len(set(self.parameters)):
            unfilled = [name for name in self.parameters if name not in values]
            named = _NAMED.match(rest)
            name = unfilled[0]
            if named and named["name"] in unfilled:
                name, rest = named["name"], rest[named.end() :]
            word = _WORD.match(rest)
            assert word  # it may be empty
            is_whole_rest = len(unfilled) == 1 and word.end() < len(rest)
            if is_whole_rest:
                values[name], rest = rest, ""
            else:
                values[name] = word["double"] or word["single"] or word["bare"] or ""
                rest = rest[word.end() :].lstrip()
        missing = [name for name in self.parameters if name in self.required and name not in values]
        if missing:
            raise KeepwarmError(f"/{command} needs {', '.join(missing)}. Its form is /{command} {self.usage}.")
        return values, rest


def as_message(result: Json) -> str:
    """A prompt's messages as one of the user's."""
    messages = result.get("messages", ())
    is_dialogue = any(message["role"] != "user" for message in messages)
    paragraphs = []
    for message in messages:
        text = _text(message["content"])
        paragraphs.append(f"[{message['role']}]\n{text}" if is_dialogue else text)
    return "\n\n".join(paragraphs)


def _text(block: Json) -> str:
    if block["type"] == "resource_link":
        return f"[link to {block['uri']}]"
    body = block.get("resource", block)
    if "text" not in body:
        return f"[{body.get('mimeType', 'binary')} content was left out: a prompt can hold only text.]"
    return f"[{body['uri']}]\n{body['text']}" if "uri" in body else str(body["text"])
