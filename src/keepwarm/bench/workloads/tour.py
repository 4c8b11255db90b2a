"""A tour of a small code base: questions about generated files, every third about one that was read before."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from keepwarm.bench import data
from keepwarm.bench.workloads.filler import python_module

DEFAULT_TURNS = 12


class TourQuestion(Struct, frozen=True):
    text: str
    file: str  # what it takes to answer, relative to the root


def _questions() -> list[TourQuestion]:
    listed = tomllib.loads(data.FOLDER.joinpath("tour.toml").read_text("utf-8"))["questions"]
    questions: list[TourQuestion] = []
    for entry in listed:
        file = entry["file"]
        read_before = any(earlier.file == file for earlier in questions)
        order = f"Read {file} again." if read_before else f"Read {file}."
        questions.append(TourQuestion(f"{order} {entry['text']}", file))
    return questions


QUESTIONS = tuple(_questions())


@cache
def sources() -> Mapping[str, str]:
    """The text of each file, by name."""
    names = sorted({question.file for question in QUESTIONS})
    return {name: python_module(name) for name in names}


def lay_out(root: Path) -> None:
    """Write the files into a project folder."""
    root.mkdir(parents=True, exist_ok=True)
    for name, text in sources().items():
        (root / name).write_bytes(text.encode())
