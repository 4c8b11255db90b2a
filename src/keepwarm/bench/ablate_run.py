"""Playing a workload under a variant. Nothing of the machine, the folder or the day reaches a request."""

import sys
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keepwarm.agent import system
from keepwarm.agent.options import Options
from keepwarm.assembly import assemble
from keepwarm.bench.caches import simulator
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import NOWHERE, Clock, Direct, simulator_for
from keepwarm.bench.script import Exchange as Asked
from keepwarm.bench.script import Say
from keepwarm.bench.server import Server
from keepwarm.bench.variants import DATE_LINE, VARIANTS
from keepwarm.bench.workloads import editing, tour
from keepwarm.bench.workloads.acting import Actor, touring
from keepwarm.config.settings import Context, Settings
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Json
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.prices import price_of
from keepwarm.store.records import Exchange
from keepwarm.workspace.repomap import repo_map

WORKLOADS = ("tour", "editing")
_STEP_SECONDS = 8  # that a reply takes
_MORNING = (2026, 1, 5, 8, 0, 0, 0, 0, -1)  # local time, so that no session crosses midnight in any zone


class Trial(Struct, frozen=True):
    """What all variants have in common."""

    provider: str = "deepseek"
    model: str = ""
    cache: str | None = None
    assumed: dict[str, str] = {}
    turns: int = tour.DEFAULT_TURNS
    changes: int = editing.DEFAULT_CHANGES
    seed: int = 0


async def ablation(
    trial: Trial, workloads: Sequence[str], variants: Sequence[str], progress: Callable[[str], None]
) -> Json:
    settings = Settings(trial.provider, trial.model, NOWHERE["api_key"], NOWHERE["base_url"])
    endpoint = resolve(settings, {})
    model, cache = endpoint.setup.model, trial.cache or simulator_for(endpoint)
    price = price_of(endpoint.profile, model)
    if price is None:
        raise ConfigError(
            f"No price is known for {model}, so costs cannot be compared. Name a hosted model; "
            "--cache still chooses any simulator."
        )
    rows = []
    for number, (workload, name) in enumerate(product(workloads, variants), 1):
        progress(f"[{number}/{len(workloads) * len(variants)}] {workload}: {name}")
        with TemporaryDirectory(prefix="keepwarm-") as folder:
            rows.append(_row(name, workload, await play(trial, cache, workload, name, Path(folder)), price))
    return {"label": "simulated", "provider": trial.provider, "model": model, "cache": cache, "variants": rows}


async def play(trial: Trial, cache: str, workload: str, name: str, folder: Path) -> list[Exchange]:
    root, clock = folder / "project", Clock(time.mktime(_MORNING))
    tour.lay_out(root)
    variant, actor = VARIANTS[name](root, clock), Actor(root)

    def script(asked: Asked) -> Say:
        clock.now += _STEP_SECONDS
        return actor(asked)

    server = Server(script, cache=simulator(cache, **trial.assumed), clock=clock)
    drawn = repo_map(root, folder / "map", Context().map_tokens, seconds=600)  # a busy machine must not cut it short
    options = Options(
        yes=True,
        tools=(editing.StagedShell(), *variant.tools()),
        static=system.STATIC.replace(sys.platform, "linux"),
        session_text=f"Project root: /project\n\n{DATE_LINE}\n\nMap of the project:\n{drawn}",
        transport=Direct(server, variant.rewrite),
        clock=clock,
    )
    chosen = NOWHERE | {"provider": trial.provider, "model": trial.model, "context.map_tokens": 0} | variant.settings
    turns = touring(trial.turns) if workload == "tour" else editing.session(trial.seed, trial.changes)
    agent = assemble(isolated(root, folder / "home", chosen), options)
    try:
        for done, turn in enumerate(turns):
            await variant.before_turn(agent, done)
            clock.now += turn.pause
            actor.begin(turn.part)
            if error := (await agent.turn(turn.text)).error:
                raise KeepwarmError(f"{name} could not finish turn {done + 1} of {workload}: {error}")
    finally:
        await agent.close()
    return list(agent.session.exchanges)


def _row(name: str, workload: str, exchanges: Sequence[Exchange], price: Price) -> Json:
    """Priced here, as the session's own bill would depend on the hour."""
    requests = [
        {
            "prompt": e.usage.prompt or 0,
            "read": e.usage.read or 0,
            "written": e.usage.written or 0,
            "output": e.usage.output or 0,
            "cost_usd": round(price.cost(e.usage, e.long) or 0, 9),
        }
        for e in exchanges
    ]
    prompt, read, cost = (sum(request[key] for request in requests) for key in ("prompt", "read", "cost_usd"))
    return {
        "name": name,
        "workload": workload,
        "prompt_tokens": prompt,
        "reusable_share": round(read / prompt, 6),
        "cost_usd": round(cost, 6),
        "breaks": [{"request": index, "cause": e.broke.cause} for index, e in enumerate(exchanges) if e.broke],
        "requests": requests,
    }
