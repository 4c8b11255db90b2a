"""A long, seeded editing session on the tour's files: search, read, edit, run the tests, pause, and again."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import Any

from keepwarm.bench.script import Call, Say
from keepwarm.bench.workloads import filler, tour
from keepwarm.bench.workloads.acting import Actor, ScriptedTurn, answer, step
from keepwarm.tools.base import Context, Output
from keepwarm.tools.shell import ShellTool

DEFAULT_CHANGES = 20
MOST_CHANGES = 60
SAME_FILE = 0.4  # of turns, in which the work stays in the file of the turn before
HABIT = 1 / 3  # of turns, in which the model reads its file although it may still hold it
FAILING = 0.4  # of turns, in which the first test run fails
NEEDED = 20  # lines on either side of an edit that the model must see
_PAUSES = {45: 10, 150: 5, 600: 3, 1_500: 1, 4_500: 1}  # seconds, and how many of twenty pauses are that long
_REPLACED = 3  # lines in the old text of an edit


class StagedShell(ShellTool):
    """Runs nothing: it answers with a made-up test report, so that no machine's own programs change the figures."""

    async def run(self, args: Any, context: Context) -> Output:
        chance = Random(args.command)
        lines = []
        for _ in range(chance.randint(20, 90)):
            lines.append(f"tests/test_{filler.name(chance)}.py::test_{filler.name(chance)} PASSED")
        if "--last-failed" in args.command or not _fails(args.command):
            return Output("\n".join([*lines, "all passed"]))
        for _ in range(chance.randint(10, 30)):
            lines.append(f'  File "{filler.name(chance)}.py", line {chance.randint(1, 300)}')
            lines.append(_statement(chance))
        return Output("\n".join([*lines, "1 failed", "[exit 1]"]), error=True)


def session(seed: int, changes: int) -> list[ScriptedTurn]:
    """Every variant is asked the same things and makes the same edits. Only what it must read again differs."""
    chance = Random(seed)
    names = list(tour.sources())
    pauses = chance.sample(list(_PAUSES), counts=list(_PAUSES.values()), k=sum(_PAUSES.values()))
    name = chance.choice(names)
    turns = []
    for number, pause in enumerate(islice(cycle(pauses), changes)):
        if chance.random() >= SAME_FILE:
            name = chance.choice(names)
        label = f"{seed}_{number}"
        part = partial(_change, label, name, chance.choice(names))
        turns.append(ScriptedTurn(f"In {name}: {filler.prose(label, 35)}", part, pause))
    return turns


def _change(seed: str, name: str, related: str, actor: Actor) -> Iterator[Say]:
    chance = Random(seed)
    function = chance.choice(re.findall(r"def (\w+)", "\n".join(actor.lines(name))))
    yield step(f"{seed} search", Call("search", {"pattern": function}), thinking=120)
    yield from actor.look(related, 1, len(actor.lines(related)))
    yield from _edit(chance, name, actor, anyway=chance.random() < HABIT)
    for _ in range(chance.randint(0, 3)):
        yield from _edit(chance, name, actor)
    tests = f"pytest -v -k change_{seed}"
    yield step(tests, Call("shell", {"command": tests}), thinking=20)
    if _fails(tests):
        yield from _edit(chance, name, actor)
        yield step(tests, Call("shell", {"command": f"{tests} --last-failed"}), thinking=20)
    yield answer(seed, thinking=60, words=90)


def _edit(chance: Random, name: str, actor: Actor, anyway: bool = False) -> Iterator[Say]:
    """Add some statements, at a place whose lines occur only once."""
    lines = actor.lines(name)
    text = "\n".join(lines)
    passages = {at: "\n".join(lines[at : at + _REPLACED]) for at in range(len(lines) - _REPLACED) if lines[at]}
    at = chance.choice([at for at, passage in passages.items() if text.count(passage) == 1])
    yield from actor.look(name, max(at - NEEDED, 1), min(at + NEEDED, len(lines)), anyway=anyway)
    added = [_statement(chance) for _ in range(chance.randint(2, 14))]
    new = "\n".join([*added, passages[at]])
    call = Call("edit", {"path": name, "old": passages[at], "new": new})
    yield step(new, call, thinking=chance.randint(40, 250))


def _fails(command: str) -> bool:
    return Random(f"outcome {command}").random() < FAILING


def _statement(chance: Random) -> str:
    result, function, first, second = (filler.name(chance) for _ in range(4))
    return f"    {result} = {function}({first}, {second})"
