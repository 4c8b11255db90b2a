"""Hooks: the user's own commands, run at five points of a session. They can block, or add a note."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from copy import copy

import msgspec

from keepwarm.agent.agent import Agent
from keepwarm.agent.events import Notice
from keepwarm.agent.options import Extension
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.extensions import hook_input, hook_process
from keepwarm.extensions.hook_process import Outcome
from keepwarm.extensions.hook_settings import PROJECT_FILES, Hook, in_file, in_table
from keepwarm.extensions.limits import catches
from keepwarm.permissions.paths import resolve, within
from keepwarm.permissions.policy import Access
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json, Note
from keepwarm.tools.base import Output, Question
from keepwarm.workspace.shell import Shell

MOST_STOPS_BLOCKED = 5  # in one turn


class Hooks(Extension):
    """They are read once, so nothing that the model writes can add one to a running session."""

    _agent: Agent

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
        self._background: set[asyncio.Task[Outcome]] = set()

    def for_subagent(self) -> "Hooks":
        """The hooks around tools, with their notes going to the subagent."""
        other = copy(self)
        other._hooks = [hook for hook in self._hooks if hook.event.endswith("ToolUse")]
        other._problems, other._shells, other._background = [], [], set()
        return other

    def withheld(self) -> Iterable[str]:
        return self._withheld

    async def start(self, agent: Agent) -> None:
        self._agent = agent
        for problem in self._problems:
            agent.emit(Notice(problem))
        source = "resume" if agent.history.branch else "startup"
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

    async def on_prompt(self, text: str) -> None:
        self._stops_blocked = 0
        await self.vet(text)

    @property
    def vets_prompts(self) -> bool:
        return bool(self._of("UserPromptSubmit"))

    async def vet(self, text: str) -> None:
        """Raises KeepwarmError if a hook turns a message of the user's away."""
        outcomes = await self._run({hook: {"prompt": text} for hook in self._of("UserPromptSubmit")})
        for hook, outcome in outcomes:
            if reason := outcome.block or outcome.halt:
                raise KeepwarmError(f"The {hook.name} turned the prompt away: {reason}")
        self._pass_on(outcomes)

    async def before_tool(self, name: str, arguments: Json, access: Access) -> None:
        outcomes = await self._run(self._for_call("PreToolUse", name, arguments, {}))
        self._pass_on(outcomes)
        self._heed_halts(outcomes)
        for hook, outcome in outcomes:
            if outcome.failure:
                raise ToolError(f"Not run: the {hook.name} {outcome.failure}\nOnly the user can mend that.")
            if reason := outcome.block or outcome.halt:
                raise ToolError(f"Refused by the {hook.name}: {reason}")
        for hook, outcome in outcomes:
            if outcome.ask:
                await self._ask(Question("call", "", name, arguments, f"The {hook.name} asks: {outcome.ask}"), access)

    async def after_tool(self, name: str, arguments: Json, output: Output) -> None:
        if output.error or not self._of("PostToolUse"):
            return
        agent, text = self._agent, output.text + output.tail
        response: Json = {"success": True, "text": text}
        response |= {"stdout": text, "stderr": "", "interrupted": False} if name == "shell" else {}
        response |= {"filePath": str(output.change.path)} if output.change else {}
        outcomes = await self._run(self._for_call("PostToolUse", name, arguments, {"tool_response": response}))
        self._pass_on(outcomes)
        self._heed_halts(outcomes)
        for _, outcome in outcomes:
            if outcome.block:
                subject = f"{name} call on {arguments['path']}" if "path" in arguments else f"{name} call"
                agent.notes.tell(f"A PostToolUse hook objects to your {subject}, which has run:\n{outcome.block}")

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

    def _for_call(self, event: str, tool: str, arguments: Json, more: Json) -> dict[Hook, Json]:
        place = self._agent.place
        return {
            hook: {"tool_name": name, "tool_input": hook_input.tool_input(tool, arguments, place), **more}
            for hook in self._of(event)
            if (name := hook_input.matched_name(hook, tool, arguments))
            and (not hook.only_if or self._fits(hook.only_if, tool, arguments))
        }

    def _fits(self, rule: str, name: str, arguments: Json) -> bool:
        place, tool = self._agent.place, self._agent.toolbox.tools.get(name)
        return tool is not None and catches([rule], arguments, tool.access(tool.parse(arguments), place), place)

    async def _run(self, given: dict[Hook, Json]) -> list[tuple[Hook, Outcome]]:
        """One after another, as they are written: two that format one file must not meet. A command runs once."""
        outcomes = []
        for hook in {hook.command: hook for hook in given}.values():
            if hook.background:
                self._background.add(task := asyncio.create_task(self._run_one(hook, given[hook])))
                task.add_done_callback(self._background.discard)
            else:
                outcomes.append((hook, await self._run_one(hook, given[hook])))
        return outcomes

    async def _run_one(self, hook: Hook, given: Json) -> Outcome:
        session, place = self._agent.session, self._agent.place
        common = {
            "hook_event_name": hook.event,
            "session_id": session.id,
            "transcript_path": str(session.path),
            "cwd": str(place.cwd),
            "permission_mode": hook_input.MODES[place.policy.mode],
        }
        data = msgspec.json.encode(clean(common | given, session.history.secrets)) + b"\n"
        env = place.env | {"CLAUDE_PROJECT_DIR": str(place.root)}
        outcome = await hook_process.run(hook, data, place.root, env, self._shells)
        if outcome.failure:
            self._show(hook, outcome.failure)
        if outcome.message:
            self._show(hook, f"says: {outcome.message}")
        return outcome

    def _pass_on(self, outcomes: list[tuple[Hook, Outcome]]) -> None:
        for hook, outcome in outcomes:
            if outcome.context:
                self._agent.notes.tell(f"From a {hook.event} hook:\n{outcome.context}")

    def _heed_halts(self, outcomes: list[tuple[Hook, Outcome]]) -> bool:
        """End the turn if a hook says so."""
        halting = [(hook, outcome.halt) for hook, outcome in outcomes if outcome.halt]
        for hook, reason in halting:
            self._show(hook, f"ended the turn: {reason}")
            self._agent.runner.refused = True
        return bool(halting)

    async def _ask(self, question: Question, access: Access) -> None:
        agent = self._agent
        # A call that the policy asks about or denies needs no second question.
        if agent.options.yes or agent.place.policy.judge(access).action != "allow":
            return
        if agent.runner.approve is None:
            raise ToolError(f"Refused. {question.reason}\nNobody can approve it in this run.")
        async with agent.runner.asking:
            answer = await agent.runner.approve(question)
        if not answer.allow:
            agent.runner.refused |= answer.stop
            raise ToolError(f"The user refused this call. {answer.feedback}".strip())

    def _show(self, hook: Hook, text: str) -> None:
        self._agent.emit(Notice(self._agent.history.clean(f"The {hook.name} {text}")))
