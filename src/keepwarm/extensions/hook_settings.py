"""Which hooks there are, from the settings and from Claude Code's files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from keepwarm.errors import ConfigError, KeepwarmError, nearest
from keepwarm.prompt.entries import Json
from keepwarm.workspace import text

EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")


class Hook(Struct, frozen=True):
    event: str
    command: Annotated[str, Meta(pattern=r"\S")]
    matcher: str = ""
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 60
    only_if: str = field(default="", name="if")  # a permission rule
    background: bool = field(default=False, name="async")

    @property
    def name(self) -> str:
        return f"{self.event} hook `{text.clip(' '.join(self.command.split()), 100)}`"

    def matches(self, name: str) -> bool:
        """A matcher is a list of exact names, or else a regular expression."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return name in re.split(r"[|, ]+", self.matcher)
        return bool(re.search(self.matcher, name))


def in_table(events: Json, origin: str) -> Iterator[Hook | str]:
    """Each hook, or for one that cannot be used a message that says why."""
    for event, groups in events.items():
        if event not in EVENTS:
            advice = nearest(event, EVENTS) or f" It has {', '.join(EVENTS)}."
            yield f"The {event!r} hooks in {origin} are left out: Keepwarm has no such event.{advice}"
            continue
        for number, group in enumerate(_as_list(groups), 1):
            shared = group if isinstance(group, dict) else {}
            for handler in _as_list(shared.get("hooks", group)):
                try:
                    yield _hook(event, shared.get("matcher"), handler)
                except (ConfigError, msgspec.ValidationError, re.error) as error:
                    cause = f"its matcher is no regular expression ({error})" if isinstance(error, re.error) else error
                    yield f"{event} hook {number} in {origin} is left out: {cause}. See docs/extending.md."


def in_file(path: Path, origin: str) -> list[Hook | str]:
    """The same, for one of Claude Code's settings files."""
    try:
        settings = msgspec.json.decode(text.load(path, origin).text.strip() or "{}", type=_File)
    except (KeepwarmError, msgspec.MsgspecError, RecursionError) as error:
        return [f"Any hooks in {origin} are left out: {str(error).rstrip('.')}. Mend that file."]
    return [] if settings.disabled else list(in_table(settings.hooks or {}, origin))


class _File(Struct):
    hooks: Json | None = None
    disabled: bool = field(default=False, name="disableAllHooks")


def _hook(event: str, matcher: object, handler: object) -> Hook:
    given = msgspec.convert(handler, Json)
    if given.get("type", "command") != "command":
        raise ConfigError(f"its type is {given['type']!r}, and only commands are run")
    if given.get("args"):
        raise ConfigError("it has args, which belong in its command")
    hook = msgspec.convert(given | {"event": event, "matcher": matcher or ""}, Hook, strict=False)
    hook.matches("")
    return hook


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
