"""One call on its way: parsed, judged, run, and ended in a typed outcome."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from keepwarm.agent import questions
from keepwarm.agent.approval import Approval, Declined
from keepwarm.agent.events import Emit, ToolProgress, ToolStarted
from keepwarm.agent.extension import Extension, ToolCall
from keepwarm.agent.outputs import Ending, as_event, followed_by
from keepwarm.agent.questions import Questions
from keepwarm.agent.turn import Turn
from keepwarm.agent.views import ShownCall
from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access, Mode
from keepwarm.prompt.entries import Call, Json
from keepwarm.tools.base import BaseTool, FileCall, Output, Workspace
from keepwarm.tools.outcome import Refusal, Refused, Unwritten, cause_of
from keepwarm.tools.question import Answer, Change, Inquiry
from keepwarm.tools.spelling.wrapping import Invocation
from keepwarm.tools.toolbox import Toolbox

_PROGRESS_KEPT = 2_000  # characters, for the result of a call that is interrupted


class Surroundings(Struct, frozen=True, kw_only=True):
    """What every call of a session runs with."""

    workspace: Workspace
    toolbox: Toolbox
    extensions: Sequence[Extension]
    approval: Approval
    asking: Questions
    set_mode: Callable[[Mode], None]
    emit: Emit


class _Skipped(ToolError):
    """An earlier call has ended the turn."""


class RunningCall:
    """Tools see it as their Context."""

    def __init__(self, around: Surroundings, turn: Turn, call_id: str, name: str, nested: bool = False) -> None:
        self.workspace = around.workspace
        self.id = call_id
        self.name = name
        self.nested = nested
        self.sandboxed = False
        self.began = False  # the tool has started, and so may have had an effect
        self.quotes_user = False
        self.so_far = ""
        self.ending: Ending | None = None
        self.done_so_far: Output | None = None  # a change that stands, while the command after it runs
        self.its_turn = asyncio.Event()  # the results of the reply's earlier calls are in the history
        self._around = around
        self._turn = turn
        self._arguments: Json = {}

    async def answer(self, call: Call) -> Ending:
        try:
            output = await self._run_as_sent(call)
            self.ending = Ending(output, "failed" if output.error else "ran")
        except Refusal as refusal:
            output = Output(str(refusal), error=True, for_user=refusal.reason)
            self.ending = Ending(output, "refused", refusal.by)
        except ToolError as error:
            unwritten = error.path if isinstance(error, Unwritten) else ""
            output = Output(str(error), error=True, for_user=cause_of(error), unwritten=unwritten)
            self.ending = Ending(output, "interrupted" if isinstance(error, _Skipped) else "failed")
        return self.ending

    async def invoke(self, name: str, arguments: Json) -> Output:
        meant = await self._around.toolbox.resolve(Invocation(name, arguments))
        inner = self._inner(meant.name, meant.arguments)
        try:
            inner._complete()
            return await inner._run()
        finally:
            self.so_far = inner.so_far or self.so_far
            self.quotes_user |= inner.quotes_user

    async def is_concurrent(self, name: str, arguments: Json) -> bool:
        meant = await self._around.toolbox.resolve(Invocation(name, arguments))
        return self._around.toolbox.get(meant.name).concurrent

    async def permit_file(self, call: FileCall, preview: Callable[[], Change]) -> None:
        await self._inner(call.access.tool, call.arguments)._clear(call.access, preview)

    async def report_file(self, call: FileCall, output: Output) -> None:
        await self._report(ToolCall(call.access.tool, call.arguments, call.access), output)

    async def ask(self, inquiry: Inquiry) -> Answer | None:
        answer = await self._around.asking.ask(questions.about_inquiry(self.id, self._shown, inquiry))
        if answer:
            self._heed(answer)
        return answer

    async def permit(self, access: Access) -> None:
        await self._permit(access, lambda: None)

    async def propose(self, plan: str) -> Answer | None:
        answer = await self._around.asking.ask(questions.about_plan(self.id, self._shown, plan))
        if answer:
            self._heed(answer)
        return answer

    async def earlier(self) -> None:
        await self.its_turn.wait()

    def progress(self, text: str) -> None:
        self.so_far = (self.so_far + text)[-_PROGRESS_KEPT:]
        self._around.emit(ToolProgress(self.id, self.workspace.session.history.clean(text)))

    def set_mode(self, mode: Mode) -> None:
        self._around.set_mode(mode)

    @property
    def _shown(self) -> ShownCall:
        return ShownCall(self.name, self._arguments)

    def _inner(self, name: str, arguments: Json) -> "RunningCall":
        """A call within this one. Front ends see it under the same id."""
        inner = RunningCall(self._around, self._turn, self.id, name, nested=True)
        inner.its_turn = self.its_turn
        inner._arguments = arguments
        return inner

    async def _run_as_sent(self, call: Call) -> Output:
        toolbox = self._around.toolbox
        shown = toolbox.as_shown(call)
        self.name = shown.name
        self._arguments = shown.arguments
        try:
            if call.fault:
                raise ToolError(call.fault)
            meant = await toolbox.resolve(Invocation(call.name, msgspec.json.decode(call.arguments)))
            self.name = meant.name
            self._arguments = meant.arguments
            self._complete()
        finally:
            self._around.emit(ToolStarted(self.id, self.name, self._arguments))
        return await self._run()

    def _complete(self) -> None:
        self._arguments = self._around.toolbox.get(self.name).completed(self._arguments, self.workspace)

    async def _run(self) -> Output:
        try:
            return await self._judge_and_run()
        except Refusal as refusal:
            self._turn.refused.append(Refused(self.name, self.workspace.session.history.clean(refusal.reason)))
            if isinstance(refusal, Declined):
                self._heed(refusal.answer)
            raise

    async def _judge_and_run(self) -> Output:
        if self._turn.stop.is_set():
            raise _Skipped("Not run: the turn was stopped at an earlier call.")
        await self.workspace.sandbox.sweep()  # so that the call cannot load what a running job has just written
        tool = self._around.toolbox.get(self.name)
        args = tool.parse(self._arguments)
        call = ToolCall(self.name, self._arguments, tool.access(args, self.workspace))
        await self._clear(call.access, lambda: tool.preview(args, self.workspace))
        self.began = True
        returned = await self._run_tool(tool, args, call)
        output = Output(returned) if isinstance(returned, str) else returned
        await self._report(call, output)
        command = tool.follow_up(args)
        if not command.strip():
            return output
        return await self._followed_up(output, command, tool.follow_up_options(args, self.workspace))

    async def _clear(self, access: Access, preview: Callable[[], Change | None]) -> None:
        """Raise Refusal unless the extensions, the rules and the user all let the call run."""
        call = ToolCall(self.name, self._arguments, access)
        doubts = [await extension.before_tool(call) for extension in self._around.extensions]
        for doubt in filter(None, doubts):
            await self._around.approval.settle(
                self.id, self._shown, access, doubt, lambda: self._preview(preview, access)
            )
        await self._permit(access, lambda: self._preview(preview, access))
        if access.kind == "edit":
            await self.workspace.sandbox.make_way(access.subject)

    async def _report(self, call: ToolCall, output: Output) -> None:
        for change in output.changes:
            self._around.emit(as_event(self.id, change))
        for extension in self._around.extensions:
            await extension.after_tool(call, output)

    async def _followed_up(self, change: Output, command: str, options: Json) -> Output:
        """A change's result, and after it the command's. Whatever becomes of the command, the change stands."""
        self.done_so_far = change
        try:
            ran = await self.invoke("shell", {"command": command} | options)
        except Refusal as refusal:
            ran = Output(str(refusal), error=True, for_user=refusal.reason)
        except ToolError as error:
            ran = Output(str(error), error=True, for_user=cause_of(error))
        return followed_by(change, command, ran)

    async def _run_tool(self, tool: BaseTool[Any], args: Any, call: ToolCall) -> Output | str:
        try:
            return await tool.run(args, self)
        except (Refusal, _Skipped):
            raise
        except (ToolError, OSError) as error:
            failure = error if isinstance(error, ToolError) else ToolError(f"{self.name} failed: {error}")
        for extension in self._around.extensions:
            await extension.after_failure(call, str(failure))
        raise failure

    async def _permit(self, access: Access, preview: Callable[[], Change | None]) -> None:
        async def before_question(reason: str) -> None:
            for extension in self._around.extensions:
                await extension.before_question(ToolCall(self.name, self._arguments, access), reason)

        verdict = await self._around.approval.permit(self.id, self._shown, access, preview, before_question)
        self.sandboxed = verdict.sandboxed
        self._note_path(access)

    def _preview(self, preview: Callable[[], Change | None], access: Access) -> Change | None:
        """A call that is bound to fail is not worth a question, unless its error would quote a guarded file."""
        try:
            return preview()
        except ToolError:
            if self.workspace.policy.judge(Access("read", "read", access.subject)).action == "allow":
                raise
            return None

    def _note_path(self, access: Access) -> None:
        if access.kind not in ("read", "edit"):
            return
        path = Path(os.path.normpath(access.subject))
        if os.path.isdir(path):
            self.workspace.entered.add(path)
        else:
            self.workspace.entered.add(path.parent)
            self.workspace.touched.add(path)

    def _heed(self, answer: Answer) -> None:
        self.quotes_user |= bool(answer.feedback)
        if answer.stop and not answer.allow:
            self._turn.stop.set()
