"""One repeat: a new read-only session that asks the tour's questions in a copy of its files."""

import asyncio
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent import events
from keepwarm.agent.options import Options
from keepwarm.agent.system import STATIC
from keepwarm.assembly import assemble
from keepwarm.bench.arguments import tell
from keepwarm.bench.isolation import isolated
from keepwarm.bench.live.measuring import MeasuringTransport
from keepwarm.bench.live.results import Repeat
from keepwarm.bench.workloads import tour
from keepwarm.config.load import Config, Layer
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage
from keepwarm.tools.read import Read
from keepwarm.wire.tokens import estimate

_HEAD = 2_000  # tokens, with the repository map


class Workload(Struct, frozen=True):
    name: str
    steps: int  # at most, for one question
    reply: int  # the tokens that one is likely to take
    lines: int | None = None  # kept of each file
    wording: str = "{question}"
    settings: Layer = {}

    def files(self) -> dict[str, str]:
        return {name: "".join(text.splitlines(True)[: self.lines]) for name, text in tour.sources().items()}

    def likely_cost(self, turns: int, price: Price, *, cached: bool) -> float:
        """Dollars for one repeat, if each question takes a read and an answer."""
        unread = self.files()
        dollars = 0.0
        held = 0
        prompt = _HEAD
        for question in tour.QUESTIONS[:turns]:
            for new in (question.text, unread.pop(question.file, "")):
                prompt += estimate(new)
                dollars += price.cost(Usage(prompt, read=held, written=prompt - held, output=self.reply)) or 0
                held = prompt if cached else 0
                prompt += self.reply
        return dollars


WHOLE = Workload("tour", steps=8, reply=400)
SMALL = Workload(
    "small tour",
    steps=3,
    reply=50,
    lines=20,
    # A model that is small enough for a CPU must be told how to read.
    wording='Call read with {{"path": "{file}"}}, then answer in one sentence. {question}',
    settings={"max_output": 100, "context.map_tokens": 0},
)


def prepared(config: Config, workload: Workload, folder: Path) -> Config:
    """Write out the workload's files, and configure a read-only agent there with the user's provider."""
    root = folder / "tour"
    root.mkdir()
    for name, text in workload.files().items():
        (root / name).write_bytes(text.encode())
    ours = {"mode": "readonly", "cache.ttl": "5m", "permissions.sandbox": False}
    # The workload's settings outrank the user's files, but not a variable or a flag.
    return isolated(root, folder / "home", ours, replace(config, files=(*config.files, workload.settings)))


def new_label() -> str:
    return f"[{os.urandom(4).hex()}]"


async def repeat(
    config: Config,
    workload: Workload,
    meter: MeasuringTransport,
    label: str,
    turns: int,
    pause: float,
) -> Repeat:
    """Sessions with different labels share no prefix, whether a provider renders the tools or the system text first."""
    read = Read()
    read.description = f"{label} {read.description}"
    agent = assemble(
        config, Options(max_steps=workload.steps, tools=(read,), static=f"{label} {STATIC}", transport=meter)
    )

    def listen(event: events.Event) -> None:
        if isinstance(event, events.Retrying | events.BreakDeclared):
            tell(event.message)

    agent.listen(listen)
    first = len(meter.requests)
    unanswered = 0
    try:
        for number, question in enumerate(tour.QUESTIONS[:turns], 1):
            if number > 1:
                await asyncio.sleep(pause)
            meter.question = number
            before = len(meter.requests)
            ended = await agent.turn(workload.wording.format(question=question.text, file=question.file))
            if ended.error and not (meter.answering and len(meter.requests) > before):
                raise KeepwarmError(ended.error)
            if ended.error:  # a limit on steps or output: the cache is measured all the same
                unanswered += 1
    finally:
        await agent.close()
    return Repeat(meter.requests[first:], unanswered)
