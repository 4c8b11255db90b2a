"""After any read, a reader who has nothing but the request can rebuild every line that was asked for."""

import json
import os
import random
import re

import pytest

from harness import breaks, inside
from keepwarm.bench.server import Call
from keepwarm.prompt import fold

SEEDS = int(os.environ.get("LEDGER_SEEDS", 20))
SHOWN = re.compile(r"\[(?:outdated )?lines (\d+)-(\d+)(?: of \d+|, which have since been changed)\]")
POINTER = re.compile(
    r"\[lines (\d+)-(\d+) unchanged: you have them above(?:( as|, from your edit of) lines (\d+)-\d+)?\]"
)


class Reader:
    """Follows one file through a request, and does no arithmetic: a number means the newest text given under it.

    It shares no code with the ledger, and fails at a pointer to lines that it has not met.
    """

    def __init__(self, exchange):
        self.shown, self.edited = {}, {}  # number -> text
        self.last_read = {}
        calls = {}
        for message in exchange.body["messages"]:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls", [])}
            if message["role"] == "tool":
                call = calls[message["tool_call_id"]]
                carries = "as they were then:]" in message["content"]
                getattr(self, "read" if carries else call["name"])(json.loads(call["arguments"]), message["content"])

    def shell(self, arguments, result):
        pass

    def write(self, arguments, result):
        if result.startswith("Wrote"):
            self.shown |= dict(enumerate(arguments.get("content", "").splitlines(), 1))

    def edit(self, arguments, result):
        places = re.fullmatch(r"Edited (line .*)", result)
        edits = arguments.get("edits", [arguments])
        if places and "folded" not in arguments:
            for start, edit in zip(re.findall(r"line (\d+)", places[1]), edits, strict=True):
                self.edited |= dict(enumerate(edit["new"].split("\n"), int(start)))

    def read(self, arguments, result):
        rows, displayed, self.last_read = iter(result.split("\n")), {}, {}
        for row in rows:
            if shown := SHOWN.fullmatch(row):
                displayed |= {number: next(rows) for number in range(int(shown[1]), int(shown[2]) + 1)}
            elif pointer := POINTER.fullmatch(row):
                first, last, there = int(pointer[1]), int(pointer[2]), int(pointer[4] or pointer[1])
                source = self.edited if "edit" in row else self.shown
                self.last_read |= {number: source[there + number - first] for number in range(first, last + 1)}
            else:
                assert "above" not in row, row
        self.shown |= displayed
        self.last_read |= displayed


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_every_line_asked_for_can_be_rebuilt_from_the_request(project, server, seed):
    pick, serial, pointers = random.Random(seed), iter(range(10**6)), 0

    def fresh(count):
        return [f"<{next(serial)}> " + "word " * pick.randint(1, 12) + "end" for _ in range(count)]

    def replacement(lines, start):
        old = "\n".join(lines[start : start + pick.choice([1, 3])])
        old = pick.choice([old, old[1:], old.removesuffix(" end")])
        return {"old": old, "new": "\n".join(fresh(pick.choice([1, 2, 5, 12])))}

    def change_outside(lines, start):
        lines[start : start + pick.randint(0, 4)] = fresh(pick.choice([0, 1, 2, 4, 70]))
        path.write_text("\n".join(lines) + "\n")

    async def play(*calls):
        server.will(list(calls))
        assert (await agent.turn("go")).status == "done"
        return server.exchanges[-1].results[-1]

    path = project.write("a.txt", "\n".join(line if pick.random() > 0.1 else "" for line in fresh(120)) + "\n")
    agent, states, believed = project.agent(), [], None
    weights = {"read": 10, "edit": 6, "edits": 2, "outside": 2, "blind": 2, "revert": 2, "write": 1, "fold": 3}
    weights |= {"compact": 1, "resume": 1}
    for _ in range(45):
        states.append(path.read_text())
        lines = states[-1].splitlines()
        start = pick.randrange(len(lines) - 12)
        editable = all(lines[start + offset] for offset in (0, 2, 6, 8))
        (action,) = pick.choices(list(weights), list(weights.values()))
        if action == "read":
            first, last = pick.choice([(1, len(lines)), (start + 1, min(start + pick.randint(1, 60), len(lines)))])
            result = await play(Call("read", {"path": "a.txt", "start": first, "end": last}))
            known = Reader(server.exchanges[-1]).last_read
            assert [known.get(number) for number in range(first, last + 1)] == lines[first - 1 : last]
            assert believed in (None, states[-1]) or "has changed since" in result
            pointers += "you have them above" in result
            believed = states[-1]
        elif action in ("edit", "edits", "blind") and editable:
            edits = [replacement(lines, start), replacement(lines, start + 6)]
            if action == "blind":  # the file changes between the model's read and its edit
                change_outside(lines, len(lines) - 1)
            await play(Call("edit", {"path": "a.txt"} | ({"edits": edits} if action == "edits" else edits[0])))
            knew = believed == states[-1] and action != "blind"
            believed = path.read_text() if knew else believed and "some state that it was never shown"
        elif action == "outside":
            change_outside(lines, start)
        elif action == "revert":
            path.write_text(pick.choice(states[-6:]))
        elif action == "write":
            result = await play(
                Call("write", {"path": "a.txt", "content": "\n".join(lines[:start] + fresh(60)) + "\n"})
            )
            assert believed == states[-1] or result.startswith("Not written")
            believed = path.read_text() if result.startswith("Wrote") else believed
        elif action == "fold" and (
            plan := fold.plan(agent.history, fold.Rails(0, pick.randint(1, 8), 0, seed % 2 * 300))
        ):
            inside(agent).history.rewrite(plan.rewrite)
            await play(Call("shell", {"command": "true"}))
            Reader(server.exchanges[-1])
        elif action == "compact" and agent.cache.last:
            await agent.compact()
            await play(Call("shell", {"command": "true"}))
            Reader(server.exchanges[-1])
        elif action == "resume" and agent.session.stored:
            agent = await project.resumed()
    assert pointers
    assert set(breaks(server)) <= {"fold", "compact"}
