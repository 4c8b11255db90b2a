"""A scripted model that acts only on what its request shows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from keepwarm.bench.script import Call, Exchange, Say
from keepwarm.bench.workloads import tour
from keepwarm.bench.workloads.filler import prose
from keepwarm.errors import KeepwarmError

SUMMARY_WORDS = 450
MOST_READS = 6  # to get to see one range of a file
_RECOGNISED = 200  # characters of a line that must be in sight; agents clip very long lines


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
        return next(self._steps, Say("Done."))

    def unseen(self, lines: Iterable[str]) -> int | None:
        """The index of the first of these lines that is nowhere in the request."""
        shown = self.request.text
        for index, line in enumerate(lines):
            if not in_sight(line, shown):
                return index
        return None

    def lines(self, name: str) -> list[str]:
        return (self.root / name).read_text(encoding="utf-8").splitlines()

    def look(self, name: str, first: int, last: int, *, anyway: bool = False) -> Iterator[Say]:
        """Read a file if these lines of it are out of sight, or `anyway`. What a long file leaves out is asked for."""
        needed = self.lines(name)[first - 1 : last]
        if anyway or self.unseen(needed) is not None:
            yield step(name, Call("read", {"path": name}), thinking=40)
        for _ in range(MOST_READS):
            index = self.unseen(needed)
            if index is None:
                return
            yield step(name, Call("read", {"path": name, "start": first + index, "end": last}), thinking=20)
        raise KeepwarmError(f"the scripted model cannot get to see lines {first}-{last} of {name}")


class ScriptedTurn(Struct, frozen=True):
    text: str  # the user's
    part: Callable[[Actor], Iterator[Say]]  # the model's
    pause: float = 0  # seconds before the user sends it


def in_sight(line: str, shown: str) -> bool:
    return line.strip()[:_RECOGNISED] in shown


def step(seed: str, call: Call, *, thinking: int) -> Say:
    """A call, after so many words of reasoning."""
    return Say(calls=[call], reasoning=prose(f"thinking {seed}", thinking))


def answer(seed: str, *, thinking: int, words: int) -> Say:
    return Say(prose(f"answer {seed}", words), reasoning=prose(f"thinking {seed}", thinking))


def touring(turns: int) -> list[ScriptedTurn]:
    """The tour's first questions, with a model that reads the file that it is told to, thinks and answers."""
    return [ScriptedTurn(question.text, partial(_explain, question), pause=30) for question in tour.QUESTIONS[:turns]]


def _explain(question: tour.TourQuestion, actor: Actor) -> Iterator[Say]:
    yield from actor.look(question.file, 1, len(actor.lines(question.file)), anyway=True)
    yield answer(question.text, thinking=300, words=150)
