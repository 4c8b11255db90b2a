"""A recorded session reduced to its shape: what was done to which lines, and how long everything was.

No text is kept. Each distinct line of a session has a number, an indent and a length, and is refilled with generated
text, so lines that were the same are the same again. The sizes of prose and commands are in characters.
"""

import gzip
import tomllib
from functools import cache

import msgspec
from msgspec import Struct

from keepwarm.bench import data
from keepwarm.bench.workloads.filler import code_line


class RecordedRead(Struct, frozen=True, tag="read"):
    file: int
    start: int | None = None  # with `end`; neither for the whole file
    end: int | None = None


class RecordedEdit(Struct, frozen=True, tag="edit"):
    """`removed` lines from line `start` became `lines`."""

    file: int
    start: int
    removed: int
    lines: list[int]


class RecordedWrite(Struct, frozen=True, tag="write"):
    file: int
    lines: list[int]


class RecordedCommand(Struct, frozen=True, tag="shell"):
    command: int
    output: list[int]


class RecordedStep(Struct, frozen=True):
    text: int
    reasoning: int
    calls: list[RecordedRead | RecordedEdit | RecordedWrite | RecordedCommand]
    outside: list[RecordedWrite] = []  # what the user or a command had changed before it


class RecordedTurn(Struct, frozen=True):
    pause: float  # seconds before the prompt
    prompt: int
    steps: list[RecordedStep]
    answer: int
    reasoning: int  # before the answer


class Shape(Struct, frozen=True):
    indents: list[int]  # of each numbered line
    lengths: list[int]
    files: dict[int, list[int]]  # as the session found them
    turns: list[RecordedTurn]

    @property
    def requests(self) -> int:
        """How many the recorded model needed."""
        return sum(len(turn.steps) + 1 for turn in self.turns)

    def text(self, numbers: list[int]) -> list[str]:
        return [" " * self.indents[number] + _filled(number, self.lengths[number]) for number in numbers]


class Credit(Struct, frozen=True):
    """Where a session was published."""

    repository: str
    ref: str
    path: str
    licence: str
    agent: str  # that it was recorded with


@cache
def credits() -> dict[str, Credit]:
    """The sessions, by name."""
    tables = tomllib.loads(data.FOLDER.joinpath("sessions", "credits.toml").read_text("utf-8"))
    return msgspec.convert(tables, dict[str, Credit])


def load(name: str) -> Shape:
    packed = data.FOLDER.joinpath("sessions", f"{name}.json.gz").read_bytes()
    return msgspec.json.decode(gzip.decompress(packed), type=Shape)


def file_name(number: int) -> str:
    return f"lib/part{number}.txt"


@cache
def _filled(number: int, length: int) -> str:
    return code_line(f"line {number}", length)
