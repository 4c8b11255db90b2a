"""The tasks. A long one opens with three documents, goes on with other work, and then needs a detail of one."""

import ast
import hashlib
import tomllib
from functools import cache
from random import Random

import msgspec
from msgspec import Struct

from keepwarm.bench import data
from keepwarm.bench.workloads import tour

_ROWS = 320  # in a document: too many to repeat in an answer, and few enough for one read
_PLACES = [first + second for first in ("Al", "Bre", "Cor", "Dun", "El", "Fen", "Gal", "Hol") for second in "aeiou"]


class Assignment(Struct, frozen=True):
    """One request to change the module `name`."""

    name: str
    prompt: str
    source: str
    fix: tuple[tuple[str, str], ...]  # old and new text
    tests: str  # hidden from the model
    examples: str  # fewer tests, for a check whose failures the model is shown

    @property
    def file(self) -> str:
        return f"{self.name}.py"


class Handout(Struct, frozen=True):
    file: str
    text: str
    needed: tuple[str, ...]  # the lines that the last change depends on
    removed: bool  # from the disk after the first turn, so that only the context or `recall` still has it


class Task(Struct, frozen=True):
    change: Assignment  # the one that is tested
    document: Handout | None = None

    @property
    def name(self) -> str:
        return self.change.name

    @property
    def backlog(self) -> tuple[Assignment, ...]:
        """The changes that come before it."""
        return _short() if self.document else ()

    @property
    def questions(self) -> tuple[tour.TourQuestion, ...]:
        return tour.QUESTIONS if self.document else ()

    @property
    def reading(self) -> list[Handout]:
        """What its first turn reads."""
        if not self.document:
            return []
        return [task.document for task in _long() if task.document]

    @property
    def removed(self) -> list[str]:
        return [paper.file for paper in self.reading if paper.removed]

    def files(self) -> dict[str, str]:
        contents = {change.file: change.source for change in (*self.backlog, self.change)}
        if self.questions:
            contents |= tour.sources()
        return contents | {paper.file: paper.text for paper in self.reading}


def tasks() -> dict[str, Task]:
    return {task.name: task for task in (*map(Task, _short()), *_long())}


@cache
def _short() -> tuple[Assignment, ...]:
    tables = tomllib.loads(data.FOLDER.joinpath("tasks.toml").read_text("utf-8"))
    return tuple(
        msgspec.convert({"name": name, "examples": _first_half(table["tests"]), **table}, Assignment)
        for name, table in tables.items()
    )


def _first_half(tests: str) -> str:
    """The statements up to the middle assertion."""
    statements = ast.parse(tests).body
    assertions = [index for index, statement in enumerate(statements) if isinstance(statement, ast.Assert)]
    last = assertions[(len(assertions) - 1) // 2]
    return "\n".join(map(ast.unparse, statements[: last + 1]))


def _without_the_answer(expression: str, expected: object) -> str:
    """An example that does not give away what the model was to remember."""
    digest = hashlib.sha256(repr(expected).encode()).hexdigest()
    return f"import hashlib\nassert hashlib.sha256(repr({expression}).encode()).hexdigest() == {digest!r}"


@cache
def _long() -> tuple[Task, ...]:
    return _shipping(), _retries(), _records()


def _document(file: str, heading: str, rows: list[str], needed: list[int], removed: bool) -> Handout:
    needed_lines = (*heading.splitlines(), *(rows[index] for index in needed))
    return Handout(file, "\n".join([heading, *rows, ""]), needed_lines, removed)


def _stub(name: str, prompt: str, signature: str, body: str, tests: str, examples: str) -> Assignment:
    source = f"def {signature}:\n    raise NotImplementedError\n"
    return Assignment(name, prompt, source, (("raise NotImplementedError", body),), tests, examples)


def _shipping() -> Task:
    chance = Random("shipping")
    services = ["post", "van", "rail", "air", "sea", "night", "cold", "bulk"]
    rates = [(to, by, chance.randint(200, 990), chance.randint(11, 95)) for to in _PLACES for by in services]
    rows = [f"To {to} by {by}: {base} cents, then {more} cents for each further kg." for to, by, base, more in rates]
    heading = "# Carrier's rates\nThe first price covers up to 2 kg. Weights are rounded up to whole kg."
    to, by, base, more = rates[137]
    change = _stub(
        "shipping",
        f"Implement shipping.cents(kg), the price of a parcel to {to} by {by}, by the rates that you read at first.",
        "cents(kg)",
        f"return {base} + {more} * max(int(-(-kg // 1)) - 2, 0)",
        f"assert [cents(kg) for kg in (0.5, 2, 2.1, 7)] == {[base, base, base + more, base + 5 * more]}",
        _without_the_answer("float(cents(4))", float(base + 2 * more)),
    )
    return Task(change, _document("rates.md", heading, rows, [137], removed=True))


def _retries() -> Task:
    chance = Random("retries")
    codes = chance.sample(range(1000, 9999), _ROWS)
    waits = [chance.choice([0, 2, 15, 40, 90]) for _ in range(_ROWS)]
    advice = [f"try again after {wait} s" if wait else "never try again" for wait in waits]
    rows = [f"E{code} from the {_PLACES[i % len(_PLACES)]} depot: {advice[i]}." for i, code in enumerate(codes)]
    needed = list(range(23, _ROWS, len(_PLACES)))
    table = {f"E{codes[i]}": waits[i] or None for i in needed}
    change = _stub(
        "retries",
        f"Implement retries.delay(code) for the errors of the {_PLACES[23]} depot in the list that you read at first: "
        'the seconds to wait for a code such as "E1234", or None for never. Any other code raises KeyError.',
        "delay(code)",
        f"return {table}[code]",
        f"assert all(delay(code) == wait for code, wait in {table}.items())\n"
        f"assert raises(KeyError, delay, 'E{codes[0]}')",
        _without_the_answer(f"[int(delay(code) or 0) for code in {list(table)}]", [waits[i] for i in needed]),
    )
    return Task(change, _document("errors.md", "# The depots' errors", rows, needed, removed=True))


def _records() -> Task:
    chance = Random("records")
    names = ["account", "branch", "amount", "fee", "day", "batch", "clerk", "check"]
    rows, spans = [], []
    for kind in _PLACES:
        start = 1
        for name in chance.sample(names, len(names)):
            width = chance.randint(2, 7)
            rows.append(f"Record {kind}, field {name}: from column {start}, {width} digits wide.")
            spans.append((name, start - 1, start - 1 + width))
            start += width + chance.randint(0, 2)
    needed = list(range(11 * len(names), 12 * len(names)))
    line = "".join(chance.choices("0123456789", k=80))
    fields = [spans[i] for i in needed]
    change = _stub(
        "records",
        f"Implement records.parse(line) for a record {_PLACES[11]}, by the layout that you read at first. "
        "It returns a dict from each field's name to its value as an int.",
        "parse(line)",
        f"return {{name: int(line[a:b]) for name, a, b in {fields}}}",
        f"assert parse({line!r}) == { {name: int(line[a:b]) for name, a, b in fields} }",
        _without_the_answer(f"sum(parse({line!r}).values())", sum(int(line[a:b]) for _, a, b in fields)),
    )
    return Task(
        change, _document("layout.md", "# The export's layout\nColumns count from 1.", rows, needed, removed=False)
    )
