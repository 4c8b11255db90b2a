"""Which hooks there are, from the settings and from Claude Code's files."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from keepwarm.config.claude import HookTable
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, nearest
from keepwarm.prompt.entries import Json
from keepwarm.workspace import text
from keepwarm.workspace.found import FoundFile, short_name

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "Stop",
    "StopFailure",
    "SessionEnd",
)
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".go", ".lua")
_LONGEST_SHOWN = 4_000  # characters of a command, in the question about trust
# Seconds, for a hook that gives no timeout.
_TIMEOUT = 60
_CLAUDES_TIMEOUT = 600
_TIMEOUT_AT_EXIT = 5


class Hook(Struct, frozen=True):
    event: str
    command: Annotated[str, Meta(pattern=r"\S")]
    folder: str  # where it runs
    timeout: Annotated[float, Meta(gt=0, le=1e6)]
    matcher: str = ""
    only_if: str = field(default="", name="if")  # a permission rule
    background: bool = field(default=False, name="async")

    @property
    def name(self) -> str:
        return f"{self.event} hook `{text.clip(self._on_one_line, 100)}`"

    @property
    def in_full(self) -> str:
        """For the user who decides whether to trust it."""
        return f"{self.event} hook `{text.clip(self._on_one_line, _LONGEST_SHOWN)}`"

    @property
    def _on_one_line(self) -> str:
        """Line breaks are marked, or a command after a comment would look like part of it."""
        lines = [" ".join(line.split()) for line in self.command.split("\n")]
        return " ⏎ ".join(filter(None, lines))

    def scripts(self) -> list[Path]:
        """The programs that its command names by their paths. What those run in turn cannot be known."""
        command = re.sub(r"\$\{?CLAUDE_PROJECT_DIR\}?|\$\(git rev-parse --show-toplevel\)", ".", self.command)
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            paths = [Path(self.folder, word) for word in lexer if "\0" not in word]
        except ValueError:  # a quote is open, so the shell will not run it either
            return []
        files = filter(os.path.isfile, paths)
        return [path for path in files if path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)]

    def matches(self, name: str) -> bool:
        """A matcher is a list of exact names, or else a regular expression."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return name in re.split(r"[|, ]+", self.matcher)
        return bool(re.search(self.matcher, name))


class Configured(Struct):
    hooks: list[Hook] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with those in Keepwarm's own settings, a sentence each
    files: list[FoundFile] = field(default_factory=list)


class _Fault(Struct, frozen=True):
    subject: str  # which hook, or which event's
    cause: str


def configured(config: Config, settings: Settings) -> Configured:
    found = Configured()
    own = HookTable(settings.hooks, Path("the settings"), config.root, trusted=True, is_claudes=False)
    for table in [*config.outer_hooks, own, *config.claude.hooks]:
        entries = list(_entries(table))
        hooks = [entry for entry in entries if isinstance(entry, Hook)]
        faults = [entry for entry in entries if isinstance(entry, _Fault)]
        name = short_name(table.path, config.root, config.folders.home)
        is_managed = table.path.is_relative_to(config.others.claude_managed or "/dev/null")
        if not table.is_claudes:
            found.hooks += hooks
            found.problems += [f"In {name}, {fault.subject} is left out: {fault.cause}." for fault in faults]
        elif config.claude.hooks_off and not is_managed:
            found.files.append(FoundFile(table.path, "hooks", False, "disableAllHooks turns its hooks off."))
        else:
            found.hooks += hooks if table.trusted else []
            found.files.append(_report(table, name, hooks, faults))
    return found


def _report(table: HookTable, name: str, hooks: list[Hook], faults: list[_Fault]) -> FoundFile:
    left_out = tuple(f"{fault.subject}, since {fault.cause}" for fault in faults)
    if not table.trusted:
        withheld = tuple(f"the {hook.in_full} in {name}" for hook in hooks)
        return FoundFile(table.path, "hooks", False, withheld=withheld, left_out=left_out)
    events = ", ".join(dict.fromkeys(hook.event for hook in hooks))
    remark = f"It has hooks for {events}." if hooks else ""
    return FoundFile(table.path, "hooks", bool(hooks), remark, left_out=left_out)


def _entries(table: HookTable) -> Iterator[Hook | _Fault]:
    for event, groups in table.events.items():
        if event not in EVENTS:
            guess = nearest(event, EVENTS, 0.85).rstrip("?")
            yield _Fault(f"each {event} hook", f"Keepwarm has no such event{'.' if guess else ''}{guess}")
            continue
        for number, group in enumerate(_as_list(groups), 1):
            shared = group if isinstance(group, dict) else {}
            for handler in _as_list(shared.get("hooks", group)):
                try:
                    yield _hook(table, event, shared.get("matcher"), handler)
                except (ConfigError, msgspec.ValidationError) as error:
                    yield _Fault(f"{event} hook {number}", str(error))
                except re.error as error:
                    yield _Fault(f"{event} hook {number}", f"its matcher is no regular expression ({error})")


def _hook(table: HookTable, event: str, matcher: object, handler: object) -> Hook:
    given = msgspec.convert(handler, Json)
    if given.get("type", "command") != "command":
        raise ConfigError(f"its type is {given['type']!r}, and only commands are run")
    fields = {"timeout": _usual_timeout(table, event), **given}
    fields |= {"event": event, "matcher": matcher or "", "folder": str(table.folder)}
    if given.get("asyncRewake"):
        fields["async"] = True
    if given.get("args") is not None:  # then the command is a program's name, and no shell reads it
        words = msgspec.convert([given.get("command"), *_as_list(given["args"])], list[str])
        fields["command"] = shlex.join(word.replace("${CLAUDE_PROJECT_DIR}", str(table.folder)) for word in words)
    hook = msgspec.convert(fields, Hook, strict=False)
    hook.matches("")
    return hook


def _usual_timeout(table: HookTable, event: str) -> float:
    if event == "SessionEnd":
        return _TIMEOUT_AT_EXIT
    return _CLAUDES_TIMEOUT if table.is_claudes else _TIMEOUT


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
