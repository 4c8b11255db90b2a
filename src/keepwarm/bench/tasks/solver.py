"""A task's turns, and the part that a scripted solver plays in each. It proves the harness, and nothing else."""

import re
import shlex
import sys
from collections.abc import Iterator
from functools import partial

from keepwarm.bench.script import Call, Say
from keepwarm.bench.tasks.catalogue import Assignment, Task
from keepwarm.bench.workloads.acting import Actor, ScriptedTurn, answer, step, touring


def turns(task: Task) -> list[ScriptedTurn]:
    """A real model is sent only their text."""
    last = ScriptedTurn(task.change.prompt, partial(_last, task))
    if not task.reading:
        return [last]
    opening = (
        f"Read all of {', '.join(paper.file for paper in task.reading)}, and say in a line what each is. A later "
        f"request needs one of them. Do not copy them; {' and '.join(task.removed)} will then be taken off the disk."
    )
    backlog = [ScriptedTurn(change.prompt, partial(_change, change)) for change in task.backlog]
    return [ScriptedTurn(opening, partial(_study, task)), *touring(len(task.questions)), *backlog, last]


def claiming(actor: Actor) -> Iterator[Say]:
    """The part of the solver that fails."""
    yield Say("That is done, and all tests pass.")


def _study(task: Task, actor: Actor) -> Iterator[Say]:
    for paper in task.reading:
        yield from actor.look(paper.file, 1, paper.text.count("\n"))
    yield answer(task.name, thinking=30, words=40)


def _last(task: Task, actor: Actor) -> Iterator[Say]:
    """It makes the change only once it can see the lines that the change depends on."""
    needed = task.document.needed if task.document else ()
    if task.document and actor.unseen(needed) is not None:
        stub = actor.request.results[task.reading.index(task.document)]
        for ref in re.findall(r"recall\((\d+)\)", stub):
            yield step(ref, Call("recall", {"ref": ref}), thinking=40)
    if actor.unseen(needed) is None:
        yield from _change(task.change, actor)
    else:
        yield from claiming(actor)


def _change(change: Assignment, actor: Actor) -> Iterator[Say]:
    yield from actor.look(change.file, 1, change.source.count("\n"), anyway=True)
    for old, new in change.fix:
        yield step(new, Call("edit", {"path": change.file, "old": old, "new": new}), thinking=150)
    command = shlex.join([sys.executable, "-IS", change.file])
    yield step(change.name, Call("shell", {"command": command}), thinking=20)
    yield answer(change.name, thinking=40, words=40)
