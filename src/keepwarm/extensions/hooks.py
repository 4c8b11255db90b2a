"""Hooks: the user's own commands, run at set points of a session. They can block, or add a note."""

import asyncio
from collections.abc import Iterable, Iterator

from keepwarm.agent.events import Notice, TurnEnded
from keepwarm.agent.extension import Compaction, Doubt, Extension, Host, SubagentSetup, ToolCall
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import KeepwarmError
from keepwarm.extensions import hook_input
from keepwarm.extensions.hook_runner import HookReply, HookRunner
from keepwarm.extensions.hook_settings import Configured, Hook, configured
from keepwarm.extensions.limits import catches
from keepwarm.prompt.entries import Json, Note
from keepwarm.tools.base import Output
from keepwarm.tools.outcome import Refusal
from keepwarm.workspace.found import FoundFile

MOST_STOPS_BLOCKED = 5  # in one turn
IDLE_AFTER = 60.0  # seconds without a prompt, after which the user counts as away
_NOT_IN_A_SUBAGENT = ("SessionStart", "UserPromptSubmit", "Stop", "StopFailure", "SessionEnd")


class Hooks(Extension):
    """They are read once, so nothing that the model writes can add one to a running session."""

    _host: Host
    _runner: HookRunner

    def __init__(self, hooks: Configured, subagent: SubagentSetup | None = None) -> None:
        self._configured = hooks
        self._subagent = subagent  # whose session these hooks are in
        self._started = False
        self._opening = ""
        self._stops_blocked = 0
        self._idle: asyncio.TimerHandle | None = None

    @classmethod
    def read(cls, config: Config, settings: Settings) -> "Hooks":
        return cls(configured(config, settings))

    def for_subagent(self, setup: SubagentSetup) -> Iterable[Extension]:
        """The hooks around tools, and a subagent's own. Their notes go to the subagent."""
        return [Hooks(self._configured, setup)]

    def files(self) -> Iterable[FoundFile]:
        return self._configured.files

    async def start(self, host: Host) -> None:
        self._host = host
        self._started = True
        if self._subagent:
            self._runner = HookRunner(host, {"agent_id": self._subagent.label, "agent_type": self._agent_type})
            await self._open("SubagentStart", self._agent_type, {})
            return
        self._runner = HookRunner(host, {})
        host.guard(script for hook in self._configured.hooks for script in hook.scripts())
        for problem in self._configured.problems:
            host.emit(Notice(problem))
        source = "resume" if host.history.branch else "startup"
        await self._open("SessionStart", source, {"source": source})

    def facts(self) -> Iterator[Note]:
        for note in self._runner.take_late_notes() if self._started else ():
            self._host.tell(note)
        # As a fact it outlives a compaction, and is not paid for again on a resume that finds the same.
        if self._opening:
            topic = "subagent start hooks" if self._subagent else "session start hooks"
            yield Note(self._opening.strip(), topic, self._opening)

    def begin_turn(self) -> None:
        self._stops_blocked = 0
        self._stop_waiting()

    async def vet(self, text: str) -> None:
        """Raises KeepwarmError if a hook turns a message of the user's away."""
        answers = await self._run("UserPromptSubmit", None, {"prompt": text})
        for answer in answers:
            if answer.objection:
                raise KeepwarmError(f"The {answer.hook.name} turned the prompt away: {answer.objection}")
        self._pass_on(answers)

    async def before_tool(self, call: ToolCall) -> Doubt | None:
        answers = await self._run_for_call("PreToolUse", call, {})
        for answer in answers:
            if answer.result.failure:
                failed = f"{answer.hook.name} {answer.result.failure}"
                raise Refusal("hook", f"The {failed}", f"Not run: the {failed}\nOnly the user can mend that.")
            _refuse_on_objection(answer)
        asking = [f"The {answer.hook.name} asks: {answer.result.ask}" for answer in answers if answer.result.ask]
        return Doubt("\n".join(asking)) if asking else None

    async def before_question(self, call: ToolCall, reason: str) -> None:
        for answer in await self._run_for_call("PermissionRequest", call, {}):
            _refuse_on_objection(answer)
            if answer.result.approves:
                self._runner.show(answer.hook, "approves this call, but only you or a permission rule can do that.")
        self._notify("permission_prompt", reason)

    async def after_tool(self, call: ToolCall, output: Output) -> None:
        if output.error:
            await self.after_failure(call, output.text + output.tail)
        elif self._of("PostToolUse"):
            given = {"tool_response": hook_input.tool_response(call, output)}
            self._tell_objections(call, await self._run_for_call("PostToolUse", call, given))

    async def after_failure(self, call: ToolCall, error: str) -> None:
        given = {"error": error, "is_interrupt": False}
        self._tell_objections(call, await self._run_for_call("PostToolUseFailure", call, given))

    async def before_compaction(self, compaction: Compaction) -> None:
        trigger = _trigger(compaction)
        given = {"trigger": trigger, "custom_instructions": compaction.focus}
        for answer in await self._run("PreCompact", trigger, given):
            if answer.result.block and compaction.asked:
                raise KeepwarmError(f"The {answer.hook.name} called the compaction off: {answer.result.block}")
            if answer.result.block:
                self._runner.show(answer.hook, f"cannot stop room being made. It says: {answer.result.block}")

    async def after_compaction(self, compaction: Compaction, summary: str) -> None:
        trigger = _trigger(compaction)
        self._show_objections(await self._run("PostCompact", trigger, {"trigger": trigger, "compact_summary": summary}))
        answers = await self._run("SessionStart", "compact", {"source": "compact"})
        self._show_objections(answers)
        # What a hook said at the start is said again anyway.
        self._pass_on([answer for answer in answers if answer.result.context not in self._opening])

    async def on_stop(self, text: str) -> str | None:
        given = {"stop_hook_active": self._stops_blocked > 0, "last_assistant_message": text}
        if self._subagent:
            answers = await self._run("SubagentStop", self._agent_type, given)
        else:
            answers = await self._run("Stop", None, given)
        self._pass_on(answers)
        blocking = [answer for answer in answers if answer.result.block]
        if self._heed_halts(answers) or not blocking:
            return None
        if self._stops_blocked == MOST_STOPS_BLOCKED:
            limit = f"has kept this turn going {MOST_STOPS_BLOCKED} times, the limit."
            self._runner.show(blocking[0].hook, f"{limit} It still says: {blocking[0].result.block}")
            return None
        self._stops_blocked += 1
        return "\n".join(
            f"A {answer.hook.event} hook wants you to go on:\n{answer.result.block}" for answer in blocking
        )

    def end_turn(self, ended: TurnEnded) -> None:
        if not self._started or self._subagent:
            return
        if ended.stop_reason == "error":
            given = {"error": "unknown", "error_details": ended.error, "last_assistant_message": ended.error}
            for hook in self._of("StopFailure", "unknown"):
                self._runner.start(hook, given)
        if self._of("Notification", "idle_prompt"):
            loop = asyncio.get_running_loop()
            self._idle = loop.call_later(IDLE_AFTER, self._notify, "idle_prompt", "Keepwarm is waiting for your input.")

    async def close(self) -> None:
        if not self._started:
            return
        self._stop_waiting()
        reason = "prompt_input_exit" if self._host.front_end == "terminal" else "other"
        try:
            self._show_objections(await self._run("SessionEnd", reason, {"reason": reason}))
        finally:
            self._started = False
            await self._runner.close()
        for note in self._runner.take_late_notes():
            self._host.tell_at_once(note)

    @property
    def _agent_type(self) -> str:
        assert self._subagent
        return self._subagent.role or "general-purpose"

    def _of(self, event: str, subject: str | None = None) -> list[Hook]:
        """The hooks of an event whose matchers select the subject, if it has one."""
        if self._subagent and event in _NOT_IN_A_SUBAGENT:
            return []
        hooks = [hook for hook in self._configured.hooks if hook.event == event]
        return hooks if subject is None else [hook for hook in hooks if hook.matches(subject)]

    async def _run(self, event: str, subject: str | None, given: Json) -> list[HookReply]:
        if not self._started:  # a front end may vet or compact first
            return []
        return await self._runner.run(dict.fromkeys(self._of(event, subject), given))

    async def _run_for_call(self, event: str, call: ToolCall, more: Json) -> list[HookReply]:
        inputs = {}
        for hook in self._of(event):
            name = hook_input.matched_name(hook, call)
            if name and (not hook.only_if or catches([hook.only_if], call, self._host.config, base=hook.folder)):
                inputs[hook] = {"tool_name": name, "tool_input": hook_input.tool_input(call), **more}
        answers = await self._runner.run(inputs)
        self._pass_on(answers)
        self._heed_halts(answers)
        return answers

    async def _open(self, event: str, subject: str, given: Json) -> None:
        answers = await self._run(event, subject, given)
        self._show_objections(answers)
        for answer in answers:
            if answer.result.context:
                self._opening += f"From a {event} hook:\n{answer.result.context}\n"

    def _notify(self, kind: str, message: str) -> None:
        """Only where a person is waited for. It must not hold the question up."""
        if self._host.front_end in ("terminal", "editor"):
            for hook in self._of("Notification", kind):
                self._runner.start(hook, {"notification_type": kind, "title": "Keepwarm", "message": message})

    def _stop_waiting(self) -> None:
        if self._idle:
            self._idle.cancel()

    def _pass_on(self, answers: list[HookReply]) -> None:
        for answer in answers:
            if answer.result.context:
                self._host.tell(f"From a {answer.hook.event} hook:\n{answer.result.context}")

    def _tell_objections(self, call: ToolCall, answers: list[HookReply]) -> None:
        where = f" on {call.arguments['path']}" if "path" in call.arguments else ""
        for answer in answers:
            if answer.result.block:
                objection = f"A {answer.hook.event} hook objects to your {call.name} call{where}, which has run:"
                self._host.tell(f"{objection}\n{answer.result.block}")

    def _show_objections(self, answers: list[HookReply]) -> None:
        for answer in answers:
            if answer.objection:
                self._runner.show(answer.hook, f"can stop nothing. It says: {answer.objection}")

    def _heed_halts(self, answers: list[HookReply]) -> bool:
        """End the turn if a hook says so."""
        halting = [answer for answer in answers if answer.result.halt]
        for answer in halting:
            self._runner.show(answer.hook, f"ended the turn: {answer.result.halt}")
            self._host.stop_turn()
        return bool(halting)


def _refuse_on_objection(answer: HookReply) -> None:
    if answer.objection:
        name = answer.hook.name
        raise Refusal(
            "hook", f"The {name} refused it: {answer.objection}", f"Refused by the {name}: {answer.objection}"
        )


def _trigger(compaction: Compaction) -> str:
    return "manual" if compaction.asked else "auto"
