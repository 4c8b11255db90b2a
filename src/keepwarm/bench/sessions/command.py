"""`keepwarm bench sessions`: its options, and what it prints."""

import argparse
import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from keepwarm.bench.arguments import add_simulator_arguments, tell
from keepwarm.bench.caches import simulator
from keepwarm.bench.offline import Target
from keepwarm.bench.sessions import figures, play, shape
from keepwarm.bench.sessions.figures import Comparison, SessionRow
from keepwarm.bench.sessions.peers import PEERS, Peer
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError

_PROVIDERS = ("anthropic", "deepseek")
_POLICIES = (figures.OURS, "keep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--against", choices=PEERS, help="also play this agent, which must be on PATH")
    names = shape.credits()
    add("--session", action="append", choices=names, metavar="NAME", help="only this one; repeatable: %(choices)s")
    add("--provider", help=f"whose dialect, cache and prices to use (default: {' and '.join(_PROVIDERS)})")
    add("--model", default="", help="with --provider (default: that provider's)")
    add_simulator_arguments(parser)
    add("--json", action="store_true", help="print the results as JSON")
    parser.epilog = "It needs no key, sends nothing off this machine, reads none of your settings and takes minutes."


def run(args: argparse.Namespace) -> int:
    peer = PEERS[args.against]() if args.against else None
    targets = _targets(args, peer)
    assumed = dict(args.assume)
    for target in targets:
        simulator(target.cache, **assumed)  # a wrong name should not wait for its turn
    against = _version(peer) if peer else None
    names = [name for name in shape.credits() if not args.session or name in args.session]
    comparisons = [_compare(target, assumed, names, peer) for target in targets]

    if args.json:
        sources = {name: shape.credits()[name] for name in names}
        result = {"label": "simulated", "against": against, "models": comparisons, "credits": sources}
        print(msgspec.json.encode(result).decode())
        return 0
    print("Simulated: the whole bill at list prices, with a scripted model, output and pauses.")
    if against:
        print(safe(f"Against {args.against}, version {against}."))
    for comparison in comparisons:
        print(safe(f"\n{figures.table(comparison)}"))
    return 0


def _targets(args: argparse.Namespace, peer: Peer | None) -> list[Target]:
    if args.model and not args.provider:
        raise ConfigError("--model needs --provider, to say whose dialect and cache the model has.")
    providers = [args.provider] if args.provider else _PROVIDERS
    targets = [Target.of(provider, args.model, args.cache) for provider in providers]
    if peer is None:
        return targets
    spoken = [target for target in targets if target.dialect in peer.dialects]
    if not spoken:
        raise ConfigError(f"{peer.name} cannot be played in the {targets[0].dialect} dialect. Leave --provider out.")
    return spoken


def _version(peer: Peer) -> str:
    with TemporaryDirectory(prefix="keepwarm-") as home:
        return peer.version(Path(home))


def _compare(target: Target, assumed: Mapping[str, str], names: Sequence[str], peer: Peer | None) -> Comparison:
    arms = [*_POLICIES, peer.name] if peer else list(_POLICIES)
    rows = []
    for name in names:
        recorded = shape.load(name)
        bills = {}
        for arm in arms:
            tell(f"{target.model}, {name}: {arm}")
            try:
                if peer and arm == peer.name:
                    bills[arm] = play.with_peer(recorded, target, assumed, peer)
                else:
                    bills[arm] = asyncio.run(play.with_keepwarm(recorded, target, assumed, arm))
            except KeepwarmError as error:
                raise KeepwarmError(f"{name} could not be played with {arm}: {error}") from None
        rows.append(SessionRow(name, len(recorded.turns), recorded.requests, bills))
    over = {arm: figures.ratios(rows, arm) for arm in arms if arm != figures.OURS}
    return Comparison(target.provider, target.model, target.cache, rows, over)
