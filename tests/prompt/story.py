"""A conversation about one file, with no tools and no disk: just the entries that the tools would append."""

import json

from keepwarm.prompt import fold
from keepwarm.prompt.entries import Call, Result, Seen, Splice, Text
from keepwarm.prompt.excerpt import FileNow, Wanted, excerpt
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import History
from keepwarm.prompt.ledger import Ledger


def lines_of(count, name="line"):
    return [f"{name} {number}: the quick brown fox jumps over the lazy dog" for number in range(1, count + 1)]


class Story:
    def __init__(self, lines=(), markers="none"):
        self.lines = list(lines)
        self.history = History(Head("Be brief."), Setup("chat", "model", markers))
        self.ledger = Ledger(self.history)
        self.history.user("Go.")

    @property
    def digest(self):
        return str(hash(tuple(self.lines)))

    def step(self, name, arguments, text, *before, **fields):
        (call,) = self.history.reply([*before, Call("", name, json.dumps(arguments))], "always").calls
        return self.history.result(Result(call.id, text, **fields))

    def read(self, first=1, last=None):
        memory, asked = self.ledger.memory("a"), range(first, (last or len(self.lines)) + 1)
        now = FileNow("a", self.digest, self.lines, memory.is_stale(self.digest), memory.is_reverted(self.digest))
        told = excerpt(self.ledger.view("a"), now, Wanted(asked, 64_000))
        gist = f"a lines {asked[0]}-{asked[-1]}"
        return self.step("read", {"path": "a"}, told.text, seen=told.seen, needs=told.needs, gist=gist)

    def edit(self, start, removed, new, **splice):
        before, old = self.digest, self.lines[start - 1 : start - 1 + removed]
        stale = self.ledger.memory("a").is_stale(before)
        self.lines[start - 1 : start - 1 + removed] = new
        how = {"displaced": tuple(old)} if stale else {"splices": (Splice(start, removed, tuple(new), **splice),)}
        seen = Seen("a", self.digest, len(self.lines), edited=before, **how)
        return self.step("edit", {"old": "\n".join(old), "new": "\n".join(new)}, f"Edited line {start}", seen=seen)

    def command(self, lines, *before, **fields):
        return self.step("shell", {"command": "make"}, "\n".join(lines_of(lines, "out")), *before, **fields)

    def answer(self):
        """End the turn, and begin the next."""
        self.history.reply([Text("Done.")])
        self.history.user("Go on.")

    def fold(self, spared_steps=1, **rails):
        plan = fold.plan(self.history, fold.Rails(spared_tokens=0, spared_steps=spared_steps, **rails))
        if plan:
            self.history.rewrite(plan.rewrite)
        return plan

    def now(self, entry):
        """An entry as the context has it now."""
        return next(one for one in self.history.entries if one.id == entry.id)


def headers(result):
    return [row for row in result.text.split("\n") if row.startswith("[") and "Repeat this call" not in row]
