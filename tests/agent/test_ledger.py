"""After any read, a reader who has nothing but the request can rebuild every line that was asked for."""

import json
import os
import random
import re

import pytest

from harness import breaks, inside
from keepwarm.bench.server import Call
from keepwarm.prompt import fold

SEEDS = int(os.environ.get("LEDGER_SEEDS", 25))


class Reader:
    """Follows one file through a request as a model would. It shares no code with the ledger.

    It fails at a pointer to lines that it has not met.
    """

    def __init__(self, exchange):
        self.lines = {}  # number -> text
        calls = {}
        for message in exchange.body["messages"]:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls", [])}
            if message["role"] == "tool":
                call = calls[message["tool_call_id"]]
                carries = "still in use:]" in message["content"]
                getattr(self, "read" if carries else call["name"])(json.loads(call["arguments"]), message["content"])

    def shell(self, arguments, result):
        pass

    def write(self, arguments, result):
        if not result.startswith("Not written"):
            self.lines = dict(enumerate(arguments.get("content", "").splitlines(), 1))

    def edit(self, arguments, result):
        if not (place := re.fullmatch(r"Edited line (\d+)(?: \((.\d+)\))?(.*)", result)) or place[3]:
            return
        start, growth = int(place[1]), int(place[2] or 0)
        new = [None] * max(growth + 1, 0)
        removed = len(new) - growth
        if "old" in arguments and "new" in arguments:
            old, new = arguments["old"].split("\n"), arguments["new"].split("\n")
            removed = len(old)
            # What is left of the first and last line is known only if they were.
            new[0] = (self.lines.get(start) or old[0]).partition(old[0])[0] + new[0]
            new[-1] += (self.lines.get(start + removed - 1) or old[-1]).partition(old[-1])[2]
        after = {n + growth: text for n, text in self.lines.items() if n >= start + removed}
        self.lines = {n: text for n, text in self.lines.items() if n < start} | after | dict(enumerate(new, start))

    def read(self, arguments, result):
        rows, before = iter(result.split("\n")), self.lines
        self.lines = {} if "has changed" in result or "still in use:]" in result else dict(before)
        for row in rows:
            if shown := re.fullmatch(r"\[lines (\d+)-(\d+) of \d+\]", row):
                self.lines |= {n: next(rows) for n in range(int(shown[1]), int(shown[2]) + 1)}
            elif same := re.fullmatch(
                r"\[lines (\d+)-(\d+) unchanged(?:.* lines (\d+)-\d+|: you have them above)?\]", row
            ):
                first, last, old = int(same[1]), int(same[2]), int(same[3] or same[1])
                self.lines |= {n: before.get(old + n - first) for n in range(first, last + 1)}
                assert "above" not in row or all(self.lines[n] is not None for n in range(first, last + 1)), row
            elif "(moved by)" in row:
                for first, last, moved in re.findall(r"(\d+)-(\d+)(?: \((.\d+)\))?", row):
                    self.lines |= {n: before.get(n - int(moved or 0)) for n in range(int(first), int(last) + 1)}


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_every_line_asked_for_can_be_rebuilt_from_the_request(project, server, seed):
    pick, serial, pointers = random.Random(seed), iter(range(10**6)), 0

    def fresh(count):
        return [f"<{next(serial)}> " + "word " * pick.randint(1, 12) + "end" for _ in range(count)]

    def on_disk():
        return path.read_text().splitlines()

    async def play(*calls):
        server.will(list(calls))
        assert (await agent.turn("go")).status == "done"

    path = project.write("a.txt", "\n".join(line if pick.random() > 0.1 else "" for line in fresh(120)) + "\n")
    agent = project.agent()
    for _ in range(45):
        lines = on_disk()
        start = pick.randrange(len(lines) - 6)
        action = pick.choices(
            ["read", "edit", "outside", "write", "fold", "compact", "resume"], [10, 7, 2, 1, 3, 1, 1]
        )[0]
        if action == "read":
            first, last = pick.choice([(1, len(lines)), (start + 1, min(start + pick.randint(1, 60), len(lines)))])
            await play(Call("read", {"path": "a.txt", "start": first, "end": last}))
            known = Reader(server.exchanges[-1]).lines
            assert [known.get(n) for n in range(first, last + 1)] == lines[first - 1 : last]
            pointers += "unchanged" in server.exchanges[-1].results[-1]
        elif action == "edit" and lines[start] and lines[start + 2]:
            old = "\n".join(lines[start : start + pick.choice([1, 3])])
            old = pick.choice([old, old[1:], old.removesuffix(" end")])
            await play(Call("edit", {"path": "a.txt", "old": old, "new": "\n".join(fresh(pick.randint(1, 5)))}))
        elif action == "outside":
            lines[start : start + pick.randint(0, 4)] = fresh(pick.choice([0, 1, 2, 4, 70]))
            path.write_text("\n".join(lines) + "\n")
        elif action == "write":
            await play(Call("write", {"path": "a.txt", "content": "\n".join(lines[:start] + fresh(60)) + "\n"}))
        elif action == "fold" and (plan := fold.plan(agent.history, fold.Rails(0, pick.randint(1, 8), 0))):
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
