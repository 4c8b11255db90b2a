"""The scripted model of a recorded session. It takes the recorded steps, but does nothing blind:

- before an edit, it reads the place again if the lines to be replaced are out of sight;
- after a read, it asks for whatever the result left out and the request does not show elsewhere;
- after a refused change, it looks at the file and tries once more.

Each of these is a request that the recording did not make. It never asks for command output that was cut.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from keepwarm.bench.script import Call, Say
from keepwarm.bench.sessions.shape import (
    RecordedCommand,
    RecordedEdit,
    RecordedRead,
    RecordedStep,
    RecordedTurn,
    RecordedWrite,
    Shape,
    file_name,
)
from keepwarm.bench.sessions.spelling import CallSpelling
from keepwarm.bench.workloads import tour
from keepwarm.bench.workloads.acting import MOST_READS, Actor, ScriptedTurn, in_sight
from keepwarm.bench.workloads.editing import NEEDED
from keepwarm.bench.workloads.filler import code_line, prose
from keepwarm.errors import KeepwarmError

_CHARACTERS_A_WORD = 4  # a filler word is one token, and a token of English is about this long


class Passage(Struct, frozen=True):
    file: str
    lines: range  # counted from 1


class StepPlan(Struct):
    """The calls of one step, and what should come of them."""

    calls: list[Call] = []
    replaced: list[Passage] = []  # must be in sight before the calls
    asked: list[Passage] = []  # must be in sight after them
    changes: dict[str, list[Call]] = {}  # the calls that change each file
    contents: dict[str, list[str]] = {}  # of each changed file, after them
    output: list[str] = []  # the lines that its commands print


class RecordedModel:
    def __init__(self, shape: Shape, root: Path, spelling: CallSpelling) -> None:
        self.turns_answered = 0
        self.output_lines = 0  # that commands printed, blank ones aside
        self.output_lines_shown = 0  # of those, in the next request
        self._shape = shape
        self._root = root
        self._spelling = spelling
        self._commands = 0

    def lay_out(self) -> None:
        """The session's files, and some Python beside them, so that an agent that maps a project pays for its map."""
        tour.lay_out(self._root / "src")
        for number, lines in self._shape.files.items():
            self._save(file_name(number), self._shape.text(lines))

    def turns(self) -> list[ScriptedTurn]:
        turns = []
        for number, turn in enumerate(self._shape.turns):
            prompt = _prose(f"prompt {number}", turn.prompt) or "Go on."
            turns.append(ScriptedTurn(prompt, partial(self._turn, number, turn), turn.pause))
        return turns

    def _turn(self, number: int, turn: RecordedTurn, actor: Actor) -> Iterator[Say]:
        for index, step in enumerate(turn.steps):
            yield from self._step(f"{number}.{index}", step, actor)
        answer = _prose(f"answer {number}", turn.answer) or "Done."
        self.turns_answered += 1
        yield Say(answer, reasoning=_prose(f"reasoning {number}", turn.reasoning))

    def _step(self, seed: str, step: RecordedStep, actor: Actor) -> Iterator[Say]:
        for change in step.outside:
            self._save(file_name(change.file), self._shape.text(change.lines))
        plan = self._plan(step, actor)
        blind = [passage for passage in plan.replaced if _out_of_sight(passage, actor)]
        yield from self._see([_with_margin(passage) for passage in blind], actor)

        text = _prose(f"text {seed}", step.text)
        yield Say(text, plan.calls, reasoning=_prose(f"reasoning {seed}", step.reasoning))

        self._count_output(plan.output, actor)
        for file in plan.contents:
            yield from self._insist(file, plan, actor)
        yield from self._see([passage for passage in plan.asked if passage.file not in plan.contents], actor)

    def _plan(self, step: RecordedStep, actor: Actor) -> StepPlan:
        plan = StepPlan()
        for recorded in step.calls:
            match recorded:
                case RecordedRead():
                    call = self._read(recorded, plan, actor)
                case RecordedEdit():
                    call = self._edit(recorded, plan, actor)
                case RecordedWrite():
                    call = self._write(recorded, plan)
                case RecordedCommand():
                    call = self._command(recorded, plan)
            plan.calls.append(call)
            if isinstance(recorded, RecordedEdit | RecordedWrite):
                plan.changes.setdefault(file_name(recorded.file), []).append(call)
        return plan

    def _read(self, read: RecordedRead, plan: StepPlan, actor: Actor) -> Call:
        file = file_name(read.file)
        lines = range(read.start, read.end + 1) if read.start and read.end else None
        if file not in plan.contents:
            plan.asked.append(Passage(file, lines or range(1, len(actor.lines(file)) + 1)))
        return self._spelling.read(file, lines)

    def _edit(self, edit: RecordedEdit, plan: StepPlan, actor: Actor) -> Call:
        file = file_name(edit.file)
        before = plan.contents[file] if file in plan.contents else actor.lines(file)
        start, stop = edit.start - 1, edit.start - 1 + edit.removed
        added = self._shape.text(edit.lines)
        quoted = _unique(before, start, stop)
        old = before[quoted]
        new = before[quoted.start : start] + added + before[stop : quoted.stop]
        plan.contents[file] = before[:start] + added + before[stop:]
        # Lines that an earlier call of this step wrote are not on the disk yet, and need no look.
        if (self._root / file).exists() and (place := _find(old, actor.lines(file))):
            plan.replaced.append(Passage(file, place))
        return self._spelling.edit(file, "\n".join(old), "\n".join(new))

    def _write(self, write: RecordedWrite, plan: StepPlan) -> Call:
        file = file_name(write.file)
        plan.contents[file] = self._shape.text(write.lines)
        return self._spelling.write(file, _joined(plan.contents[file]))

    def _command(self, command: RecordedCommand, plan: StepPlan) -> Call:
        """It prints the recorded output from a hidden file. A comment brings it to the recorded length."""
        self._commands += 1
        file = f".printed/{self._commands}"
        output = self._shape.text(command.output)
        self._save(file, output)
        plan.output += output
        line = f"cat {file}"
        padding = code_line(line, command.command - len(f"{line} # "))
        return self._spelling.shell(f"{line} # {padding}" if padding else line)

    def _see(self, passages: list[Passage], actor: Actor) -> Iterator[Say]:
        for _ in range(MOST_READS):
            gaps = [gap for passage in passages if (gap := _out_of_sight(passage, actor))]
            if not gaps:
                return
            yield Say(calls=[self._spelling.read(gap.file, gap.lines) for gap in dict.fromkeys(gaps)])
        raise KeepwarmError(f"the model asked for {gaps[0].file} {MOST_READS} times, and was not shown it")

    def _insist(self, file: str, plan: StepPlan, actor: Actor) -> Iterator[Say]:
        """Some agents refuse to change a file that the model has not read in its present state."""
        wanted = plan.contents[file]
        if not self._holds(file, wanted, actor):
            yield Say(calls=[self._spelling.read(file)])
            yield Say(calls=plan.changes[file])
        if not self._holds(file, wanted, actor):
            raise KeepwarmError(f"a change to {file} failed twice: {actor.request.results[-1][:200]}")
        if actor.lines(file) != wanted:
            self._save(file, wanted)  # later steps go by line number

    def _holds(self, file: str, wanted: list[str], actor: Actor) -> bool:
        """Agents differ in what they do to white space around an edit."""
        return (self._root / file).exists() and _joined(actor.lines(file)).split() == _joined(wanted).split()

    def _count_output(self, output: list[str], actor: Actor) -> None:
        printed = [line for line in output if line.strip()]
        shown = actor.request.text if printed else ""
        self.output_lines += len(printed)
        self.output_lines_shown += sum(in_sight(line, shown) for line in printed)

    def _save(self, file: str, lines: list[str]) -> None:
        path = self._root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_joined(lines), encoding="utf-8")


