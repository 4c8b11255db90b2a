"""A long, seeded editing session on the tour's files: search, read, edit, run the tests, pause, and again."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import Any

from keepwarm.bench.script import Call, Say
from keepwarm.bench.workloads import tour
from keepwarm.bench.workloads.acting import Actor, Turn, answer, prose, step, vocabulary
from keepwarm.tools.base import Context, Output
from keepwarm.tools.shell import Shell

DEFAULT_CHANGES = 20
MOST_CHANGES = 60
HABIT = 1 / 3  # of turns, in which the model reads its file although it may still hold it
FAILING = 0.4  # of turns, in which the first test run fails
NEEDED = 20  # lines on either side of an edit that the model must see
_PAUSES = {45: 10, 150: 5, 600: 3, 1_500: 1, 4_500: 1}  # seconds, and how many of twenty pauses are that long


class StagedShell(Shell):
    """Runs nothing: it answers with a made-up test report, so that no machine's own programs change the figures."""

    async def run(self, args: Any, context: Context) -> Output:
        chance, failed = Random(args.command), "--last-failed" not in args.command and _fails(args.command)
        lines = [f"tests/test_{_name(chance)}.py::test_{_name(chance)} PASSED" for _ in range(chance.randint(20, 90))]
        for _ in range(chance.randint(10, 30) if failed else 0):
            lines += [f'  File "{_name(chance)}.py", line {chance.randint(1, 300)}', _statement(chance)]
        return Output("\n".join([*lines, "1 failed\n[exit 1]" if failed else "all passed"]), error=failed)


def session(seed: int, changes: int) -> list[Turn]:
    """Every variant is asked the same things and makes the same edits. Only what it must read again differs."""
    chance, names = Random(seed), list(tour.sources())
    pauses = chance.sample(list(_PAUSES), counts=list(_PAUSES.values()), k=sum(_PAUSES.values()))
    turns, name = [], chance.choice(names)
    for number, pause in enumerate(islice(cycle(pauses), changes)):
        name = name if chance.random() < 0.4 else chance.choice(names)  # work tends to stay in one file
        label = f"{seed}_{number}"
        turns.append(Turn(f"In {name}: {prose(label, 35)}", partial(_change, label, name, chance.choice(names)), pause))
    return turns


def _change(seed: str, name: str, related: str, actor: Actor) -> Iterator[Say]:
    chance = Random(seed)
    function = chance.choice(re.findall(r"def (\w{5,})", "\n".join(actor.lines(name))))
    yield step(f"{seed} search", 120, Call("search", {"pattern": function}))
    yield from actor.look(related, 1, len(actor.lines(related)))
    habit = chance.random() < HABIT
    for number in range(chance.randint(1, 4)):
        yield from _edit(chance, name, actor, anyway=habit and not number)
    tests = f"pytest -v -k change_{seed}"
    yield step(tests, 20, Call("shell", {"command": tests}))
    if _fails(tests):
        yield from _edit(chance, name, actor, anyway=False)
        yield step(tests, 20, Call("shell", {"command": f"{tests} --last-failed"}))
    yield answer(seed, 60, 90)


def _edit(chance: Random, name: str, actor: Actor, anyway: bool) -> Iterator[Say]:
    lines = actor.lines(name)
    text = "\n".join(lines)
    unique = [at for at in range(len(lines) - 3) if lines[at] and text.count("\n".join(lines[at : at + 3])) == 1]
    at = chance.choice(unique)
    yield from actor.look(name, max(at - NEEDED, 1), min(at + NEEDED, len(lines)), anyway=anyway)
    old = "\n".join(lines[at : at + 3])
    new = "\n".join([*(_statement(chance) for _ in range(chance.randint(2, 14))), old])
    yield step(new, chance.randint(40, 250), Call("edit", {"path": name, "old": old, "new": new}))


def _fails(command: str) -> bool:
    return Random(f"outcome {command}").random() < FAILING


def _name(chance: Random) -> str:
    return "_".join(chance.choices(vocabulary(), k=chance.randint(1, 3)))


def _statement(chance: Random) -> str:
    return f"    {_name(chance)} = {_name(chance)}({_name(chance)}, {_name(chance)})"
