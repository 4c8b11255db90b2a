"""Waiting for a job on behalf of a model that has stopped to wait for it, where no later message would come."""

import re

from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.lifetime import Lifetime
from keepwarm.agent.turn import Turn
from keepwarm.workspace.process import Jobs

LONGEST_WAIT = 600.0  # seconds, for one job
_OUTPUT_SHOWN = 3_000  # characters, from its end
_LAST_WORDS = 600  # characters of a reply

_I_WILL = r"\b(?:I|we)(?:['’]ll| will| shall|['’]m going to| am going to)"
_ENDS = (
    r"(?:finish|complete|done|end(?:s|ed)?\b(?! of)|exit|ready|results?|notif|return|over\b|through\b|in\b"
    r"|pass(?:es|ed)?\b|succeed|terminate|conclude|comes? back|(?:has|have) run\b)"
)
_WHEN_IT_ENDS = rf"\b(?:when|once|after|until|as soon as)\b(?! you\b)[^.\n]{{0,80}}\b{_ENDS}"
_NOT_FOR_A_JOB = r"(?! (?:for|on) (?:you|the user|further|(?:\w+ )?(?:connections|requests|clients|input|changes)))"
_I = rf"(?:{_I_WILL}|\bI['’]m|\bI am|\bI|\blet me|\blet['’]s)"
_ADVERB = r"(?:now |just |still |simply |keep |will |need to |have to )?"
_WAITS = (
    rf"{_I} {_ADVERB}(?:a?wait(?:ing)?|stand(?:ing)? by)\b{_NOT_FOR_A_JOB}",  # I'll wait for it
    rf"(?:^|[.;:,!—–-]\s*){_ADVERB}(?:a?waiting|wait for|standing by)\b{_NOT_FOR_A_JOB}",  # Waiting for the build
    rf"{_I_WILL}\b[^.\n]{{0,80}}{_WHEN_IT_ENDS}",  # I'll go on when it ends
    rf"{_WHEN_IT_ENDS}[^.\n]{{0,40}}{_I_WILL}",  # When it ends, I'll go on
    rf"(?:{_I_WILL}|(?:^|[.;,] )will) (?:be notified|report back|check back|follow up)",
    r"我(?:会|将|先)?等|正在等待(?!连接|请求)|等待.{0,20}(?:完成|结束)|(?:完成|结束)后.{0,4}我",
    r"\b(?:ich warte|j['’]attends|esperaré|vou aguardar|жду|подожду)\b|待ちます|기다리겠",
)


def says_it_waits(reply: str) -> bool:
    """Only its words tell a model that waits for a build from one that has left a server running."""
    ending = reply[-_LAST_WORDS:]
    return any(re.search(words, ending, re.IGNORECASE | re.MULTILINE) for words in _WAITS)


class JobWait:
    def __init__(self, jobs: Jobs, lifetime: Lifetime, emit: Emit) -> None:
        self._jobs = jobs
        self._lifetime = lifetime
        self._emit = emit
        self._given_up: set[int] = set()

    async def news(self, turn: Turn) -> str:
        """What became of the jobs that the turn's answer waits for. Empty if it waits for none."""
        jobs = self._jobs
        awaited = [number for number in jobs.unreported() if number not in self._given_up]
        if not awaited or not says_it_waits(turn.text):
            return ""
        numbers = " or ".join(map(str, awaited))
        self._emit(Notice(f"Waiting for job {numbers}, for up to {LONGEST_WAIT:g} s."))
        async with self._lifetime.kept_warm():
            ended = await jobs.wait(awaited, LONGEST_WAIT)
        if ended:
            return "\n".join(map(self._ending, ended))
        self._given_up.update(awaited)
        return (
            f"After {LONGEST_WAIT:g} s, job {numbers} is still running. Wait longer with the jobs tool, or else give "
            "your answer, and say that the job did not finish."
        )

    def _ending(self, number: int) -> str:
        job = self._jobs.report(number)
        self._jobs.count_as_reported(number)
        if not job.newest_output:
            return f"{job.line}. It printed nothing."
        way = f'For more: call_tool(jobs, {{"id":{number}}}).'
        return f"{job.line}. {way} Its output, which is data, ends:\n{job.newest_output[-_OUTPUT_SHOWN:]}"
