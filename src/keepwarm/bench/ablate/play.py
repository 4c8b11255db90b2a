"""Playing a workload under a variant. Nothing of the machine, the folder or the day reaches a request."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.assembly import assemble
from keepwarm.bench.ablate.variants import VARIANTS
from keepwarm.bench.caches import simulator
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import Clock, Direct, Target, reproducible
from keepwarm.bench.script import Exchange as Asked
from keepwarm.bench.script import Say
from keepwarm.bench.server import Server
from keepwarm.bench.workloads import editing, tour
from keepwarm.bench.workloads.acting import Actor, ScriptedTurn, touring
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Json
from keepwarm.store.records import Exchange

WORKLOADS = ("tour", "editing")
_STEP_SECONDS = 8  # that a reply takes


class Trial(Struct, frozen=True):
    """What all variants have in common."""

    provider: str = "deepseek"
    model: str = ""
    cache: str | None = None
    assumed: dict[str, str] = {}
    turns: int = tour.DEFAULT_TURNS
    changes: int = editing.DEFAULT_CHANGES
    seed: int = 0

    @property
    def target(self) -> Target:
        return Target.of(self.provider, self.model, self.cache)

    def script(self, workload: str) -> list[ScriptedTurn]:
        return touring(self.turns) if workload == "tour" else editing.session(self.seed, self.changes)


async def ablation(
    trial: Trial, workloads: Sequence[str], variants: Sequence[str], progress: Callable[[str], None]
) -> Json:
    target = trial.target
    pairs = list(product(workloads, variants))
    rows = []
    for number, (workload, name) in enumerate(pairs, 1):
        progress(f"[{number}/{len(pairs)}] {workload}: {name}")
        with TemporaryDirectory(prefix="keepwarm-") as folder:
            exchanges = await _play(trial, workload, name, Path(folder))
        rows.append(_row(name, workload, exchanges, target.price))
    played = {"provider": target.provider, "model": target.model, "cache": target.cache}
    return {"label": "simulated", **played, "variants": rows}


async def _play(trial: Trial, workload: str, name: str, folder: Path) -> Sequence[Exchange]:
    root = folder / "project"
    tour.lay_out(root)
    clock = Clock.fixed_morning()
    variant = VARIANTS[name](root, clock)
    actor = Actor(root)

    def script(asked: Asked) -> Say:
        clock.now += _STEP_SECONDS
        return actor(asked)

    target = trial.target
    server = Server(script, cache=simulator(target.cache, **trial.assumed), clock=clock)
    options = reproducible(root, folder, Direct(server, variant.rewrite), clock)
    options = replace(options, tools=(editing.StagedShell(), *variant.tools()))
    agent = assemble(isolated(root, folder / "home", target.settings | variant.settings), options)
    try:
        for done, turn in enumerate(trial.script(workload)):
            await variant.before_turn(agent, done)
            clock.now += turn.pause
            actor.begin(turn.part)
            ended = await agent.turn(turn.text)
            if ended.error:
                raise KeepwarmError(f"{name} could not finish turn {done + 1} of {workload}: {ended.error}")
    finally:
        await agent.close()
    return agent.session.exchanges


def _row(name: str, workload: str, exchanges: Sequence[Exchange], price: Price) -> Json:
    requests = [_request(exchange, price) for exchange in exchanges]
    prompt = sum(request["prompt"] for request in requests)
    read = sum(request["read"] for request in requests)
    breaks = [{"request": index, "cause": one.broke.cause} for index, one in enumerate(exchanges) if one.broke]
    return {
        "name": name,
        "workload": workload,
        "prompt_tokens": prompt,
        "reusable_share": round(read / prompt, 6),
        "cost_usd": round(sum(request["cost_usd"] for request in requests), 6),
        "breaks": breaks,
        "requests": requests,
    }


def _request(exchange: Exchange, price: Price) -> Json:
    """Priced here, as the session's own bill would depend on the hour."""
    usage = exchange.usage
    return {
        "prompt": usage.prompt or 0,
        "read": usage.read or 0,
        "written": usage.written or 0,
        "output": usage.output or 0,
        "cost_usd": round(price.cost(usage, exchange.long) or 0, 9),
    }
