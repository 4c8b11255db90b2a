"""A tour of a small code base: questions about frozen source files, every third about one that was read before."""

from importlib.resources import files
from pathlib import Path

from msgspec import Struct

DEFAULT_TURNS = 12


class Question(Struct, frozen=True):
    text: str
    files: tuple[str, ...]  # what it takes to answer, relative to the root


def _about(name: str, question: str, again: bool = False) -> Question:
    return Question(f"Read {name}{' again' if again else ''}. {question}", (name,))


QUESTIONS: tuple[Question, ...] = (
    _about("history.py", "In which ways can a history change other than by appending, and what does each declare?"),
    _about("gate.py", "What happens to a request that differs from its parent when no break is declared?"),
    _about("history.py", "Which rewrites does _check_whole refuse, and why?", again=True),
    _about("ledger.py", "When does a line of a file count as held?"),
    _about("fold.py", "Which entries does a fold leave alone?"),
    _about("gate.py", "How does a fork differ from an ordinary request?", again=True),
    _about("agent.py", "What are the ways in which a turn can end?"),
    _about("upkeep.py", "When does a fold pay, and when is one made although it does not?"),
    _about("fold.py", "What does a stub for a bulky argument look like, and why?", again=True),
    _about("calls.py", "Which calls of one reply run together, and in what order do their results enter?"),
    _about("link.py", "How is the size of the context in use worked out?"),
    _about("ledger.py", "What becomes of the held lines after an edit?", again=True),
    _about("compact.py", "What does a prune keep that a summary does not?"),
    _about("transport.py", "Which failures are retried, and how often?"),
    _about("agent.py", "What happens when a reply is cut off by the output limit?", again=True),
    _about("session.py", "When is a session's file first written, and why then?"),
    _about("entries.py", "Why are a call's arguments kept as text?"),
    _about("upkeep.py", "Which refusals can be mended, and how?", again=True),
)


def sources() -> dict[str, str]:
    """The frozen files by name. They do not follow their originals, so that figures stay comparable."""
    frozen = sorted(files(__package__).joinpath("sources").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".frozen"): file.read_text("utf-8") for file in frozen if file.name.endswith(".frozen")
    }


def lay_out(root: Path) -> None:
    """Write the files into a project folder."""
    root.mkdir(parents=True, exist_ok=True)
    for name, text in sources().items():
        (root / name).write_bytes(text.encode())
