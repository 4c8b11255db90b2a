"""What must hold after every run, however it ended. Logs are read as plain JSON, not by the code under test."""

import json
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from soak.model import BALLAST, SLOT, SOURCES, written


def whole_lines(log):
    data = log.read_bytes() if log else b""
    return data[: data.rfind(b"\n") + 1]


def nothing_acknowledged_is_lost(before, after, events, prompt):
    """`prompt` is the user's message if the provider has seen it."""
    assert after.startswith(before), "lost: the log no longer begins with what it held"
    records = [json.loads(line) for line in after[len(before) :].splitlines()]
    stored = {("user", r["text"]) for r in records if r["type"] == "user"}
    stored |= {(r["call"], r["text"]) for r in records if r["type"] == "result"}
    stored |= {("reply", p["text"]) for r in records for p in r.get("parts", ()) if p["type"] == "text"}
    told = {(e.get("id", "reply"), e["text"]) for e in events if e["type"] in ("reply", "tool_end")}
    told |= {("user", prompt)} if prompt else set()
    assert told <= stored, f"lost: {str(told - stored)[:300]}"


def no_file_is_half_written(root):
    for path in root.iterdir():
        if path.name == "marks.txt":
            assert path.read_text().endswith(SLOT + BALLAST), "half written: marks.txt"
        elif path.name not in ("ran", *SOURCES):
            text = path.read_text()
            serial = text.removeprefix("version ").partition(" ")[0]
            assert text == written(serial) or text.endswith(SLOT + BALLAST), f"half written: {path.name}"


def each_call_ran_at_most_once(root, void, events):
    runs = Counter(map(int, (root / "marks.txt").read_text().partition(SLOT)[0].split()))
    runs.update({int(path.name): path.stat().st_size for path in (root / "ran").iterdir()})
    assert not (twice := [serial for serial, count in runs.items() if count > 1]), f"ran twice: {twice}"
    assert not (cut := void & runs.keys()), f"ran although its reply was cut off: {cut}"
    for event in events:
        edited = event["type"] == "tool_end" and event["name"] == "edit" and not event["error"]
        assert not edited or runs[int(event["id"].removeprefix("call_"))], f"lost: the edit of {event['id']}"


def no_break_is_undeclared(turns, exchanges):
    """`turns` are the session's earlier requests, side requests apart. The new ones are added to it."""
    for exchange in exchanges:
        assert not exchange.objection or overflowed(exchange), f"refused: {exchange.objection}"
        # A summary is asked of the last request whose reply arrived, which only the client knows.
        parents = turns[-1:] if exchange.source == "turn" else turns[-8:]
        kept = not parents or any(map(exchange.extends, reversed(parents)))
        assert kept or "x-cache-break" in exchange.headers, f"undeclared break: {exchange}"
        if exchange.source == "turn":
            turns.append(exchange)


def overflowed(exchange):
    return any(words in (exchange.objection or "") for words in ("too long", "context length", "context window"))


def no_descriptor_leaks(counts):
    """`counts` has, for each request of one process, its open descriptors and its commands in the background."""
    # Each of those holds up to five. The rest is for the watchdog's pipe and a command that has just ended.
    excess = [count - counts[0][0] - 5 * lingering for count, lingering in counts]
    assert min(excess[-3:], default=0) <= 5, f"leaked descriptors: {excess}"


def no_process_is_left(root, children):
    deadline = time.monotonic() + 20  # after a kill, the watchdog has yet to start and do its work
    while left := [pid for pid, _, folder in processes() if pid in children or folder == str(root)]:
        assert time.monotonic() < deadline, f"leaked processes: {left}"
        time.sleep(0.02)


def processes():
    """The id, the parent and the working folder of each living process."""
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # it has ended, or is another user's
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            yield int(pid), int(parent), os.readlink(f"/proc/{pid}/cwd")
