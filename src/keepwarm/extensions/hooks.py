"""Hooks: the user's own commands, run at five points of a session. They can block, or add a note."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from copy import copy

import msgspec

from keepwarm.agent.events import Notice
from keepwarm.agent.extension import Doubt, Extension, Host, ToolCall
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import KeepwarmError
from keepwarm.extensions import hook_input, hook_process
from keepwarm.extensions.hook_process import HookResult
from keepwarm.extensions.hook_settings import PROJECT_FILES, Hook, in_file, in_table
from keepwarm.extensions.limits import catches
from keepwarm.permissions.paths import resolve, within
from keepwarm.prompt.entries import Json, Note
from keepwarm.tools.base import Output
from keepwarm.tools.outcome import Refusal
from keepwarm.workspace.shell import Shell

MOST_STOPS_BLOCKED = 5  # in one turn


class Hooks(Extension):
    """They are read once, so nothing that the model writes can add one to a running session."""

    _host: Host

    def __init__(self, config: Config, settings: Settings) -> None:
        found = list(in_table(settings.hooks, "the settings"))
        self._withheld: list[str] = []
        for name in PROJECT_FILES:
            if not os.path.exists(path := config.root / name):
                continue
            if config.trusted:
                found += in_file(path, name)
            elif within(resolve(str(path)), str(config.root)):
                self._withheld += [f"the {one.name} in {name}" for one in in_file(path, name) if isinstance(one, Hook)]
            else:
                self._withheld.append(f"any hooks in {name}, which links out of the project")
        self._hooks = [one for one in found if isinstance(one, Hook)]
        self._problems = [one for one in found if isinstance(one, str)]
        self._opening = ""
        self._stops_blocked = 0
        self._shells: list[Shell] = []
        self._background: set[asyncio.Task[HookResult]] = set()

    def for_subagent(self) -> Iterable[Extension]:
        """The hooks around tools, with their notes going to the subagent."""
        other = copy(self)
        other._hooks = [hook for hook in self._hooks if hook.event.endswith("ToolUse")]
        other._problems, other._shells, other._background = [], [], set()
        return [other]

    def withheld(self) -> Iterable[str]:
        return self._withheld

    async def start(self, host: Host) -> None:
        self._host = host
        for problem in self._problems:
            host.emit(Notice(problem))
        source = "resume" if host.history.branch else "startup"
        hooks = [hook for hook in self._of("SessionStart") if hook.matches(source)]
        for hook, outcome in await self._run({hook: {"source": source} for hook in hooks}):
            if reason := outcome.block or outcome.halt:
                self._show(hook, f"cannot stop a session from starting. It says: {reason}")
            if outcome.context:
                self._opening += f"From a SessionStart hook:\n{outcome.context}\n"

    def facts(self) -> Iterator[Note]:
        # As a fact it outlives a compaction, and is not paid for again on a resume that finds the same.
        if self._opening:
            yield Note(self._opening.strip(), "session start hooks", self._opening)

    def begin_turn(self) -> None:
        self._stops_blocked = 0

    async def vet(self, text: str) -> None:
        """Raises KeepwarmError if a hook turns a message of the user's away."""
        outcomes = await self._run({hook: {"prompt": text} for hook in self._of("UserPromptSubmit")})
        for hook, outcome in outcomes:
            if reason := outcome.block or outcome.halt:
                raise KeepwarmError(f"The {hook.name} turned the prompt away: {reason}")
        self._pass_on(outcomes)

    async def before_tool(self, call: ToolCall) -> Doubt | None:
        outcomes = await self._run(self._for_call("PreToolUse", call, {}))
        self._pass_on(outcomes)
        self._heed_halts(outcomes)
        for hook, outcome in outcomes:
            if outcome.failure:
                message = f"Not run: the {hook.name} {outcome.failure}\nOnly the user can mend that."
                raise Refusal("hook", f"The {hook.name} {outcome.failure}", message)
            if reason := outcome.block or outcome.halt:
                raise Refusal("hook", f"The {hook.name} refused it: {reason}", f"Refused by the {hook.name}: {reason}")
        asking = [f"The {hook.name} asks: {outcome.ask}" for hook, outcome in outcomes if outcome.ask]
        return Doubt("\n".join(asking)) if asking else None

    async def after_tool(self, call: ToolCall, output: Output) -> None:
        if output.error or not self._of("PostToolUse"):
            return
        text = output.text + output.tail
        response: Json = {"success": True, "text": text}
        if call.name == "shell":
            response |= {"stdout": text, "stderr": "", "interrupted": False}
        if output.changes:
            response["filePath"] = str(output.changes[0].path)
        outcomes = await self._run(self._for_call("PostToolUse", call, {"tool_response": response}))
        self._pass_on(outcomes)
        self._heed_halts(outcomes)
        where = f" on {call.arguments['path']}" if "path" in call.arguments else ""
        for _, outcome in outcomes:
            if outcome.block:
                objection = f"A PostToolUse hook objects to your {call.name} call{where}, which has run:"
                self._host.tell(f"{objection}\n{outcome.block}")

    async def on_stop(self, text: str) -> str | None:
        given = {"stop_hook_active": self._stops_blocked > 0, "last_assistant_message": text}
        outcomes = await self._run(dict.fromkeys(self._of("Stop"), given))
        self._pass_on(outcomes)
        blocking = [(hook, outcome.block) for hook, outcome in outcomes if outcome.block]
        if self._heed_halts(outcomes) or not blocking:
            return None
        if self._stops_blocked == MOST_STOPS_BLOCKED:
            hook, reason = blocking[0]
            self._show(hook, f"has kept this turn going {MOST_STOPS_BLOCKED} times, the limit. It still says: {reason}")
            return None
        self._stops_blocked += 1
        return "\n".join(f"A Stop hook wants you to go on:\n{reason}" for _, reason in blocking)

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await asyncio.gather(*(shell.stop() for shell in self._shells))

    def _of(self, event: str) -> list[Hook]:
        return [hook for hook in self._hooks if hook.event == event]

    def _for_call(self, event: str, call: ToolCall, more: Json) -> dict[Hook, Json]:
        given = {}
        for hook in self._of(event):
            name = hook_input.matched_name(hook, call)
            if name and (not hook.only_if or catches([hook.only_if], call, self._host.config)):
                given[hook] = {"tool_name": name, "tool_input": hook_input.tool_input(call), **more}
        return given

    async def _run(self, given: dict[Hook, Json]) -> list[tuple[Hook, HookResult]]:
        """One after another, as they are written: two that format one file must not meet. A command runs once."""
        outcomes = []
        for hook in {hook.command: hook for hook in given}.values():
            if hook.background:
                self._background.add(task := asyncio.create_task(self._run_one(hook, given[hook])))
                task.add_done_callback(self._background.discard)
            else:
                outcomes.append((hook, await self._run_one(hook, given[hook])))
        return outcomes

    async def _run_one(self, hook: Hook, given: Json) -> HookResult:
        host = self._host
        common = {
            "hook_event_name": hook.event,
            "session_id": host.session.id,
            "transcript_path": str(host.session.path),
            "cwd": str(host.cwd),
            "permission_mode": hook_input.MODES[host.mode],
        }
        data = msgspec.json.encode(host.history.clean_json(common | given)) + b"\n"
        env = {**host.env, "CLAUDE_PROJECT_DIR": str(host.config.root)}
        outcome = await hook_process.run(hook, data, host.config.root, env, self._shells)
        if outcome.failure:
            self._show(hook, outcome.failure)
        if outcome.message:
            self._show(hook, f"says: {outcome.message}")
        return outcome

    def _pass_on(self, outcomes: list[tuple[Hook, HookResult]]) -> None:
        for hook, outcome in outcomes:
            if outcome.context:
                self._host.tell(f"From a {hook.event} hook:\n{outcome.context}")

    def _heed_halts(self, outcomes: list[tuple[Hook, HookResult]]) -> bool:
        """End the turn if a hook says so."""
        halting = [(hook, outcome.halt) for hook, outcome in outcomes if outcome.halt]
        for hook, reason in halting:
            self._show(hook, f"ended the turn: {reason}")
            self._host.stop_turn()
        return bool(halting)

    def _show(self, hook: Hook, text: str) -> None:
        self._host.emit(Notice(self._host.history.clean(f"The {hook.name} {text}")))
