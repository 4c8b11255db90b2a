import threading

import pytest
from ui.terminal import Terminal

from keepwarm.bench.server import Say


@pytest.fixture
def start(project):
    """Starts Keepwarm in a terminal, and waits for its prompt unless `ready=False`."""
    opened = []

    def started(*args, ready=True, **size):
        opened.append(Terminal(project, *args, **size))
        if ready:
            opened[-1].idle()
        return opened[-1]

    yield started
    for terminal in opened:
        terminal.close()
        assert "fault in Keepwarm" not in terminal.words and "Traceback" not in terminal.text, terminal.text


class Held:
    """A reply whose stream stops short of its end until it is released."""

    def __init__(self):
        self._released = threading.Event()
        self.release = self._released.set

    def __call__(self, text="", calls=()):
        def restream(events):
            yield from events[:-2]
            self._released.wait(120)
            yield from events[-2:]

        return Say(text, calls, restream=restream)


@pytest.fixture
def held(server):
    made = Held()
    yield made
    made.release()
