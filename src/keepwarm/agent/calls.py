"""Running a reply's calls: reads together, changes in order, and each answered exactly once."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from keepwarm.agent import outputs
from keepwarm.agent.call import RunningCall, Surroundings
from keepwarm.agent.events import Event, ToolEnded, ToolProgress
from keepwarm.agent.outputs import Ending
from keepwarm.agent.turn import Turn
from keepwarm.agent.window import ContextWindow
from keepwarm.prompt.entries import Call, Json, Result
from keepwarm.tools.base import Output

_KEPT_FOR_USER = 2_000  # characters: enough to show where a resumed session left off


class Runner:
    def __init__(self, around: Surroundings, window: ContextWindow) -> None:
        self._around = around
        self._history = around.workspace.session.history
        self._window = window
        self._room = math.inf  # tokens that the reply's further results may take

    async def run(self, calls: Sequence[Call], turn: Turn) -> list[Result]:
        running = {call.id: RunningCall(self._around, turn, call.id, call.name) for call in calls}
        results = []
        self._room = self._window.step_limit
        self._around.workspace.limit = self._window.result_limit
        self._around.workspace.vision = self._window.takes_images
        try:
            for batch in self._batches(calls):
                results += await self._run_together(batch, running)
        except asyncio.CancelledError:
            for call in self._history.unanswered:
                self._enter(running[call.id], _interrupted(running[call.id]))
            raise
        finally:
            self._room = math.inf
        return results

    async def run_aside(self, name: str, arguments: Json, turn: Turn) -> Output:
        """A call that the model did not make. It has no place in the history, and does not move the shell."""

        def emit(event: Event) -> None:
            if not isinstance(event, ToolProgress):  # no front end has a call to show it under
                self._around.emit(event)

        workspace = self._around.workspace
        cwd = workspace.cwd
        call = RunningCall(replace(self._around, emit=emit), turn, f"aside-{self._history.next_id}", name)
        call.its_turn.set()
        try:
            return await call.invoke(name, arguments)
        finally:
            workspace.cwd = cwd

    def close_open_calls(self) -> None:
        """Answer the calls that an earlier process left open. None is run again, as it may have had its effect."""
        for call in self._history.unanswered:
            ending = _unfinished("Keepwarm stopped")
            self._enter(RunningCall(self._around, Turn(), call.id, call.name), ending)

    def _batches(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        for concurrent, group in groupby(calls, self._is_concurrent):
            if concurrent:
                yield list(group)
            else:
                yield from ([call] for call in group)

    def _is_concurrent(self, call: Call) -> bool:
        tool = self._around.toolbox.behind(call)
        return bool(tool and tool.concurrent)

    async def _run_together(self, calls: list[Call], running: dict[str, RunningCall]) -> list[Result]:
        """Results enter in the order of the calls, whichever ends first."""
        if len(calls) == 1:
            only = running[calls[0].id]
            only.its_turn.set()
            return [self._enter(only, await only.answer(calls[0]))]
        tasks = {call.id: asyncio.create_task(running[call.id].answer(call)) for call in calls}
        results = []
        try:
            for call_id, task in tasks.items():
                running[call_id].its_turn.set()
                results.append(self._enter(running[call_id], await task))
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)
        return results

    def _enter(self, call: RunningCall, ending: Ending) -> Result:
        result = outputs.as_result(self._around.workspace, call.id, ending.output, self._room, call.quotes_user)
        self._room -= result.tokens
        for_user = result.for_user
        if for_user is not None:
            result = replace(result, for_user=for_user[-_KEPT_FOR_USER:])
        result = self._history.result(result)
        if for_user is None:
            for_user = result.text
        ended = ToolEnded(call.id, call.name, result.text, result.error, ending.outcome, for_user, ending.refused_by)
        self._around.emit(ended)
        return result


def _interrupted(call: RunningCall) -> Ending:
    if call.ending:
        return call.ending
    if call.done_so_far:
        unfinished = _unfinished("Interrupted by the user", call.so_far, what="the command")
        return Ending(outputs.followed_by(call.done_so_far, "", unfinished.output), "interrupted")
    if call.began:
        return _unfinished("Interrupted by the user", call.so_far)
    return Ending(
        Output("Interrupted by the user. This call was not run.", error=True, for_user="Not run."), "interrupted"
    )


def _unfinished(why: str, so_far: str = "", what: str = "this call") -> Ending:
    text = f"{why} before {what} finished. It may have had all, part or none of its effect."
    if so_far:
        text += f" Its last output:\n{so_far}"
    for_user = f"{so_far.rstrip()}\nInterrupted before it finished.".lstrip()
    return Ending(Output(text, error=True, for_user=for_user), "interrupted")
