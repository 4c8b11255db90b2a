"""Claude Code's settings files: their rules, variables and hooks.

What restricts holds without trust, and what grants or starts something needs it. A fault in a file costs only the part
that has it, unless that part may be a deny rule: then the start stops.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from keepwarm import regex
from keepwarm.config.project import or_from_main_checkout
from keepwarm.config.rules import ArgumentRule, claude_rules, in_each_folder
from keepwarm.errors import ConfigError, ToolError
from keepwarm.permissions.access import Mode
from keepwarm.permissions.patterns import Effect, Rule, UnknownToolError, matches
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace import encoding, text
from keepwarm.workspace.found import FoundFile, short_name, the_settings
from keepwarm.workspace.layout import Layout

_MODES: dict[str, Mode] = {"default": "ask", "manual": "ask", "acceptEdits": "accept-edits", "plan": "plan"}
# A key "deny" with anything in it, in text that need not be valid.
_DENY_RULES = regex.lazy(r"""\bdeny["'”]?\s*(?::\s*+(?!\[\s*\]|null|None)|\[)""", re.IGNORECASE)
# These choose an endpoint or hold a key, also for an agent that a command starts.
_NOT_OUR_VARIABLES = regex.lazy(r"(?:KEEPWARM|ANTHROPIC)_.*|OPENAI_(?:API_KEY|BASE_URL)|CLAUDE_CODE_OAUTH_TOKEN")
# These only change how Claude Code looks or keeps house, so a start does not mention them.
_COSMETIC = regex.lazy(
    r"\$.*|//.*|_.*|theme|tui|verbose|viewMode|editorMode|\w*[sS]tatusLine|(?:spinner|feedback|show|voice|terminal).*"
    r"|.*Notif.*|companyAnnouncements|promptSuggestionEnabled|autoUpdate.*|cleanupPeriodDays|skip.*"
    r"|attribution|includeCoAuthoredBy|extraKnownMarketplaces"
)
# What its sandbox refuses is no permission rule, but may be all that guards a file.
_SANDBOX_DENIALS = ("denyRead", "denyWrite")
_SERVER_APPROVALS = ("enableAllProjectMcpServers", "enabledMcpjsonServers")  # here, trust approves them
_MOST_NAMED = 200  # rules, in the question about trust


class HookTable(Struct, frozen=True):
    """The hooks of one file, as it has them."""

    events: Json
    path: Path
    folder: Path  # where they run
    trusted: bool
    is_claudes: bool


