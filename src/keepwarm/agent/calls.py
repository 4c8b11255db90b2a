"""Running a reply's calls: reads together, changes in order, each judged as it runs and answered exactly once."""

import asyncio
import math
import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import msgspec

from keepwarm.agent.events import Emit, ToolEnded, ToolProgress, ToolStarted
from keepwarm.agent.options import Approve, Extension
from keepwarm.agent.outputs import as_event, as_result
from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access, Mode
from keepwarm.prompt.entries import Call, Json, Result
from keepwarm.tools.base import Answer, Change, Output, Question, Tool, Workplace
from keepwarm.tools.toolbox import Toolbox


class Runner:
    def __init__(
        self,
        place: Workplace,
        toolbox: Toolbox,
        extensions: Sequence[Extension],
        emit: Emit,
        approve: Approve | None,
        set_mode: Callable[[Mode], None],
        save_rules: Callable[[tuple[str, ...]], None],
    ) -> None:
        self.place, self.toolbox, self.extensions, self.emit = place, toolbox, extensions, emit
        self.approve, self.set_mode, self.save_rules = approve, set_mode, save_rules
        self.entered: set[Path] = set()  # folders that calls have touched
        self.asking = asyncio.Lock()  # one question at a time
        self.refused = False  # the turn is to end with this step, as the user or a hook said no
        self._running: dict[str, _Running] = {}
        self._room = math.inf

    async def run(self, calls: Sequence[Call], room: float) -> list[Result]:
        """`room` is how many tokens the results may take together."""
        results = []
        self.refused, self._room = False, room
        try:
            for together, group in groupby(calls, self._is_concurrent):
                for batch in [list(group)] if together else ([call] for call in group):
                    results += await self._batch(batch)
        except asyncio.CancelledError:
            self.close_open_calls("Interrupted by the user")
            raise
        finally:
            self._running.clear()
            self._room = math.inf
        return results

    def close_open_calls(self, why: str) -> None:
        """Give every call its one result. None is run again, since it may have had its effect."""
        for call in self.place.session.history.unanswered:
            running = self._running.get(call.id)
            if running and running.output:
                self._enter(running, running.output)
                continue
            text = f"{why} before this call finished. It may have had all, part or none of its effect."
            if self._running and not (running and running.began):
                text = f"{why}. This call was not run."
            elif running and running.so_far:
                text += f" Its last output:\n{running.so_far}"
            self._enter(running or _Running(self, call.id, call.name), Output(text, error=True))

    def _is_concurrent(self, call: Call) -> bool:
        tool = self.toolbox.behind(call)
        return bool(tool and tool.concurrent)

    async def _batch(self, calls: list[Call]) -> list[Result]:
        running = [self._running.setdefault(call.id, _Running(self, call.id, call.name)) for call in calls]
        if len(calls) == 1:
            running[0].its_turn.set()
            return [self._enter(running[0], await running[0].answer(calls[0]))]
        tasks = [asyncio.create_task(one.answer(call)) for one, call in zip(running, calls, strict=True)]
        results = []
        try:
            for one, task in zip(running, tasks, strict=True):
                one.its_turn.set()
                results.append(self._enter(one, await task))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return results

    def _enter(self, running: "_Running", output: Output) -> Result:
        result = as_result(self.place, running.id, output, self._room, running.quotes_user)
        self._room -= result.tokens
        result = self.place.session.history.result(result)
        self.emit(ToolEnded(running.id, running.name, result.text, result.error))
        return result


