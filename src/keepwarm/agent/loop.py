"""The loop: ask the model, run its calls, and go round again until it has answered."""

from collections.abc import Sequence
from itertools import count

from msgspec import Struct

from keepwarm.agent.calls import Runner
from keepwarm.agent.check import Check
from keepwarm.agent.events import Emit, Steered
from keepwarm.agent.extension import Extension
from keepwarm.agent.ladder import Ladder
from keepwarm.agent.lifetime import Lifetime
from keepwarm.agent.messages import Messages
from keepwarm.agent.notes import Notes
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.agent.recovery import Recovery
from keepwarm.agent.replies import Answered, AskAgain, Paused, Replies, RunCalls
from keepwarm.agent.turn import Turn, TurnFailed
from keepwarm.agent.waiting import JobWait
from keepwarm.prompt.entries import Call
from keepwarm.tools.base import Output


class Loop(Struct, frozen=True, kw_only=True):
    reconfiguration: Reconfiguration
    recovery: Recovery
    replies: Replies
    runner: Runner
    lifetime: Lifetime
    check: Check
    ladder: Ladder
    job_wait: JobWait | None  # where no later message would tell the model that a job has ended
    notes: Notes
    messages: Messages
    extensions: Sequence[Extension]
    emit: Emit
    max_steps: int | None

    async def work(self, turn: Turn) -> None:
        """Answer the message that ends the history."""
        for step in count(1):
            self.reconfiguration.settle()
            completion = await self.recovery.request(turn.max_output)
            outcome = await self.replies.take(completion, turn)
            failure = None
            match outcome:
                case RunCalls(calls):
                    note = await self._run(calls, turn)
                case AskAgain(note):
                    pass
                case Paused():
                    note = ""
                case Answered():
                    note = await self._reasons_to_go_on(turn)
                    if not note and not self.messages.steering and not turn.stop.is_set():
                        failure = await self._check(turn)
                    if not note and not self.messages.steering and not failure:
                        return
            if turn.stop.is_set():
                return
            if step == self.max_steps:
                if failure:
                    self.check.report_last(failure)
                raise TurnFailed("max_steps", f"Stopped at the limit of {step} steps. Continue the session to go on.")
            if isinstance(outcome, Paused):
                continue
            if failure:
                self.ladder.climb()
            self.notes.tell(note)
            self.notes.update()
            if failure:
                self.check.report(failure)
            for text in self.messages.admit_steering():
                self.emit(Steered(text))

    async def _run(self, calls: Sequence[Call], turn: Turn) -> str:
        """Run a reply's calls. Gives a note for a model that is going round in circles."""
        async with self.lifetime.kept_warm():
            results = await self.runner.run(calls, turn)
        if turn.stop.is_set():
            return ""
        return turn.repeats.check(calls, results) or ""

    async def _check(self, turn: Turn) -> Output | None:
        async with self.lifetime.kept_warm():
            return await self.check.run(turn)

    async def _reasons_to_go_on(self, turn: Turn) -> str:
        if self.messages.steering:
            return ""  # the model is not stopping, as the user has more to say
        if self.job_wait and (news := await self.job_wait.news(turn)):
            return news
        reasons = [await extension.on_stop(turn.text) for extension in self.extensions]
        return "\n".join(filter(None, reasons))
