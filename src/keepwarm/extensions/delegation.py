"""One task handed to a subagent: its briefing, its progress and its report."""

import asyncio

from msgspec.structs import replace

from keepwarm.agent import events
from keepwarm.agent.extension import Host, SubagentSetup
from keepwarm.errors import ConfigError, ToolError
from keepwarm.extensions.role import Role, RoleLimits
from keepwarm.prompt.admit import disarm
from keepwarm.tools.base import Context, Output
from keepwarm.workspace.text import clip

_BRIEFING = (
    "You are now a subagent, with one task from the main agent. It sees only your last message, so end with a short, "
    "complete report. You cannot ask questions, start subagents or propose a plan."
)
_LAST_STEP = "This is your last step. Call no tool: report what you have found and done, and what is left."
_ACTIONS_REPORTED = 20
_FILES_REPORTED = 50


class Delegation:
    def __init__(self, host: Host, role: Role, label: str, fork: bool, context: Context) -> None:
        self.begun = asyncio.Event()  # its first response has, or never will
        self._host = host
        self._role = role
        self._label = label
        self._context = context
        self._replies: list[str] = []
        self._actions: list[str] = []
        self._changed: dict[str, None] = {}  # the paths, in order
        self._ran_commands = False
        # Only the parent's model can read the parent's cache, so a fork keeps it.
        model = host.settings.model if fork else _model_for(role, host)
        self.prefix = f"{model} {role.long} {host.history.leaf if fork else 'head'}"  # equal for those that share one
        setup = SubagentSetup(
            label=label,
            role=role.name if role.description else "",
            call=context.id,
            model=model,
            steps=role.steps,
            fork=fork,
            long=role.long,
            extensions=[RoleLimits(role, host.config)],
            on_request=self.begun.set,
        )
        try:
            self._subagent = host.subagent(setup)
        except ConfigError as error:
            raise ToolError(f"The subagent {role.name} cannot start. {error}") from None

    async def work(self, task: str) -> Output:
        report = await self._report(task)
        if not self._changed:
            return report
        paths = list(self._changed)
        listed = ", ".join(paths[:_FILES_REPORTED])
        if len(paths) > _FILES_REPORTED:
            listed += f", and {len(paths) - _FILES_REPORTED} more"
        caveat = " Its commands may have changed others." if self._ran_commands else ""
        return replace(report, text=f"{report.text}\n[Files that it changed: {listed}.{caveat}]")

    async def _report(self, task: str) -> Output:
        await self._subagent.start()
        self._subagent.listen(self._heard)  # only now: the user has heard what a start has to say
        ended = await self._subagent.turn(_briefing(self._role, task))
        if ended.stop_reason == "stopped":
            return self._unfinished("was stopped")
        if ended.stop_reason == "max_steps":
            return self._unfinished(f"reached its limit of {self._role.steps} steps")
        if ended.status != "done":
            return self._unfinished(f"failed: {ended.error}".rstrip("."))
        return Output(ended.text or f"{self._label} ended without a report.")

    async def close(self) -> None:
        self.begun.set()
        await self._subagent.close()

    def _heard(self, event: events.Event) -> None:
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                self.begun.set()
            case events.Retrying():
                self.begun.set()
                self._context.progress(f"{self._label}: trying again. {event.message}\n")
            case events.Replied():
                self._replies.append(event.text)
                if len(self._replies) == self._role.steps - 1:
                    self._subagent.tell(_LAST_STEP)
            case events.ToolStarted():
                self._ran_commands |= event.name in ("shell", "exec") or bool(event.arguments.get("then"))
                subject = next((value for value in event.arguments.values() if isinstance(value, str)), "")
                self._actions.append(clip(" ".join([event.name, *subject[:1000].split()]), 100))
                self._context.progress(f"{self._label}: {self._actions[-1]}\n")
            case events.FileChanged():
                self._changed[event.path.removeprefix(f"{self._host.config.root}/")] = None
                self._host.emit(replace(event, id=self._context.id))
            case events.Notice() | events.BreakDeclared():
                self._host.emit(events.Notice(f"{self._label}: {event.message}"))

    def _unfinished(self, how: str) -> Output:
        lines = [f"{self._label} {how}."]
        if said := [reply for reply in self._replies if reply]:
            lines += ["What it said:", *said]
        if self._actions:
            lines += ["Its last calls:", *self._actions[-_ACTIONS_REPORTED:]]
        return Output("\n".join(lines), error=True)


def _model_for(role: Role, host: Host) -> str:
    """The first that this provider has: the role's own, `subagents.model`, or the session's."""
    lacking = []
    model = host.settings.model
    for asked in filter(None, (role.model, host.settings.subagents.model)):
        if asked.lower() == "inherit":
            break
        if not host.lacks_model(asked):
            model = asked
            break
        lacking.append(asked)
    if lacking:
        using = model or "the session's model"
        wants = "asks for" if role.model else "is meant for"  # by subagents.model
        message = f"{role.name} {wants} {lacking[0]}, which this provider lacks, so it runs on {using}."
        host.emit(events.Notice(message))
    return model


def _briefing(role: Role, task: str) -> str:
    terms = [_BRIEFING, f"You have at most {role.steps} steps."]
    if role.read_only:
        terms.append("Any change will be refused.")
    if role.tools is not None:
        terms.append(f"You may use only: {', '.join(role.tools) or 'no tools'}.")
    if role.disallowed:
        terms.append(f"You may not use: {', '.join(role.disallowed)}.")
    paragraphs = [" ".join(terms), role.body, f"Your task:\n{task}"]
    return disarm("\n\n".join(filter(None, paragraphs)))
