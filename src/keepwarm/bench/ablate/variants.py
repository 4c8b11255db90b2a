"""Designs that Keepwarm could have had. Each differs from the one that it has in one thing."""

import os
import time
from pathlib import Path
from typing import Any, ClassVar

from keepwarm.agent.agent import Agent
from keepwarm.bench.offline import DATE_LINE, Clock
from keepwarm.config.load import Layer
from keepwarm.prompt.excerpt import FileNow, Wanted, excerpt
from keepwarm.prompt.ledger import View
from keepwarm.tools.base import BaseTool, Context, Output
from keepwarm.tools.read import Read
from keepwarm.wire.blocks import compact
from keepwarm.workspace import text

SMALL_WINDOW = 28_000
SUMMARY_EVERY = 4  # turns


class Variant:
    """Keepwarm as it is."""

    name = "as-built"
    settings: ClassVar[Layer] = {}

    def __init__(self, root: Path, clock: Clock) -> None:
        self.root = root
        self.clock = clock

    def tools(self) -> tuple[BaseTool[Any], ...]:
        return ()

    def rewrite(self, body: bytes) -> bytes:
        """Change a request after it has passed the gate."""
        return body

    async def before_turn(self, agent: Agent, done: int) -> None:
        pass


class _ForgetfulRead(Read):
    async def run(self, args: Any, context: Context) -> Output:
        path = context.workspace.path(args.path)
        file = text.load(path, args.path)
        end = min(args.end or len(file.lines), len(file.lines))
        now = FileNow(os.path.realpath(path), file.digest, file.lines)
        told = excerpt(View(), now, Wanted(range(args.start, end + 1), context.workspace.limit))
        return Output(told.text, seen=told.seen)


class NoLedger(Variant):
    """A read always returns the whole text."""

    name = "no-ledger"

    def tools(self) -> tuple[BaseTool[Any], ...]:
        return (_ForgetfulRead(),)


class RollingSummary(Variant):
    """Every fourth turn, the older part gives way to a summary."""

    name = "rolling-summary"

    async def before_turn(self, agent: Agent, done: int) -> None:
        if done and done % SUMMARY_EVERY == 0:
            await agent.compact()


class _OpeningRead(Read):
    def __init__(self) -> None:
        self.opened: dict[str, None] = {}

    async def run(self, args: Any, context: Context) -> str:
        self.opened[args.path] = None
        return f"[{args.path} is among the current files, below]"


class ThreeZone(Variant):
    """Files stay out of the history; their current text follows it."""

    name = "three-zone"

    def __init__(self, root: Path, clock: Clock) -> None:
        super().__init__(root, clock)
        self._read = _OpeningRead()

    def tools(self) -> tuple[BaseTool[Any], ...]:
        return (self._read,)

    def rewrite(self, body: bytes) -> bytes:
        # After the last marker, so that the files are never charged as a cache write.
        files = (f"[{name}]\n{(self.root / name).read_text(encoding='utf-8')}" for name in self._read.opened)
        zone = "".join("," + compact({"role": "user", "content": file}) for file in files)
        return body.removesuffix(b"]}") + zone.encode() + b"]}"


class NoFold(Variant):
    """Old output stays until the window is full."""

    name = "no-fold"
    settings: ClassVar[Layer] = {"context.policy": "keep"}


class VolatileSystem(Variant):
    """The system prompt tells the time."""

    name = "volatile-system"

    def rewrite(self, body: bytes) -> bytes:
        now = time.strftime(" %H:%M:%S", time.localtime(self.clock()))
        return body.replace(DATE_LINE.encode(), (DATE_LINE + now).encode(), 1)


class SmallWindow(Variant):
    """The window holds 28,000 tokens."""

    name = "small-window"
    settings: ClassVar[Layer] = {"context.window": SMALL_WINDOW}


class ReplayNever(Variant):
    """Reasoning is never sent back."""

    name = "replay-never"
    settings: ClassVar[Layer] = {"reasoning.replay": "never"}


class ReplayTool(Variant):
    """Only reasoning that led to a call is sent back."""

    name = "replay-tool"
    settings: ClassVar[Layer] = {"reasoning.replay": "tool"}


class ReplayAlways(Variant):
    """All reasoning is sent back."""

    name = "replay-always"
    settings: ClassVar[Layer] = {"reasoning.replay": "always"}


VARIANTS = {Variant.name: Variant} | {kind.name: kind for kind in Variant.__subclasses__()}
