"""Playing one recorded session with one agent, and billing it as a provider would."""

import os
import random
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.assembly import assemble
from keepwarm.bench.caches import simulator
from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.endpoint import LongRunningServer
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import Clock, Direct, Target, reproducible
from keepwarm.bench.script import Exchange, Say
from keepwarm.bench.sessions.model import RecordedModel
from keepwarm.bench.sessions.peers import Peer
from keepwarm.bench.sessions.shape import Shape
from keepwarm.bench.sessions.spelling import CallSpelling
from keepwarm.bench.workloads.acting import Actor
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import cost
from keepwarm.prompt.usage import Usage


class SessionBill(Struct, frozen=True):
    cost_usd: float  # of every request, output included
    requests: int
    extra_requests: int  # beyond those of the recording
    first_request: int  # its tokens
    declared_breaks: int
    output_lines: int  # that commands printed
    output_lines_shown: int  # to the model


class BillingServer(LongRunningServer):
    """The server of `bench serve`, with the scripted model, a clock that only pauses move, and a bill."""

    def __init__(self, actor: Actor, target: Target, assumed: Mapping[str, str]) -> None:
        self.time = Clock.fixed_morning()
        super().__init__(self._reply, cache=simulator(target.cache, **assumed), window=target.window, clock=self.time)
        self._actor = actor
        self._price = target.price
        self._billed: list[TokenCounts] = []
        self._breaks = 0
        self._refusal = ""

    def _reply(self, exchange: Exchange) -> Say:
        if not any(block.kind == "tool" for block in exchange.blocks):
            return Say("A title")  # a peer's side request, which is no step of the session
        return self._actor(exchange)

    def report(self, exchange: Exchange) -> None:
        self._billed.append(exchange.usage)
        if "x-cache-break" in exchange.headers:
            self._breaks += 1
        if exchange.objection:
            self._refusal = exchange.objection

    def bill(self, shape: Shape, model: RecordedModel) -> SessionBill:
        if self._refusal:
            raise KeepwarmError(f"a request was refused: {self._refusal}")
        return SessionBill(
            cost_usd=round(sum(dollars(self._price, counts) for counts in self._billed), 6),
            requests=len(self._billed),
            extra_requests=len(self._billed) - shape.requests,
            first_request=self._billed[0].prompt,
            declared_breaks=self._breaks,
            output_lines=model.output_lines,
            output_lines_shown=model.output_lines_shown,
        )


def dollars(price: cost.Price, counts: TokenCounts) -> float:
    """At list prices, with no off-peak discount. One request may write for both lifetimes."""
    short = price.cost(Usage(counts.prompt, counts.read, counts.written, counts.output)) or 0
    rates = price.at(counts.prompt)
    surcharge = cost.cold_start(rates, counts.written_long, long=True) - cost.cold_start(rates, counts.written_long)
    return short + surcharge


async def with_keepwarm(shape: Shape, target: Target, assumed: Mapping[str, str], policy: str) -> SessionBill:
    """The real loop and tools, in this process."""
    with _scratch() as folder:
        root = folder / "project"
        actor = Actor(root)
        model = RecordedModel(shape, root, CallSpelling(root))
        model.lay_out()
        server = BillingServer(actor, target, assumed)
        config = isolated(root, folder / "home", target.settings | {"context.policy": policy})
        options = reproducible(root, folder, Direct(server), server.time)
        agent = assemble(replace(config, env={"PATH": os.environ.get("PATH") or os.defpath}), options)
        try:
            for turn in model.turns():
                server.time.now += turn.pause
                actor.begin(turn.part)
                ended = await agent.turn(turn.text)
                if ended.error:
                    raise KeepwarmError(ended.error)
        finally:
            await agent.close()
            server.close()  # which raises what the scripted model raised
        return server.bill(shape, model)


def with_peer(shape: Shape, target: Target, assumed: Mapping[str, str], peer: Peer) -> SessionBill:
    with _scratch() as folder:
        root, home = folder / "project", folder / "home"
        home.mkdir()
        actor = Actor(root)
        model = RecordedModel(shape, root, peer.spelling(root))
        model.lay_out()
        with BillingServer(actor, target, assumed) as server:
            for number, turn in enumerate(model.turns()):
                server.time.now += turn.pause
                actor.begin(turn.part)
                peer.turn(turn.text, target, server.url, root, home, first=number == 0)
                if model.turns_answered == number:
                    raise KeepwarmError(f"it stopped in the middle of turn {number + 1}")
        return server.bill(shape, model)


@contextmanager
def _scratch() -> Iterator[Path]:
    """A temporary folder. Peers put its name in their prompts, and twelve digits are always four tokens."""
    digits = random.SystemRandom().randrange(10**11, 10**12)
    folder = Path(tempfile.gettempdir(), f"keepwarm-{digits}").resolve()
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
