"""The body of a command or skill: its placeholders, the commands that it embeds and the files that it names.

The body is taken apart before the arguments go in, so nothing in an argument or in a command's output is expanded.
"""

import os
import re
import shlex
from pathlib import Path

from msgspec import Struct

from keepwarm import regex
from keepwarm.agent.events import Notice
from keepwarm.agent.extension import Host
from keepwarm.errors import ToolError
from keepwarm.extensions.definitions import Collection
from keepwarm.permissions.globs import escape
from keepwarm.permissions.paths import OUTSIDE, Paths
from keepwarm.permissions.patterns import parse_rule
from keepwarm.prompt.admit import disarm
from keepwarm.tools.outcome import Refusal, cause_of
from keepwarm.workspace.instruction_file import mentions, spellings
from keepwarm.workspace.text import clip

_PLACEHOLDER = regex.lazy(r"\$ARGUMENTS\[(?P<index>\d{1,2})\]|\$ARGUMENTS\b|\$(?P<number>\d)(?![.,]?\d)")
_NAME = r"(?P<name>[A-Z][A-Z0-9_]*)"  # of an argument that is typed as NAME=value, as Codex's prompts take them
_NAMED_ARGUMENT = regex.lazy(rf"""(?<!\S){_NAME}=(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>\S*))""")
_PLACEHOLDER_IN_TEXT = regex.lazy(rf"{_PLACEHOLDER.pattern}|\${_NAME}\b")
_WORD = regex.lazy(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")  # unlike a shell's, it can hold an apostrophe
_EMBEDDED = regex.lazy(r"(?<!\S)!`(?P<inline>[^`]+)`|^```![ \t]*\n(?P<block>.*?)\n```[ \t]*$", re.MULTILINE | re.DOTALL)
_CLOSED_QUOTES = regex.lazy(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*+""", re.DOTALL)
_NOT_RUN = "A command marked !`like this` above has not been run. Run it yourself for its output."
_LONGEST_INSERT = 30_000  # characters; the user's message is never folded
_MOST_FILES = 20


class _Arguments(Struct, frozen=True):
    whole: str
    words: list[str]
    first: int  # the number that stands for the first word: files count from 0 or from 1
    named: dict[str, str]

    @classmethod
    def of(cls, body: str, typed: str) -> "_Arguments":
        words = ["".join(groups) for groups in _WORD.findall(typed)]
        counts_from_0 = any(placeholder["number"] == "0" for placeholder in _PLACEHOLDER.finditer(body))
        named = {
            found["name"]: found["double"] or found["single"] or found["bare"] or ""
            for found in _NAMED_ARGUMENT.finditer(typed)
        }
        return cls(typed.strip(), words, 0 if counts_from_0 else 1, named)

    def in_text(self, text: str) -> str:
        return _PLACEHOLDER_IN_TEXT.sub(self._by_name_or_position, text)

    def in_command(self, command: str) -> str:
        """Each argument is quoted, so that the shell takes it as text."""
        return _PLACEHOLDER.sub(self._as_shell_text, command)

    def _by_name_or_position(self, placeholder: re.Match[str]) -> str:
        if placeholder["name"]:
            return self.named.get(placeholder["name"], placeholder[0])
        return self._as_text(placeholder)

    def _as_text(self, placeholder: re.Match[str]) -> str:
        if not (placeholder["index"] or placeholder["number"]):
            return self.whole
        index = int(placeholder["index"]) if placeholder["index"] else int(placeholder["number"]) - self.first
        return self.words[index] if index < len(self.words) else placeholder[0]

    def _as_shell_text(self, placeholder: re.Match[str]) -> str:
        value = self._as_text(placeholder)
        if value == placeholder[0] and placeholder[0] != "$ARGUMENTS":
            return value  # no such argument was given
        before = placeholder.string[: placeholder.start()]
        open_quote = _CLOSED_QUOTES.sub("", before, count=1)[:1]
        if open_quote == "\\":
            return placeholder[0]
        if open_quote:
            return f"{open_quote}{shlex.quote(value)}{open_quote}"
        return shlex.quote(value) if placeholder["index"] or placeholder["number"] else shlex.join(self.words)


def embeds_commands(body: str) -> bool:
    return _EMBEDDED.search(body) is not None


def filled(body: str, typed: str) -> str:
    """The body with the arguments in their places, or after it if it has none. Nothing in it is run or read."""
    text = _Arguments.of(body, typed).in_text(body)
    if embeds_commands(body):
        text += f"\n\n{_NOT_RUN}"
    return disarm(text + _unplaced(body, typed))


async def expanded(body: str, typed: str, collection: Collection, host: Host) -> str:
    """As `filled`, with each embedded command's output and each named file. Both are calls like the model's."""
    if not collection.trusted:
        return filled(body, typed)
    arguments = _Arguments.of(body, typed)
    text = ""
    prose_from = 0
    for embedded in _EMBEDDED.finditer(body):
        text += arguments.in_text(body[prose_from : embedded.start()])
        text += await _output_of(arguments.in_command(embedded["inline"] or embedded["block"]), host)
        prose_from = embedded.end()
    text += arguments.in_text(body[prose_from:]) + _unplaced(body, typed)
    named = (_file_for(arguments.in_text(mention), collection, host) for mention in mentions(body))
    for path in list(dict.fromkeys(filter(None, named)))[:_MOST_FILES]:
        text += f"\n\n{await _content_of(path, host)}"
    return disarm(text)


def _unplaced(body: str, typed: str) -> str:
    """The arguments for which the body has no place, to follow it."""
    if _PLACEHOLDER.search(body):
        return ""
    prose = _EMBEDDED.sub("", body)
    names = {place["name"] for place in _PLACEHOLDER_IN_TEXT.finditer(prose)}
    rest = _NAMED_ARGUMENT.sub(lambda found: "" if found["name"] in names else found[0], typed).strip()
    return f"\n\nArguments: {rest}" if rest else ""


async def _output_of(command: str, host: Host) -> str:
    if host.config.claude.shell_in_skills_off:
        return _left_out(f"`{command}` was not run", "disableSkillShellExecution is set.", host)
    try:
        output = await host.call("shell", {"command": command})
    except ToolError as error:
        return _left_out(f"`{command}` was not run", _cause(error), host)
    return _bounded(f"{output.text}\n[…]\n{output.tail}" if output.omitted else output.text)


def _file_for(mention: str, collection: Collection, host: Host) -> Path | None:
    for name in spellings(mention):
        for folder in collection.base, host.config.root:
            path = host.config.folders.home / name[2:] if name.startswith("~/") else folder / name
            if os.path.isfile(path):
                return Path(os.path.normpath(path))
    return None


async def _content_of(path: Path, host: Host) -> str:
    config = host.config
    paths = Paths(config.layout.repository, config.folders.home, config.folders.own)
    name = str(path).removeprefix(f"{config.root}/")
    guard = paths.guard(str(path))
    if guard not in ("", OUTSIDE):
        return _left_out(f"{name} was not attached", f"It {guard}.", host)
    if not guard and not path.is_relative_to(config.root):  # it is in the repository, above where the user started
        host.allow_for_turn([parse_rule(f"read({escape(str(path.resolve()))})", source="a command's @file")])
    try:
        output = await host.call("read", {"path": name})
    except ToolError as error:
        return _left_out(f"{name} was not attached", _cause(error), host)
    return f"The file {name}:\n{_bounded(output.text)}"


def _cause(error: ToolError) -> str:
    return error.reason if isinstance(error, Refusal) else cause_of(error)


def _left_out(what: str, cause: str, host: Host) -> str:
    """Tell the user, and give the same words for the model."""
    message = host.history.clean(f"{clip(what, 200)}. {cause}")
    host.emit(Notice(message))
    return f"[{message}]"


def _bounded(text: str) -> str:
    if len(text) <= _LONGEST_INSERT:
        return text
    return f"{text[:_LONGEST_INSERT]}\n[Cut at {_LONGEST_INSERT:,} characters. Use your own tools for the rest.]"
