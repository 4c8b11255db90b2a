"""Skills: named in the head, loaded on use, and never sent twice while the model holds them."""

import os
import re
from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from typing import Any

from keepwarm.agent.extension import Command, Extension, Host, ToolCall
from keepwarm.agent.views import HistoryView
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.extensions.commands import filled
from keepwarm.extensions.definitions import Definition, Definitions, Source, description_of, name_of
from keepwarm.extensions.frontmatter import Document
from keepwarm.extensions.limits import covers
from keepwarm.extensions.listing import chosen, listing
from keepwarm.permissions.globs import escape
from keepwarm.permissions.paths import resolve, within
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Note, Reply, User
from keepwarm.tools.base import Arguments, Context, FreeTool, Output, Tool
from keepwarm.tools.outcome import Refusal

_USAGE = 'When a task fits one of these skills, first load it: call_tool(skill, {"name": NAME}).'
_INVOKED = re.compile(r"Use the skill (\S+)\.\n\n\[skill \1;")


class Skill(Definition, frozen=True):
    folder: str  # resolved
    trusted: bool
    allowed: tuple[str, ...] | None
    for_model: bool
    for_user: bool


class Skills(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._definitions = Definitions(config, "skills", _skill, ("allowed-tools",), "SKILL.md")
        self._host: Host | None = None
        self._found: dict[str, Skill] = {}
        self._in_use: dict[str, Skill] = {}  # in this turn
        self._restated = 0  # the node up to which breaks have been made good

    def for_subagent(self) -> Iterable[Extension]:
        """The same skills. Those in use bind the subagent too, and one that it loads binds only itself."""
        other = copy(self)
        other._in_use, other._restated = {}, 0
        return [*super().for_subagent(), other]

    def tools(self) -> Iterable[Tool[Any]]:
        return [SkillTool(self)]

    def commands(self) -> dict[str, Command]:
        found = self._look().values()
        return {one.name: Command(one.description[:200], partial(self._invoke, one)) for one in found if one.for_user}

    def opening(self) -> Iterable[Note]:
        return listing("skill", _USAGE, self.offered())

    async def start(self, host: Host) -> None:
        self._host = host

    def facts(self) -> Iterator[Note]:
        assert self._host
        history = self._host.history
        yield from listing("skill", _USAGE, self.offered(), history)
        if history.declared_since(self._restated):
            yield from _compacted_away(history)
            self._restated = history.next_id - 1

    def begin_turn(self) -> None:
        self._in_use.clear()

    async def before_tool(self, call: ToolCall) -> None:
        assert self._host
        if self._found and call.access.kind == "read" and self._open_bundle(resolve(call.access.subject)):
            return
        for skill in self._in_use.values():
            if skill.allowed is not None and not covers(skill.allowed, call, self._host.config):
                allowed = ", ".join(skill.allowed) or "no tools"
                reason = f"Until this turn ends, the skill {skill.name} allows only: {allowed}."
                raise Refusal("rule", reason, f"Refused. {reason} Do what you can with that, and say what is left.")

    def offered(self) -> dict[str, Skill]:
        """Those that the model may load."""
        return {name: skill for name, skill in self._look().items() if skill.for_model}

    def use(self, skill: Skill, arguments: str) -> str | None:
        """Put a skill in force. Its text, unless the model holds that already."""
        assert self._host
        self._in_use[skill.name] = skill
        self._definitions.mention_ignored(skill.name, self._host.emit)
        history = self._host.history
        body = filled((skill.body or skill.description).replace("${CLAUDE_SKILL_DIR}", skill.folder), arguments)
        text = disarm(history.clean(f"[skill {skill.name}; the files that it names are in {skill.folder}]\n{body}"))
        opening = text.partition(";")[0] + ";"
        versions = (e.text for e in reversed(history.entries) if not isinstance(e, Reply) and opening in e.text)
        return None if next(versions, "").endswith(text) else text

    def _invoke(self, skill: Skill, arguments: str) -> str:
        text = self.use(skill, arguments) or f"You have its text above. {arguments}".strip()
        return f"Use the skill {skill.name}.\n\n{text}"

    def _look(self) -> dict[str, Skill]:
        self._found = self._definitions.look(self._host.emit if self._host else None)
        return self._found

    def _open_bundle(self, path: str) -> bool:
        """Whether a path is among a skill's files. Reading those needs no approval; secrets and deny rules stand."""
        assert self._host
        for skill in self._found.values():
            if within(path, skill.folder) and not within(str(self._host.config.root), skill.folder):
                if skill.trusted and "*" not in skill.folder:
                    self._host.allow(f"read({escape(skill.folder)}/**)")
                return True
        return False


class _Load(Arguments, frozen=True):
    name: str
    arguments: str = ""


class SkillTool(FreeTool[_Load]):
    name = "skill"
    description = "{name} Load a skill's instructions."
    guidance = "Follow what it says, and read the files that it names only as you need them. arguments fill its blanks."
    arguments = _Load
    listed = True

    def __init__(self, skills: Skills) -> None:
        self._skills = skills

    async def run(self, args: _Load, context: Context) -> Output:
        skill = chosen("skill", args.name.removeprefix("/"), self._skills.offered())
        if text := self._skills.use(skill, args.arguments):
            return Output(text, lasting=f"skill {skill.name}", for_user="Loaded.")
        held = f"You have the skill {skill.name} above, and it is unchanged. Follow it."
        return Output(held, for_user="Already loaded.")


def _compacted_away(history: HistoryView) -> Iterator[Note]:
    """Skills that the user invoked, in messages that have left the context. The core restates those from calls."""
    messages = (change for change in history.branch if isinstance(change, User))
    newest = {found[1]: message for message in messages if (found := _INVOKED.match(message.text))}
    held = {entry.id for entry in history.entries}
    for name, message in newest.items():
        if message.id not in held:
            yield Note(f"Still in force, from the user: {message.text}", f"invoked skill {name}", str(message.id))


def _skill(source: Source, document: Document) -> Skill:
    return Skill(
        name_of(source, document),
        f"{description_of(document)} {document.line('whentouse')}".strip(),
        document.body,
        resolve(os.path.dirname(source.path)),
        source.trusted,
        document.rules("allowedtools"),
        for_model=not document.flag("disablemodelinvocation", False),
        for_user=document.flag("userinvocable", True),
    )
