"""A tool call of any agent: what it was about, and how large its result was."""

import json
import re
from typing import Any

from msgspec import Raw, Struct

CHARACTERS_A_TOKEN = 3.5  # for text that is known only by its length

_PATH_KEYS = ("file_path", "filePath", "absolute_path", "path")
_COMMAND_KEYS = ("command", "cmd", "input", "patchText")
_EDITORS = ("edit", "multiedit", "replace")
_PATCHED_FILE = re.compile(r"^\*\*\* Update File: (.+)$", re.MULTILINE)
_PREAMBLE = re.compile(r"""(?:\s*(?:(?:cd|export) [^&;\n]+(?:&&|;|\n)|\w+=(?:"[^"]*"|'[^']*'|\S*)\s))*""")
_PROGRAM = re.compile(r"[\w./-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{0,11}")
_FILE_NAME = re.compile(r"[\w./-]{1,100}\.[a-z]{1,5}")


class Subject(Struct, frozen=True):
    path: str = ""
    command: str = ""


class ToolUse(Struct, gc=False):
    name: str
    arguments: Raw  # JSON. Most calls are never looked at, so it is parsed only on demand
    size: int = 0  # characters in its result

    def subject(self) -> Subject:
        arguments = _parsed(bytes(self.arguments))
        if isinstance(arguments, str):  # JSON within JSON, or the plain input of a tool that takes text
            arguments = _parsed(arguments) or {"input": arguments}
        if not isinstance(arguments, dict):
            return Subject()
        return Subject(_first_text(arguments, _PATH_KEYS), _first_text(arguments, _COMMAND_KEYS))

    def label(self) -> str:
        """A short name that calls to the same effect share, such as `Read src/app.py` or `git diff`."""
        subject = self.subject()
        if subject.path:
            return f"{self.name} {subject.path}"[:160]
        return _command_label(subject.command) or self.name[:80]

    def edited_files(self) -> list[str]:
        """The files whose text the model had to know to make this call."""
        subject = self.subject()
        if subject.path and self.name.lower() in _EDITORS:
            return [subject.path]
        return _PATCHED_FILE.findall(subject.command)


def _parsed(text: bytes | str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _first_text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, list) and value:  # a shell and its flags, then the command
            value = value[-1]
        if isinstance(value, str):
            return value
    return ""


def _command_label(command: str) -> str:
    """The program, its subcommand and the first file. Any other word may be a credential, and is left out."""
    words = _PREAMBLE.sub("", command[:1000], count=1).split()
    if not words or not _PROGRAM.fullmatch(words[0]):
        return ""
    label = [words[0]]
    if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]):
        label.append(words[1])
    files = [word for word in words[1:8] if _FILE_NAME.fullmatch(word)]
    return " ".join(label + files[:1])
