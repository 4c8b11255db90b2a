"""`keepwarm demo`: the real loop and tools explore this folder, with a scripted model and a simulated cache."""

import argparse
import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from keepwarm.agent.bill import dollars
from keepwarm.agent.events import Event, Requested, ToolEnded
from keepwarm.agent.options import Options
from keepwarm.assembly import assemble
from keepwarm.bench.caches import simulator
from keepwarm.bench.isolation import isolated
from keepwarm.bench.server import Call, Say, Server
from keepwarm.bench.workloads import tour
from keepwarm.display import safe
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.prompt.cost import DEFAULT_RATIOS, Price
from keepwarm.prompt.usage import Usage
from keepwarm.providers.prices import price_of
from keepwarm.wire.tokens import estimate
from keepwarm.workspace import text
from keepwarm.workspace.secrets import is_secret
from keepwarm.workspace.tree import walk

_PROVIDER, _MODEL = "deepseek", "deepseek-v4-pro"
_SURVEYED = 2_000  # files; a larger folder is not listed
_SIZES = range(600, 16_000)  # bytes in a file that is worth a pointer and fits one result
_BAR = 20


class _Step(Struct, frozen=True):
    say: Say
    does: str
    question: str = ""  # the user's, if this step opens a turn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It only reads, sends nothing off this machine and leaves no file behind."


def run(args: argparse.Namespace) -> int:
    # This process talks to its own loopback server alone, in plain HTTP.
    os.environ["no_proxy"] = "*"
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        os.environ.pop(name, None)
    root, where = Path.cwd(), "in this folder"
    names, listable = _survey(root)
    with TemporaryDirectory(prefix="keepwarm-") as folder:
        if not names:
            print("No text file of a suitable size is here, so the demo brings its own.")
            root, where = Path(folder, "sample"), "on sample files"
            tour.lay_out(root)
            names, listable = _survey(root)
        steps = _script(names, listable)
        events, price = asyncio.run(_play(root, Path(folder, "home"), steps))
        spared = estimate(text.load(root / names[0], names[0]).text)
    console = Console(highlight=False)
    for line in _page(where, steps, events, price, spared, "#." if console.options.ascii_only else "█░"):
        line.plain = line.plain.encode(console.encoding, "replace").decode(console.encoding)
        console.print(line, no_wrap=True, overflow="crop")
    return 0


def _survey(root: Path) -> tuple[list[str], bool]:
    """Up to four files to read, and whether the folder is small enough to list."""
    found = [Path(path).relative_to(root) for path in islice(walk(root, root), _SURVEYED)]
    plain = (path for path in found if str(path).isprintable() and not any(part[0] in ".~" for part in path.parts))
    sized = {path: size for path in plain if (size := _size(root / path)) in _SIZES}
    ranked = sorted(sized, key=lambda path: (path.name.endswith((".lock", ".json", ".svg")), -sized[path]))
    return list(islice((str(path) for path in ranked if _readable(root / path)), 4)), len(found) < _SURVEYED


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _readable(path: Path) -> bool:
    try:
        return not is_secret(str(path)) and max(map(len, text.load(path, path.name).lines)) < 1_000
    except (ToolError, OSError):
        return False


def _script(names: Sequence[str], listable: bool) -> list[_Step]:
    def read(name: str, question: str = "") -> _Step:
        return _Step(Say(calls=[Call("read", {"path": name})]), f"reads {_short(name)}", question)

    first, opening = names[0], "What is in this project?"
    answer = _Step(Say("A real model would answer here."), "answers")
    listing = [_Step(Say(calls=[Call("search", {})]), "lists the files", opening)] if listable else []
    return [
        *listing,
        read(first, "" if listing else opening),
        *map(read, names[1:]),
        answer,
        read(first, f"Look at {_short(first)} again."),
        answer,
    ]


def _short(name: str) -> str:
    base = safe(Path(name).name)
    return base if len(base) <= 20 else f"{base[:10]}...{base[-7:]}"


async def _play(root: Path, home: Path, steps: Sequence[_Step]) -> tuple[list[Event], Price]:
    events: list[Event] = []
    with Server(cache=simulator(_PROVIDER)) as server:
        server.will(*(step.say for step in steps))
        settings = {"provider": _PROVIDER, "model": _MODEL, "mode": "readonly"}
        settings |= {"base_url": f"{server.url}/v1", "api_key": "simulated"}
        agent = assemble(isolated(root, home, settings), Options())
        agent.listen(events.append)
        try:
            for step in steps:
                if step.question and (error := (await agent.turn(step.question)).error):
                    raise KeepwarmError(f"The demo failed: {error}")
        finally:
            await agent.close()
    return events, price_of(agent.profile, agent.setup.model) or DEFAULT_RATIOS


def _page(
    where: str, steps: Sequence[_Step], events: Sequence[Event], price: Price, spared: int, ink: str
) -> Iterator[Text]:
    usages = [event.usage for event in events if isinstance(event, Requested)]
    again = [event for event in events if isinstance(event, ToolEnded)][-1]
    yield Text.assemble(("Keepwarm demo", "bold"), f": the real loop and tools, read-only, {where}.")
    yield Text(f"The model is scripted and the cache is simulated, at {_MODEL} prices.", "dim")
    yield Text()
    legend = (f"{ink[0]} cached", "green"), "  ", (f"{ink[1]} new", "yellow")
    yield Text.assemble("  ", *legend, (f"{'cached':>14}{'new':>8}{'cost':>10}  the model then", "dim"))
    for step, usage in zip(steps, usages, strict=True):
        if step.question:
            yield Text(f"> {step.question}", "bold")
        yield _line(usage, usages[-1].prompt or 1, price, step.does, ink)
    if pointers := re.findall(r"^\[lines \d+-\d+ unchanged: [a-z ]+\]$", again.text, re.MULTILINE):
        yield Text()
        yield Text(f"The second read took {estimate(again.text):,} tokens, not {spared:,}. The model was told:")
        yield from (Text(f"  {pointer}", "cyan") for pointer in pointers[:3])
    total = Usage.total(usages)
    paid, uncached = price.cost(total), price.cost(Usage(total.prompt, 0, 0, total.output))
    yield Text()
    yield Text.assemble(
        "Simulated total: ",
        (dollars(paid), "bold"),
        f", against {dollars(uncached)} with no cache ({total.hit_rate:.0%} cached).",
    )
    if not any(event.broke for event in events if isinstance(event, Requested)):
        yield Text("Each request only added to the one before, so the cache never broke.")
    yield Text()
    yield Text.assemble("  ", ("keepwarm", "bold"), "               work with a real model; needs a provider's key")
    yield Text.assemble("  ", ("keepwarm bench ablate", "bold"), "  see what each design decision saves, offline")


def _line(usage: Usage, largest: int, price: Price, does: str, ink: str) -> Text:
    prompt, read = usage.prompt or 0, usage.read or 0
    whole = max(round(_BAR * prompt / largest), 1)
    cached = round(whole * read / prompt)
    bar = (ink[0] * cached, "green"), (ink[1] * (whole - cached), "yellow"), " " * (_BAR - whole)
    return Text.assemble("  ", *bar, f"{read:>9,}{prompt - read:>8,}{dollars(price.cost(usage)):>10}  {does}")
