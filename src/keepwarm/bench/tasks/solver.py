"""A task's turns, and the part that a scripted solver plays in each. It proves the harness, and nothing else."""

import re
import shlex
import sys
from collections.abc import Iterator
from functools import partial

from keepwarm.bench.script import Call, Say
from keepwarm.bench.tasks.catalogue import Change, Task
from keepwarm.bench.workloads.acting import Actor, Turn, answer, step, touring


def turns(task: Task) -> list[Turn]:
    """A real model is sent only their text."""
    last = Turn(task.change.prompt, partial(_last, task))
    if not task.reading:
        return [last]
    opening = (
        f"Read all of {', '.join(paper.file for paper in task.reading)}, and say in a line what each is. A later "
        f"request needs one of them. Do not copy them; {' and '.join(task.removed)} will then be taken off the disk."
    )
    backlog = [Turn(change.prompt, partial(_change, change)) for change in task.backlog]
    return [Turn(opening, partial(_study, task)), *touring(len(task.questions)), *backlog, last]


def claiming(actor: Actor) -> Iterator[Say]:
    """The part of the solver that fails."""
    yield Say("That is done, and all tests pass.")


def _study(task: Task, actor: Actor) -> Iterator[Say]:
    for paper in task.reading:
        yield from actor.look(paper.file, 1, paper.text.count("\n"))
    yield answer(task.name, 30, 40)


def _last(task: Task, actor: Actor) -> Iterator[Say]:
    """It makes the change only once it can see the lines that the change depends on."""
    needed = task.document.needed if task.document else ()
    if task.document and actor.unseen(needed) is not None:
        stub = actor.request.results[task.reading.index(task.document)]
        for ref in re.findall(r"recall\((\d+)\)", stub):
            yield step(ref, 40, Call("recall", {"ref": ref}))
    yield from (_change(task.change, actor) if actor.unseen(needed) is None else claiming(actor))


def _change(change: Change, actor: Actor) -> Iterator[Say]:
    yield from actor.look(change.file, 1, change.source.count("\n"), anyway=True)
    for old, new in change.fix:
        yield step(new, 150, Call("edit", {"path": change.file, "old": old, "new": new}))
    yield step(change.name, 20, Call("shell", {"command": shlex.join([sys.executable, "-IS", change.file])}))
    yield answer(change.name, 40, 40)
