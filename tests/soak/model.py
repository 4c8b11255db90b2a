"""A seeded model whose every call leaves a numbered trace, behind a provider that fails now and then."""

import re
from collections import Counter

from harness import numbered
from keepwarm.bench.server import Call, Fail, Say

SOURCES = [f"source{n}.txt" for n in range(12)]
SLOT = "the next mark goes here\n"
# Larger than a session's log and quick to compress, so that a size limit can strike this file and nothing else.
BALLAST = "ballast, the same in every line of it, to make the saving of this file take a while\n" * 25_000


def furnish(project):
    for name in SOURCES:
        project.write(name, numbered(90, name))
    project.write("marks.txt", SLOT + BALLAST)
    (project.root / "ran").mkdir()


def written(serial):
    return numbered(40, f"version {serial}")


class Model:
    def __init__(self, random):
        self.random = random
        self.serial = 0
        self.void = set()  # calls in replies that were cut off, which must never run
        self.lingering = 0  # commands that were told to stay in the background
        self.faults = Counter()
        self._failed = 0

    def reply(self, last):
        """The next reply or failure. The `last` reply of a turn makes no call."""
        first = self.serial + 1
        calls = [] if last else [self._call() for _ in range(self.random.choice([1, 1, 1, 2, 3]))]
        self.serial += 1
        text = f"Reply {self.serial}."
        faults = ["none", "429", "529", "dropped stream", "short stream"]
        fault = self.random.choices(faults, [88, 3, 1, 4, 4])[0] if self._failed < 3 else "none"
        self._failed = 0 if fault == "none" else self._failed + 1
        if fault == "none":
            return Say(text, calls, reasoning=self.random.choice(["", f"Thought {self.serial}."]))
        self.faults[fault] += 1
        self.void.update(range(first, self.serial))
        if fault.isdecimal():
            return Fail(int(fault), "Busy.", headers={"retry-after-ms": "1"})
        return Say(text, calls, restream=_cut(self.random.random(), drop=fault == "dropped stream"))

    def _call(self):
        self.serial += 1
        serial, pick = self.serial, self.random.choice
        trace = f"echo >> ran/{serial}"
        kinds = ["read", "write", "edit", "shell", "flood", "orphan", "job"]
        kind = self.random.choices(kinds, [30, 15, 15, 30, 6, 2, 2])[0]
        self.lingering += kind in ("orphan", "job")
        name, arguments = {
            "read": ("read", {"path": pick(SOURCES)}),
            "write": ("write", {"path": f"written{serial % 4}.txt", "content": written(serial)}),
            "edit": ("edit", {"path": "marks.txt", "old": SLOT, "new": f"{serial}\n{SLOT}"}),
            "shell": ("shell", {"command": f"{trace}; seq {serial} {serial + pick([3, 400])}; sleep 0.01"}),
            "flood": ("shell", {"command": f"{trace}; seq 30000"}),
            "orphan": ("shell", {"command": f"{trace}; sleep 120 &"}),
            "job": ("shell", {"command": f"{trace}; sleep 120", "background": True}),
        }[kind]
        return Call(name, arguments, id=f"call_{serial}")


def _cut(share, drop):
    """Ends a stream in the middle of any event up to the one that would finish the reply."""

    def restream(events):
        ending = re.compile(r'"finish_reason": ?"|"message_delta"|"response.completed"')
        final = next(n for n, event in enumerate(events) if ending.search(event))
        whole = "".join(events[: final + 1]).rstrip()
        yield whole[: int(len(whole) * share**0.3)]  # mostly late, when the calls have come in full
        if drop:
            raise ConnectionError

    return restream
