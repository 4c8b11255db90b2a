"""Keepwarm under everything that can go wrong at once, and beside many of itself."""

import re
import sys
import threading

import pytest
from soak import checks
from soak.run import soak

from harness import PROVIDERS, wait_for
from keepwarm.bench.server import Call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")


def test_no_failure_of_provider_disk_or_process_does_harm(tmp_path):
    figures = soak(tmp_path, steps=210, seed=1)
    wanted = {"429", "dropped stream", "short stream", "overflows", "ended by a kill", "ended by a full disk"}
    assert wanted | {"fold", "compact"} <= figures.keys()


def test_fifty_sessions_run_at_once_in_one_project(project, server):
    count = 50
    everyone = threading.Event()
    project.write("shared.txt", "".join(f"<{n}> waits\n" for n in range(count)))

    def script(exchange):
        n = re.search(r"You are number (\d+)", exchange.text)[1]
        if exchange.results:
            return f"Number {n} is done."
        everyone.wait()
        return [
            Call("edit", {"path": "shared.txt", "old": f"<{n}> waits", "new": f"<{n}> was here"}),
            Call("write", {"path": f"new/{n}.txt", "content": n}),
            Call("shell", {"command": f"echo {n} >> tally"}),
        ]

    server.script, running = script, []
    for n in range(count):
        project.speak(list(PROVIDERS)[n % len(PROVIDERS)])
        running.append(project.spawn("-p", f"You are number {n}.", "--yes"))
    wait_for(lambda: len(server.exchanges) == count or any(p.poll() is not None for p in running), seconds=150)
    everyone.set()
    for n, (answer, errors) in enumerate([process.communicate() for process in running]):
        assert answer == f"Number {n} is done.\n", errors
    assert (project.root / "shared.txt").read_text() == "".join(f"<{n}> was here\n" for n in range(count))
    assert sorted(map(int, (project.root / "tally").read_text().split())) == list(range(count))
    assert {p.name: p.read_text() for p in project.root.glob("new/*")} == {f"{n}.txt": str(n) for n in range(count)}
    numbers = [set(re.findall(r"[Nn]umber (\d+)", log.read_text())) for log in project.logs]
    assert sorted(map(sorted, numbers)) == sorted([str(n)] for n in range(count))
    for n in range(count):
        first, second = (exchange for exchange in server.exchanges if f"You are number {n}." in exchange.text)
        assert second.extends(first)
    checks.no_process_is_left(project.root, ())