def _out_of_sight(passage: Passage, actor: Actor) -> Passage | None:
    """The passage from its first line that the request does not show, if there is one."""
    lines = actor.lines(passage.file)[passage.lines.start - 1 : passage.lines.stop - 1]
    index = actor.unseen(lines)
    if index is None:
        return None
    return Passage(passage.file, passage.lines[index : len(lines)])


def _with_margin(passage: Passage) -> Passage:
    return Passage(passage.file, range(max(passage.lines.start - NEEDED, 1), passage.lines.stop + NEEDED))


def _unique(lines: list[str], start: int, stop: int) -> slice:
    """These lines, with as many around them as it takes for their text to occur only once."""
    whole = "\n".join(lines)
    while start > 0 or stop < len(lines):
        text = "\n".join(lines[start:stop]).strip()
        if text and whole.find(text) == whole.rfind(text):
            break
        start = max(start - 1, 0)
        stop = min(stop + 1, len(lines))
    return slice(start, stop)


def _find(passage: list[str], lines: list[str]) -> range | None:
    for index in range(len(lines)):
        if lines[index : index + len(passage)] == passage:
            return range(index + 1, index + 1 + len(passage))
    return None


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _prose(seed: str, characters: int) -> str:
    return prose(seed, characters // _CHARACTERS_A_WORD)
