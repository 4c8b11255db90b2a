"""The soak: the real command, run after run in one project, while the provider, the disk and the process fail.

The seed fixes the replies and the plan of each run. Where exactly a kill lands is up to the scheduler.
"""

import argparse
import json
import os
import resource
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

from soak import checks
from soak.model import Model, furnish

from harness import PROVIDERS, Project
from keepwarm.bench.server import Server

WINDOW = 16_000  # what the server holds
SESSION_STEPS = 250
MISHAPS = ("none", "kill", "full disk", "kill", "early kill", "full disk", "kill", "kill")


class Soak:
    """One dialect's share. A step is a reply that the model gave in full."""

    def __init__(self, folder, dialect, seed):
        self.seed = f"{seed} {dialect}"
        self.random, self.model = Random(self.seed), Model(Random(self.seed))
        self.server = Server(self._reply, window=WINDOW).start()
        (folder / dialect).mkdir()
        self.project = Project(folder.resolve() / dialect, self.server)
        self.project.speak(dialect)
        furnish(self.project)
        self.figures = Counter()
        self.log, self.turns = None, []
        self.started = threading.Event()

    def run(self, steps):
        with self.server:
            session_began = 0
            while self.figures["steps"] < steps:
                mishap = MISHAPS[self.figures["runs"] % len(MISHAPS)]
                self._run(mishap, 30 if mishap == "none" else self.random.randint(3, 14))
                if self.figures["steps"] - session_began > SESSION_STEPS:
                    self._run("none", 1)
                    session_began, self.log, self.turns = self.figures["steps"], None, []
            self._run("none", 1)  # whatever happened last, the session goes on
        return self.figures + self.model.faults

    def _run(self, mishap, length):
        self.figures.update(["runs", mishap] if mishap != "none" else ["runs"])
        self.mishap, self.left, self.strikes_at = mishap, length, self.random.randint(2, max(length, 2))
        self.chance, self.counts, self.children, self.timer = self.random.random(), [], set(), None
        self.model.random.seed(f"{self.seed} {self.figures['runs']}")
        self.model.lingering = 0
        # Told of a window larger than the server's, it finds the real one by overflowing.
        self.project.set(context_window=WINDOW * (1 if self.figures["runs"] % 2 == 0 else 4))
        prompt, before, logs = f"Turn {self.figures['runs']}.", checks.whole_lines(self.log), set(self.project.logs)
        self.started.clear()
        self.process = self.project.spawn("-p", prompt, "--json", "--yes", *(["-c"] if self.log else []))
        self.started.set()
        if mishap == "early kill":
            self._kill_in(self.chance)
        try:
            out, errors = self.process.communicate(timeout=150)
        finally:
            self.process.kill()
        if self.timer:
            self.timer.cancel()
        self.log = self.log or next(iter(set(self.project.logs) - logs), None)
        events = [json.loads(line) for line in out.split("\n")[:-1]]
        try:
            self._check_ending(errors)
            self._check(before, events, prompt)
        except AssertionError as error:
            raise AssertionError(f"{error}\nSeed {self.seed}, {prompt} Mishap: {mishap}.\n{errors}") from error

    def _check_ending(self, errors):
        status = self.process.returncode
        assert "Traceback" not in errors, "crashed"
        assert status in (0, {"none": 0, "full disk": 1}.get(self.mishap, -9)), f"exit status {status}"
        assert status != 1 or "Free some space" in errors, "a full disk was not named, with its remedy"
        self.figures.update({"ended by a kill": status == -9, "ended by a full disk": status == 1})

    def _check(self, before, events, prompt):
        root = self.project.root
        checks.no_process_is_left(root, self.children)
        exchanges, self.server.exchanges = self.server.exchanges, []
        checks.nothing_acknowledged_is_lost(before, checks.whole_lines(self.log), events, exchanges and prompt)
        checks.no_file_is_half_written(root)
        checks.each_call_ran_at_most_once(root, self.model.void, events)
        checks.no_descriptor_leaks(self.counts)
        checks.no_break_is_undeclared(self.turns, exchanges)
        self.figures.update(event["cause"] for event in events if event["type"] == "break")
        self.figures.update(requests=len(exchanges), overflows=sum(map(checks.overflowed, exchanges)))
        results = [event["text"] for event in events if event["type"] == "tool_end"]
        self.figures.update({"calls": len(results), "saves refused": sum("not written: File" in r for r in results)})

    def _reply(self, exchange):
        if exchange.source != "turn":
            return "A summary: files were read and written, and commands were run."
        self.started.wait()
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):  # it has just been killed
            pid = self.process.pid
            self.counts.append((len(os.listdir(f"/proc/{pid}/fd")), self.model.lingering))
            self.children.update(child for child, parent, _ in checks.processes() if parent == pid)
            if self.left == self.strikes_at:
                self.strikes_at = None
                self._strike()
        faults = self.model.faults.total()
        reply = self.model.reply(last=self.left <= 1)
        if self.model.faults.total() == faults:
            self.left -= 1
            self.figures["steps"] += 1
        return reply

    def _strike(self):
        if self.mishap == "kill":
            self._kill_in(self.chance * 0.08)
        elif self.mishap == "full disk":
            log = max(self.project.logs, key=os.path.getmtime)
            room = log.stat().st_size + int(self.chance**2 * 30_000)
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (room, room))

    def _kill_in(self, seconds):
        self.timer = threading.Timer(seconds, self.process.kill)
        self.timer.start()


def soak(folder, steps, seed):
    """The figures of all dialects, which run side by side."""
    with ThreadPoolExecutor() as pool:
        shares = pool.map(lambda dialect: Soak(folder, dialect, seed).run(steps / len(PROVIDERS)), PROVIDERS)
        return sum(shares, Counter())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, count in sorted(soak(Path(scratch), args.steps, args.seed).items()):
            print(f"{count:>7,}  {name}")
    print("Every invariant held.")
