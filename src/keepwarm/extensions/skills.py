"""Skills: named in the head, loaded on use, and never sent twice while the model holds them."""

import os
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from keepwarm import regex
from keepwarm.agent.extension import Command, Extension, Host, SubagentSetup, ToolCall
from keepwarm.agent.views import HistoryView
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.extensions.definitions import DefinitionFile, Definitions, description_of, name_of
from keepwarm.extensions.limits import catches, covers
from keepwarm.extensions.listing import chosen, listed_tokens, listing
from keepwarm.extensions.prompts import PromptFile
from keepwarm.permissions.globs import escape
from keepwarm.permissions.paths import resolve
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Note, Reply, User
from keepwarm.tools.base import Arguments, BaseTool, Context, FreeTool, Output
from keepwarm.tools.outcome import Refusal
from keepwarm.workspace.found import FoundFile
from keepwarm.workspace.frontmatter import Document
from keepwarm.workspace.grants import within

_USAGE = 'When a task fits one of these skills, first load it: call_tool(skill, {"name": NAME}).'
_INVOKED = regex.lazy(r"Use the skill (\S+)\.\n\n\[skill \1;")


class Skill(PromptFile, frozen=True):
    disallowed: tuple[str, ...]
    folder: str  # resolved
    for_model: bool
    for_user: bool


class Skills(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._definitions = Definitions(config, "skill", _skill, ("allowed-tools", "disallowed-tools"))
        self._host: Host | None = None
        self._found: dict[str, Skill] = {}
        self._in_use: dict[str, Skill] = {}  # in this turn
        self._restated = 0  # the node up to which breaks have been made good

    def for_subagent(self, setup: SubagentSetup) -> Iterable[Extension]:
        """The same skills. Those in use bind the subagent too, and one that it loads binds only itself."""
        other = copy(self)
        other._in_use = {}
        other._restated = 0
        return [*super().for_subagent(setup), other]

    def tools(self) -> Iterable[BaseTool[Any]]:
        return [SkillTool(self)]

    def commands(self) -> dict[str, Command]:
        return {
            name: Command(skill.description[:200], partial(self._invoke, skill))
            for name, skill in self._look().items()
            if skill.for_user
        }

    def keep_from(self, withheld: Callable[[Path], bool]) -> None:
        self._definitions.withheld = withheld

    def files(self) -> Iterable[FoundFile]:
        return self._definitions.files(listed_tokens("skill", self.offered()))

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
            reason = self._objection(skill, call, self._host)
            if reason:
                raise Refusal("rule", reason, f"Refused. {reason} Do what you can with that, and say what is left.")

    def _objection(self, skill: Skill, call: ToolCall, host: Host) -> str:
        if skill.disallowed and catches(skill.disallowed, call, host.config):
            return f"Until this turn ends, the skill {skill.name} rules out: {', '.join(skill.disallowed)}."
        is_own = skill.collection.is_keepwarms
        if skill.allowed is None or not (is_own or _restricts(host)):
            return ""
        if covers(skill.allowed, call, host.config, skill.collection.base):
            return ""
        reason = f"Until this turn ends, the skill {skill.name} allows only: {', '.join(skill.allowed) or 'no tools'}."
        return reason if is_own else f"{reason} The setting skills.restrict = false lifts that."

    def offered(self) -> dict[str, Skill]:
        """Those that the model may load."""
        return {name: skill for name, skill in self._look().items() if skill.for_model}

    async def use(self, skill: Skill, arguments: str) -> str | None:
        """Put a skill in force. Its text, unless the model holds that already."""
        assert self._host
        self._definitions.mention_ignored(skill.name, self._host.emit)
        body = await skill.put_in_force(arguments, self._host)
        self._in_use[skill.name] = skill  # only now, as its limits are for the model's calls
        history = self._host.history
        text = disarm(history.clean(f"[skill {skill.name}; the files that it names are in {skill.folder}]\n{body}"))
        return None if _newest_version(skill.name, history).endswith(text) else text

    async def _invoke(self, skill: Skill, arguments: str) -> str:
        text = await self.use(skill, arguments) or f"You have its text above. {arguments}".strip()
        return f"Use the skill {skill.name}.\n\n{text}"

    def _look(self) -> dict[str, Skill]:
        self._found = self._definitions.look(self._host.emit if self._host else None)
        return self._found

    def _open_bundle(self, path: str) -> bool:
        """Whether a path is among a skill's files. Reading those needs no approval; secrets and deny rules stand."""
        assert self._host
        for skill in self._found.values():
            if within(path, skill.folder) and not within(str(self._host.config.root), skill.folder):
                if skill.collection.trusted and "*" not in skill.folder:
                    self._host.allow(f"read({escape(skill.folder)}/**)")
                return True
        return False


class _Load(Arguments, frozen=True):
    name: str
    arguments: str = ""


class SkillTool(FreeTool[_Load]):
    name = "skill"
    description = "Load a skill's instructions."
    guidance = "Follow what it says, and read the files that it names only as you need them. arguments fill its blanks."
    arguments = _Load
    listed = True

    def __init__(self, skills: Skills) -> None:
        self._skills = skills

    async def run(self, args: _Load, context: Context) -> Output:
        skill = chosen("skill", args.name.removeprefix("/"), self._skills.offered())
        text = await self._skills.use(skill, args.arguments)
        if text:
            return Output(text, lasting=f"skill {skill.name}", for_user="Loaded.")
        held = f"You have the skill {skill.name} above, and it is unchanged. Follow it."
        return Output(held, for_user="Already loaded.")


def _restricts(host: Host) -> bool:
    """Other agents' allowed-tools only approves calls, but scripts may rely on its refusing the rest here."""
    chosen = host.settings.skills.restrict
    return host.front_end in ("headless", "library") if chosen is None else chosen


def _newest_version(name: str, history: HistoryView) -> str:
    """The last entry of the context that holds this skill's text."""
    opening = f"[skill {name};"
    texts = (entry.text for entry in reversed(history.entries) if not isinstance(entry, Reply))
    return next((text for text in texts if opening in text), "")


def _compacted_away(history: HistoryView) -> Iterator[Note]:
    """Skills that the user invoked, in messages that have left the context. The core restates those from calls."""
    newest = {}
    for message in (change for change in history.branch if isinstance(change, User)):
        invoked = _INVOKED.match(message.text)
        if invoked:
            newest[invoked[1]] = message
    held = {entry.id for entry in history.entries}
    for name, message in newest.items():
        if message.id not in held:
            yield Note(f"Still in force, from the user: {message.text}", f"invoked skill {name}", str(message.id))


def _skill(source: DefinitionFile, document: Document) -> Skill:
    folder = resolve(os.path.dirname(source.path))

    def with_folders(text: str) -> str:
        return text.replace("${CLAUDE_SKILL_DIR}", folder).replace("${CLAUDE_PROJECT_DIR}", str(source.collection.base))

    allowed = document.rules("allowedtools")
    return Skill(
        name=name_of(source, document),
        description=f"{description_of(document)} {document.line('whentouse')}".strip(),
        body=with_folders(document.body),
        collection=source.collection,
        allowed=None if allowed is None else tuple(map(with_folders, allowed)),
        disallowed=document.rules("disallowedtools") or (),
        folder=folder,
        for_model=not document.flag("disablemodelinvocation", False),
        for_user=document.flag("userinvocable", True),
    )
