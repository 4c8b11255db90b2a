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
from keepwarm.bench.offline import Target
from keepwarm.bench.server import Call, Say, Server
from keepwarm.bench.workloads import tour
from keepwarm.display import safe
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage
from keepwarm.wire.tokens import estimate
from keepwarm.workspace import text
from keepwarm.workspace.secrets import is_secret
from keepwarm.workspace.tree import walk

_PROVIDER = "deepseek"
_MODEL = "deepseek-v4-pro"
_SURVEYED = 2_000  # files; a larger folder is not listed
_SIZES = range(600, 16_000)  # bytes in a file that is worth a pointer and fits one result
_GENERATED = (".lock", ".json", ".svg")  # read only if there is nothing else
_BAR = 20


class _Step(Struct, frozen=True):
    say: Say
    does: str
    question: str = ""  # the user's, if this step opens a turn


class _Ink(Struct, frozen=True):
    cached: str
    new: str


class _Survey(Struct, frozen=True):
    names: list[str]  # of up to four files to read
    listable: bool  # the folder is small enough to list


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It only reads, sends nothing off this machine and leaves no file behind."


def run(args: argparse.Namespace) -> int:
    # This process talks to its own loopback server alone, in plain HTTP.
    os.environ["no_proxy"] = "*"
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        os.environ.pop(name, None)
    root = Path.cwd()
    where = "in this folder"
    survey = _survey(root)
    with TemporaryDirectory(prefix="keepwarm-") as folder:
        if not survey.names:
            print("No text file of a suitable size is here, so the demo brings its own.")
            root = Path(folder, "sample")
            where = "on sample files"
            tour.lay_out(root)
            survey = _survey(root)
        steps = _script(survey.names, survey.listable)
        events = asyncio.run(_play(root, Path(folder, "home"), steps))
        read_twice = survey.names[0]
        spared = estimate(text.load(root / read_twice, read_twice).text)
    console = Console(highlight=False)
    price = Target.of(_PROVIDER, _MODEL).price
    ink = _Ink("#", ".") if console.options.ascii_only else _Ink("█", "░")
    for line in _page(where, steps, events, price, spared, ink):
        line.plain = line.plain.encode(console.encoding, "replace").decode(console.encoding)
        console.print(line, no_wrap=True, overflow="crop")
    return 0


def _survey(root: Path) -> _Survey:
    found = [Path(path).relative_to(root) for path in islice(walk(root, root), _SURVEYED)]
    sizes = {path: _size(root / path) for path in found if _plainly_named(path)}
    suitable = [path for path, size in sizes.items() if size in _SIZES]
    suitable.sort(key=lambda path: (path.suffix in _GENERATED, -sizes[path]))
    readable = (str(path) for path in suitable if _readable(root / path))
    return _Survey(list(islice(readable, 4)), listable=len(found) < _SURVEYED)


def _plainly_named(path: Path) -> bool:
    return str(path).isprintable() and not any(part[0] in ".~" for part in path.parts)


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


async def _play(root: Path, home: Path, steps: Sequence[_Step]) -> list[Event]:
    events: list[Event] = []
    with Server(cache=simulator(_PROVIDER)) as server:
        server.will(*(step.say for step in steps))
        settings = {"provider": _PROVIDER, "model": _MODEL, "mode": "readonly"}
        settings |= {"base_url": f"{server.url}/v1", "api_key": "simulated"}
        agent = assemble(isolated(root, home, settings), Options())
        agent.listen(events.append)
        try:
            for step in steps:
                if not step.question:
                    continue
                ended = await agent.turn(step.question)
                if ended.error:
                    raise KeepwarmError(f"The demo failed: {ended.error}")
        finally:
            await agent.close()
    return events


def _page(
    where: str, steps: Sequence[_Step], events: Sequence[Event], price: Price, spared: int, ink: _Ink
) -> Iterator[Text]:
    usages = [event.usage for event in events if isinstance(event, Requested)]
    again = [event for event in events if isinstance(event, ToolEnded)][-1]
    yield Text.assemble(("Keepwarm demo", "bold"), f": the real loop and tools, read-only, {where}.")
    yield Text(f"The model is scripted and the cache is simulated, at {_MODEL} prices.", "dim")
    yield Text()
    legend = (f"{ink.cached} cached", "green"), "  ", (f"{ink.new} new", "yellow")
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
    paid = price.cost(total)
    uncached = price.cost(Usage(total.prompt, 0, 0, total.output))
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
    yield Text.assemble(
        "  ", ("keepwarm.bench.ablate.command", "bold"), "  see what each design decision saves, offline"
    )


def _line(usage: Usage, largest: int, price: Price, does: str, ink: _Ink) -> Text:
    prompt, read = usage.prompt or 0, usage.read or 0
    whole = max(round(_BAR * prompt / largest), 1)
    cached = round(whole * read / prompt)
    bar = (ink.cached * cached, "green"), (ink.new * (whole - cached), "yellow"), " " * (_BAR - whole)
    return Text.assemble("  ", *bar, f"{read:>9,}{prompt - read:>8,}{dollars(price.cost(usage)):>10}  {does}")