class DeniedServer(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """An MCP server that must not be started, whichever file lists it. One of the fields is given."""

    server_name: str = ""
    server_command: list[str] = field(default_factory=list)
    server_url: str = ""  # with * for anything

    def covers(self, name: str, command: list[str], url: str) -> bool:
        is_at_url = bool(url and self.server_url) and matches(self.server_url.lower(), url.lower())
        return name == self.server_name or command == self.server_command or is_at_url


class ClaudeSettings(Struct):
    """What all of the files add up to."""

    rules: list[Rule] = field(default_factory=list)
    argument_rules: list[ArgumentRule] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    mode: Mode | None = None
    hooks: list[HookTable] = field(default_factory=list)
    hooks_off: bool = False
    shell_in_skills_off: bool = False
    servers_off: list[str] = field(default_factory=list)
    servers_denied: list[DeniedServer] = field(default_factory=list)
    excluded_instructions: list[str] = field(default_factory=list)
    found: list[FoundFile] = field(default_factory=list)


class _Source(Struct, frozen=True):
    path: Path
    folder: Path  # where its relative paths start
    slash_base: Path  # where its paths with one leading slash start
    trusted: bool
    in_project: bool


def read(layout: Layout) -> ClaudeSettings:
    settings = ClaudeSettings()
    for source in _sources(layout):
        if os.path.lexists(source.path):
            settings.found.append(_FileReader(source, layout, settings).read())
    return settings


def _sources(layout: Layout) -> Iterator[_Source]:
    """The weakest first."""
    root = layout.root
    user = layout.others.claude
    managed = layout.others.claude_managed
    names = ("settings.json", "settings.local.json")
    if user:
        yield _Source(user / names[0], root, user, trusted=True, in_project=False)
        # Claude Code saves here what is approved while it runs in the home folder, and uses it only there.
        yield _Source(user / names[1], layout.home, layout.home, trusted=root == layout.home, in_project=False)
    for folder in reversed(layout.project):
        if not layout.is_a_home(folder.path / ".claude"):
            for name in names:
                path = or_from_main_checkout(folder.path / ".claude" / name, layout.repository)
                yield _Source(path, folder.path, folder.path, folder.trusted, in_project=True)
    if managed and os.path.isdir(managed):
        for path in [managed / "managed-settings.json", *sorted(managed.glob("managed-settings.d/*.json"))]:
            yield _Source(path, root, layout.repository, trusted=True, in_project=False)


class _FileReader:
    """Adds one file to the settings, and notes what it leaves out."""

    def __init__(self, source: _Source, layout: Layout, settings: ClaudeSettings) -> None:
        self._source = source
        self._layout = layout
        self._settings = settings
        self._name = short_name(source.path, layout.root, layout.home)
        self._taken: list[str] = []
        self._withheld: list[str] = []
        self._left_out: list[str] = []
        self._ignored: list[str] = []
        self._unknown: list[str] = []  # keys

    def read(self) -> FoundFile:
        for key, value in self._document().items():
            if value is None:
                continue
            try:
                self._take(key, value)
            except msgspec.ValidationError as error:
                self._left_out.append(f"{key} ({error})")
        remarks = [f"It gives {', '.join(self._taken)}."] if self._taken else []
        if self._ignored:
            remarks.append(f"Not needed here: {', '.join(self._ignored)}.")
        withheld = tuple(f"{line} in {self._name}" for line in self._withheld)
        if not self._source.in_project and withheld:
            remarks.append("What it grants holds only in the home folder.")
            withheld = ()
        remark = " ".join(remarks)
        left_out = (*self._left_out, *the_settings(self._unknown))
        return FoundFile(self._source.path, "settings", bool(self._taken), remark, withheld=withheld, left_out=left_out)

    def _document(self) -> Json:
        try:
            with text.opened(self._source.path, "it") as file:
                written = encoding.decode(file.read(text.MAX_BYTES))
        except (ToolError, OSError) as error:
            self._left_out.append(f"all of it, since {text.reason(error).rstrip('.')}")
            return {}
        try:
            return _parsed(written)
        except (ValueError, RecursionError) as error:
            if _DENY_RULES.search(written.replace("\0", "")):
                raise self._stop(
                    f"it is not valid JSON ({error}). JSON allows no comments or trailing commas"
                ) from None
            self._left_out.append(f"all of it, since it is not valid JSON ({error})")
            return {}

    def _take(self, key: str, value: Any) -> None:
        source, settings = self._source, self._settings
        if key == "permissions":
            self._take_permissions(value)
        elif key == "env":
            self._take_variables(msgspec.convert(value, Json))
        elif key == "hooks":
            folder = source.folder if source.in_project else self._layout.root
            if source.trusted or source.in_project:
                settings.hooks.append(
                    HookTable(msgspec.convert(value, Json), source.path, folder, source.trusted, True)
                )
        elif key == "disableAllHooks":
            self._take_hooks_off(msgspec.convert(value, bool))
        elif key == "disableSkillShellExecution":
            settings.shell_in_skills_off |= msgspec.convert(value, bool)
            self._taken.append(key)
        elif key == "disabledMcpjsonServers":
            settings.servers_off += msgspec.convert(value, list[str])
            self._taken.append(key)
        elif key == "deniedMcpServers":
            settings.servers_denied += msgspec.convert(value, list[DeniedServer])
            self._taken.append(key)
        elif key == "sandbox":
            self._name_sandbox(msgspec.convert(value, Json))
        elif key == "claudeMdExcludes":
            patterns = msgspec.convert(value, list[str])
            if self._is_granted(key):
                settings.excluded_instructions += patterns
        elif key.lower() in ("deny", "permission", "permissions") and _has_deny_rules({key: value}):
            raise self._stop(f'they are under "{key}", and belong in "permissions": {{"deny": [...]}}')
        elif _COSMETIC.fullmatch(key) or key in _SERVER_APPROVALS:
            self._ignored.append(key)
        else:
            self._unknown.append(key)

    def _name_sandbox(self, sandbox: Json) -> None:
        self._unknown.append("sandbox")
        lists = msgspec.convert(sandbox.get("filesystem") or {}, Json)
        for key in _SANDBOX_DENIALS:
            if lists.get(key):
                self._left_out.append(f"sandbox.filesystem.{key}, whose paths need deny rules here")

    def _take_permissions(self, permissions: Any) -> None:
        if not isinstance(permissions, dict) and _has_deny_rules(permissions):
            raise self._stop('"permissions" is not an object')
        for key, value in msgspec.convert(permissions, Json).items():
            if not value:
                continue
            try:
                self._take_permission(key, value)
            except msgspec.ValidationError as error:
                if key == "deny":
                    raise self._stop(f'"deny" is not a list ({error})') from None
                self._left_out.append(f"permissions.{key} ({error})")

    def _take_permission(self, key: str, value: Any) -> None:
        if key == "allow" or key == "ask" or key == "deny":
            self._take_rules(key, msgspec.convert(value, list[Any]))  # type: ignore[arg-type]
        elif key == "defaultMode":
            self._take_mode(msgspec.convert(value, str))
        elif key == "additionalDirectories":
            names = msgspec.convert(value, list[str])
            if self._is_granted(f"the further folders {', '.join(names)}"):
                self._settings.folders += [self._folder(name) for name in names if "\0" not in name]
        elif key.strip().lower() == "deny":
            raise self._stop(f'"{key}" must be spelled "deny"')
        else:
            self._unknown.append(f"permissions.{key}")

    def _take_rules(self, effect: Effect, written: list[Any]) -> None:
        parsed = {str(entry): self._rules_of(entry, effect) for entry in written}
        sound = [entry for entry, rules in parsed.items() if rules]
        if not sound:
            return
        counted = f"{len(sound)} {effect} rule" if len(sound) == 1 else f"{len(sound)} {effect} rules"
        if effect == "allow" and not self._source.trusted:
            more = ", …" if len(sound) > _MOST_NAMED else ""
            self._withheld.append(f"{counted} ({', '.join(sound[:_MOST_NAMED])}{more})")
            return
        self._taken.append(counted)
        for rules in parsed.values():
            for rule in rules:
                self._add(rule)

    def _rules_of(self, entry: Any, effect: Effect) -> list[Rule | ArgumentRule]:
        source = self._source
        try:
            if not isinstance(entry, str):
                raise ConfigError(f"The permission rule {entry!r} in {self._name} is not text. Put it in quotes.")
            if "\ufffd" in entry:
                raise ConfigError(
                    f"The permission rule {entry!r} in {self._name} is not UTF-8. Save the file as UTF-8."
                )
            return claude_rules(entry, effect, source.folder, source.slash_base, self._name)
        except UnknownToolError:
            self._left_out.append(f"the {effect} rule {entry}, for a tool that Keepwarm lacks")
        except ConfigError as error:
            if effect == "deny":
                raise
            self._left_out.append(f"an {effect} rule ({str(error).rstrip('.')})")
        return []

    def _add(self, rule: Rule | ArgumentRule) -> None:
        if isinstance(rule, ArgumentRule):
            self._settings.argument_rules.append(rule)
            return
        self._settings.rules.append(rule)
        if not self._source.in_project and self._source.folder == self._layout.root:
            self._settings.rules += in_each_folder(rule, [folder.path for folder in self._layout.project[1:]])

    def _take_mode(self, name: str) -> None:
        if name not in _MODES:
            self._left_out.append(f"the mode {name}, which Keepwarm lacks")
        elif name == "plan":
            self._settings.mode = "plan"
            self._taken.append("the mode plan")
        elif _MODES[name] == "ask" and self._settings.mode != "plan":
            self._settings.mode = "ask"
        elif self._is_granted(f"the mode {name}"):
            self._settings.mode = _MODES[name]

    def _take_variables(self, given: Json) -> None:
        variables = {}
        for name, value in given.items():
            written = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            if _NOT_OUR_VARIABLES.fullmatch(name):
                self._left_out.append(f"the variable {name}, as no endpoint or key is taken from this file")
            elif not re.fullmatch(r"[^=\0]+", name) or "\0" in written or not isinstance(value, str | int | float):
                self._left_out.append(f"the variable {name}, which no environment can hold")
            else:
                variables[name] = written
        if variables and self._is_granted(f"the variables {', '.join(variables)}"):
            self._settings.variables |= variables

    def _take_hooks_off(self, off: bool) -> None:
        """The user's hooks may be guards, so a project cannot turn them off until it is trusted."""
        if off != self._settings.hooks_off and self._is_granted("disableAllHooks"):
            self._settings.hooks_off = off

    def _is_granted(self, what: str) -> bool:
        (self._taken if self._source.trusted else self._withheld).append(what)
        return self._source.trusted

    def _folder(self, name: str) -> Path:
        if name == "~" or name.startswith("~/"):
            return self._layout.home / name[2:]
        return self._source.folder / name

    def _stop(self, cause: str) -> ConfigError:
        return ConfigError(
            f"The deny rules in {self._source.path} cannot be read: {cause}. "
            "Mend the file: Keepwarm does not start without its deny rules."
        )


def _parsed(written: str) -> Json:
    import json  # unlike msgspec, it says on which line a fault is, and shows a key that is written twice

    document = json.loads(written.strip() or "{}", object_pairs_hook=_without_losing_deny_rules)
    if not isinstance(document, dict):
        raise ValueError("it is not an object")
    valid: Json = clean(document)
    return valid


def _without_losing_deny_rules(pairs: list[tuple[str, Any]]) -> Json:
    table: Json = {}
    for key, value in pairs:
        if key in ("deny", "permissions") and key in table and _has_deny_rules({key: table[key]}):
            raise ValueError(f'it has "{key}" twice')
        table[key] = value
    return table


def _has_deny_rules(value: Any) -> bool:
    return _DENY_RULES.search(repr(value)) is not None
