"""`keepwarm bench replay`: its options, and what it prints."""

import argparse
import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.bill import Bill, count, dollars, percent
from keepwarm.bench.arguments import add_simulator_arguments, tell
from keepwarm.bench.replay.play import Scenario, calibration, own_requests, replay
from keepwarm.config.load import Config, load
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.prompt.usage import Usage
from keepwarm.providers.profile import profile
from keepwarm.store import catalogue
from keepwarm.store.records import Exchange
from keepwarm.store.session import StoredSession

_LIMITS = """A replay keeps the model's replies, the tools' results and your pauses as they were.
It cannot know what the model would have read again after a fold, how another
model would have worked or counted tokens, or what the provider would have evicted.
The log does not hold your settings, so today's stand in for them."""


class PricedRun(Struct, frozen=True):
    name: str
    label: str  # "recorded" or "simulated"
    requests: int
    breaks: int
    usage: Usage
    cost_usd: float | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("session", metavar="SESSION", help="an id from `keepwarm sessions`, or the path of a session's log")
    add("--policy", choices=["thrifty", "keep"], default="", help="fold when that pays, or only to fit the window")
    add("--ttl", choices=["auto", "5m", "1h"], default="", help="the short or the long lifetime, or by your pauses")
    add("--provider", default="", help="another provider, with its default model unless you name one")
    add("--model", default="", help="another model")
    add_simulator_arguments(parser)
    add("--json", action="store_true", help="print the rows as JSON")
    parser.epilog = "With no option it tries the other policy and each lifetime. It runs no tool and sends nothing."


def run(args: argparse.Namespace) -> int:
    config = load(Path.cwd(), os.environ)
    path = Path(args.session)
    session = StoredSession.read(path if path.is_file() else catalogue.named(config.folders.sessions, args.session))
    recorded = [exchange for exchange in own_requests(session) if not exchange.inherited]
    if not recorded:
        raise KeepwarmError(f"Session {session.id} has no answered request to price. Choose another.")
    if os.path.isdir(session.header.root):
        config = load(Path(session.header.root), os.environ)
    scale = calibration(session)
    rows = [_row("as recorded", "recorded", recorded)]
    for name, scenario in list(_scenarios(args, session, config)):
        tell(f"Replaying {len(recorded):,} requests: {name}")
        rows.append(_row(name, "simulated", asyncio.run(replay(session, config, scenario, scale))))
    left_out = sum(bool(exchange.agent) for exchange in session.exchanges)
    if args.json:
        result = {"session": session.id, "token_scale": scale, "subagent_requests": left_out, "rows": rows}
        print(msgspec.json.encode(result).decode())
    else:
        subagents = f"\nSubagents made {left_out:,} further requests, which no row includes." if left_out else ""
        print(safe(f"{_table(rows)}\n\n{_LIMITS}{subagents}"))
    return 0


def _scenarios(args: argparse.Namespace, session: StoredSession, config: Config) -> Iterator[tuple[str, Scenario]]:
    """First the session as it was, which shows how far the simulator can be trusted."""
    settings, setup = config.settings(), session.history.setup
    swapped = args.provider or args.model
    lifetimes = profile(args.provider or setup.provider, args.model if swapped else setup.model, settings.providers)
    if args.ttl == "1h" and not lifetimes.long_lifetime:
        raise ConfigError("This model's cache has only one lifetime. Leave --ttl out, or name another model.")
    asked = Scenario(args.policy, args.ttl, args.provider, args.model, args.cache, dict(args.assume))
    yield "replayed", Scenario()
    if asked != Scenario():
        yield _described(asked), asked
        return
    other = "keep" if settings.context.policy == "thrifty" else "thrifty"
    yield other, replace(asked, policy=other)
    if lifetimes.long_lifetime:
        for ttl in ("5m", "1h"):
            yield f"ttl {ttl}", replace(asked, ttl=ttl)


def _described(scenario: Scenario) -> str:
    ttl = f"ttl {scenario.ttl}" if scenario.ttl else ""
    assumed = [f"{key}={value}" for key, value in scenario.assumed.items()]
    words = [scenario.provider, scenario.model, scenario.policy, ttl, scenario.cache, *assumed]
    return " ".join(word for word in words if word)


def _row(name: str, label: str, exchanges: Sequence[Exchange]) -> PricedRun:
    bill = Bill.of(exchanges)
    breaks = [exchange for exchange in exchanges if exchange.broke and not exchange.side]
    return PricedRun(name, label, bill.requests, len(breaks), bill.usage, bill.cost)


def _table(rows: Sequence[PricedRun]) -> str:
    width = max(len(row.name) for row in rows)
    base = rows[1].cost_usd  # of the replay with nothing changed
    columns = f"{{:<{width}}} {{:<9}} {{:>8}} {{:>6}} {{:>11}} {{:>10}} {{:>8}} {{:>6}}"
    lines = [columns.format("", "", "requests", "breaks", "prompt", "hit rate", "cost", "change")]
    for index, row in enumerate(rows):
        change = f"{row.cost_usd / base - 1:+.0%}" if index > 1 and base and row.cost_usd is not None else ""
        figures = count(row.usage.prompt), percent(row.usage.hit_rate), dollars(row.cost_usd), change
        lines.append(columns.format(row.name, row.label, row.requests, row.breaks, *figures).rstrip())
    return "\n".join(lines)
