"""A tool call of any agent: what it was about, and how large its result was."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

CHARACTERS_A_TOKEN = 3.5  # for text that is known only by its length

_EDITORS = ("edit", "multiedit", "replace")
_PATCHED_FILE = re.compile(r"^\*\*\* Update File: (.+)$", re.MULTILINE)
_PREAMBLE = re.compile(r"""(?:\s*(?:(?:cd|export) [^&;\n]+(?:&&|;|\n)|\w+=(?:"[^"]*"|'[^']*'|\S*)\s))*""")
_PROGRAM = re.compile(r"[\w./-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{0,11}")
_FILE_NAME = re.compile(r"[\w./-]{1,100}\.[a-z]{1,5}")


class Subject(Struct, frozen=True):
    path: str = ""
    command: str = ""


class _Arguments(Struct, gc=False):
    """The names under which the agents' tools take a path or a command."""

    file_path: Any = None
    camel_file_path: Any = field(default=None, name="filePath")
    absolute_path: Any = None
    path: Any = None
    command: Any = None
    cmd: Any = None
    input: Any = None
    patch: Any = field(default=None, name="patchText")

    def subject(self) -> Subject:
        path = self.file_path or self.camel_file_path or self.absolute_path or self.path or ""
        command = self.command or self.cmd or self.input or self.patch or ""
        if isinstance(command, list):  # a shell and its flags, then the command
            command = command[-1]
        return Subject(str(path), str(command))


_decode: Callable[[Raw | str], _Arguments | str] = msgspec.json.Decoder(_Arguments | str).decode


class ToolUse(Struct, gc=False):
    name: str
    arguments: Raw  # JSON. Most calls are never looked at, so it is parsed only on demand
    size: int = 0  # characters in its result

    def subject(self) -> Subject:
        try:
            arguments = _decode(self.arguments)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return Subject()
        if isinstance(arguments, str):  # JSON within JSON, or the plain input of a tool that takes text
            try:
                arguments = _decode(arguments)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return Subject(command=str(arguments))
        return Subject() if isinstance(arguments, str) else arguments.subject()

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


def _command_label(command: str) -> str:
    """The program, its subcommand and the first file. Any other word may be a credential, and is left out."""
    words = _PREAMBLE.sub("", command[:1000], count=1).split(maxsplit=8)
    if not words or not _PROGRAM.fullmatch(words[0]):
        return ""
    label = [words[0]]
    if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]):
        label.append(words[1])
    files = [word for word in words[1:8] if _FILE_NAME.fullmatch(word)]
    return " ".join(label + files[:1])
