"""A scripted model that acts only on what its request shows."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from random import Random

from msgspec import Struct

from keepwarm.bench.script import Call, Exchange, Say
from keepwarm.bench.workloads import tour
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.admit import disarm

SUMMARY_WORDS = 450


class Actor:
    """A server's script. It plays one turn's part at a time, and writes a summary when it is asked for one."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.request: Exchange  # the one being answered
        self._steps: Iterator[Say] = iter(())

    def begin(self, part: Callable[["Actor"], Iterator[Say]]) -> None:
        self._steps = part(self)

    def __call__(self, exchange: Exchange) -> Say:
        if exchange.source != "turn":
            return Say(prose("summary", SUMMARY_WORDS))
        self.request = exchange
        return next(self._steps)

    def unseen(self, lines: Iterable[str]) -> int | None:
        """The index of the first of these lines that is nowhere in the request."""
        shown = self.request.text
        missing = (index for index, line in enumerate(lines) if line not in shown and disarm(line) not in shown)
        return next(missing, None)

    def lines(self, name: str) -> list[str]:
        return (self.root / name).read_text(encoding="utf-8").splitlines()

    def look(self, name: str, first: int, last: int, *, anyway: bool = False) -> Iterator[Say]:
        """Read a file if these lines of it are out of sight, or `anyway`. What a long file leaves out is asked for."""
        needed = self.lines(name)[first - 1 : last]
        if anyway or self.unseen(needed) is not None:
            yield step(name, 40, Call("read", {"path": name}))
        for _ in range(3):
            if (index := self.unseen(needed)) is None:
                return
            yield step(name, 20, Call("read", {"path": name, "start": first + index, "end": last}))
        raise KeepwarmError(f"the scripted model cannot get to see lines {first}-{last} of {name}")


class Turn(Struct, frozen=True):
    text: str
    part: Callable[[Actor], Iterator[Say]]
    pause: float = 0  # seconds before the user sends it


def step(seed: str, thinking: int, *calls: Call) -> Say:
    return Say(calls=calls, reasoning=prose(f"thinking {seed}", thinking))


def answer(seed: str, thinking: int, words: int) -> Say:
    return Say(prose(f"answer {seed}", words), reasoning=prose(f"thinking {seed}", thinking))


def prose(seed: str, words: int) -> str:
    """Filler that weighs what English does. The same seed gives the same words."""
    return " ".join(Random(seed).choices(vocabulary(), k=words)).capitalize() + "."


@cache
def vocabulary() -> list[str]:
    docstrings = re.findall(r'"""(.+?)"""', "\n".join(tour.sources().values()), re.DOTALL)
    return re.findall(r"\b[a-z]{2,}\b", " ".join(docstrings))


def touring(turns: int) -> list[Turn]:
    """The tour's first questions, with a model that reads the file that it is told to, thinks and answers."""

    def asked(question: tour.Question) -> Turn:
        def part(actor: Actor) -> Iterator[Say]:
            for name in question.files:
                yield from actor.look(name, 1, len(actor.lines(name)), anyway=True)
            yield answer(question.text, 300, 150)

        return Turn(question.text, part, pause=30)

    return [asked(question) for question in tour.QUESTIONS[:turns]]