class _Running:
    """One call on its way. Tools see it as their Context."""

    def __init__(self, runner: Runner, call_id: str, name: str, nested: bool = False) -> None:
        self.place, self.id, self.name, self.nested = runner.place, call_id, name, nested
        self.sandboxed = self.began = self.quotes_user = False
        self.output: Output | None = None
        self.so_far = ""
        self.its_turn = asyncio.Event()
        self._runner = runner
        self._arguments: Json = {}

    async def answer(self, call: Call) -> Output:
        given = msgspec.json.decode(call.arguments)
        try:
            try:
                self.name, given = self._runner.toolbox.unwrap(call.name, given)
            finally:
                self._runner.emit(ToolStarted(self.id, self.name, given))
            if call.fault:
                raise ToolError(call.fault)
            self.output = await self._run(given)
        except ToolError as error:
            self.output = Output(str(error), error=True)
        return self.output

    async def invoke(self, name: str, arguments: Json) -> Output:
        inner = _Running(self._runner, self.id, name, nested=True)
        inner.its_turn = self.its_turn
        return await inner._run(arguments)

    async def _run(self, given: Json) -> Output:
        runner, self._arguments = self._runner, given
        if runner.refused:
            raise ToolError("Not run: the turn was stopped at an earlier call.")
        tool = await runner.toolbox.get(self.name)
        args = tool.parse(given)
        access = tool.access(args, self.place)
        for extension in runner.extensions:
            await extension.before_tool(self.name, given, access)
        await self.permit(access, lambda: self._preview(tool, args, access))
        if access.kind in ("read", "edit"):
            runner.entered.add(
                Path(access.subject if os.path.isdir(access.subject) else os.path.dirname(access.subject))
            )
        self.began = True
        try:
            output = await tool.run(args, self)
        except OSError as error:
            raise ToolError(f"{self.name} failed: {error}") from error
        output = Output(output) if isinstance(output, str) else output
        if output.change:
            runner.emit(as_event(self.id, output.change))
        for extension in runner.extensions:
            await extension.after_tool(self.name, given, output)
        return output

    def _preview(self, tool: Tool[Any], args: Any, access: Access) -> Change | None:
        """A call that is bound to fail is not worth a question, unless its error would quote a guarded file."""
        try:
            return tool.preview(args, self.place)
        except ToolError:
            if self.place.policy.judge(Access("read", "read", access.subject)).action == "allow":
                raise
            return None

    async def permit(self, access: Access, preview: Callable[[], Change | None] = lambda: None) -> None:
        runner = self._runner
        verdict = self.place.policy.judge(access)
        if verdict.action == "ask" and runner.approve:
            async with runner.asking:
                verdict = self.place.policy.judge(access)  # an answer given meanwhile may have settled it
                if verdict.action == "ask":
                    question = Question(
                        "call", self.id, self.name, self._arguments, verdict.reason, verdict.rules, preview()
                    )
                    return self._heed(await runner.approve(question), verdict.rules)
        if verdict.action == "deny":
            raise ToolError(f"Refused. {verdict.reason} {verdict.advice}")
        if verdict.action == "ask":
            raise ToolError(
                f"Refused. {verdict.reason} Nobody can give it in this run. Do what you can without it, and tell the "
                "user that --yes or a rule in permissions.allow would let it run."
            )
        self.sandboxed = verdict.sandboxed
        return None

    def _heed(self, answer: Answer, rules: tuple[str, ...]) -> None:
        if not answer.allow:
            self.quotes_user = bool(answer.feedback)
            self._runner.refused |= answer.stop
            said = f"They say: {answer.feedback}" if answer.feedback else "Do not try it another way."
            raise ToolError(f"The user refused this call. {said}")
        if answer.always and rules:
            self._runner.save_rules(rules)

    async def ask(self, kind: Literal["call", "plan"], reason: str) -> Answer | None:
        if self._runner.approve is None:
            return None
        async with self._runner.asking:
            answer = await self._runner.approve(Question(kind, self.id, self.name, self._arguments, reason))
        self._runner.refused |= answer.stop and not answer.allow
        self.quotes_user = bool(answer.feedback)
        return answer

    async def earlier(self) -> None:
        await self.its_turn.wait()

    def progress(self, text: str) -> None:
        self.so_far = (self.so_far + text)[-2_000:]
        self._runner.emit(ToolProgress(self.id, self.place.session.history.clean(text)))

    def set_mode(self, mode: Mode) -> None:
        self._runner.set_mode(mode)
