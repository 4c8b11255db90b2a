"""The real program in a pseudo-terminal, and the screen that a user would see."""

import os
import re
import select
import termios
import time

import pexpect
import pyte

from harness import COMMAND

ENTER, ESC, UP, DOWN, TAB, SHIFT_TAB = "\r", "\x1b", "\x1b[A", "\x1b[B", "\t", "\x1b[Z"
CTRL_C, CTRL_D, CTRL_G, CTRL_J, CTRL_O, CTRL_R, CTRL_U = "\x03", "\x04", "\x07", "\n", "\x0f", "\x12", "\x15"
IDLE, ANSWERABLE = "❯ Say what to do", "Enter to answer"
_FRAME_BEGINS, _FRAME_ENDS = b"\x1b[?2026h", b"\x1b[?2026l"


class _Screen(pyte.Screen):
    """Keeps the rows that scroll away. pyte has no dim text, so that is recorded as blinking."""

    def __init__(self, columns, lines):
        super().__init__(columns, lines)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()

    def select_graphic_rendition(self, *attrs, **more):
        super().select_graphic_rendition(*(5 if attr == 2 else attr for attr in attrs), **more)


class Terminal:
    def __init__(self, project, *args, columns=100, rows=40, patience=60):
        self._patience = patience
        self.screen = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self._unfinished = b""
        self._on_frame = None
        self.raw = b""
        env = {"TERM": "xterm-256color"} | project.env
        self.child = pexpect.spawn(
            COMMAND[0], [*COMMAND[1:], *args], cwd=project.root, env=env, dimensions=(rows, columns)
        )
        os.set_blocking(self.child.child_fd, False)

    @property
    def visible(self):
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip()

    @property
    def text(self):
        return "\n".join([*self.screen.scrollback, self.visible])

    @property
    def words(self):
        """All of the text, however it is wrapped."""
        return " ".join(self.text.split())

    @property
    def meter(self):
        return " ".join(self.visible.rpartition("─\n")[2].split())

    @property
    def is_sane(self):
        """Whether a shell could take the terminal over as it is."""
        flags = termios.tcgetattr(self.child.child_fd)[3]
        pastes_off = self.raw.rfind(b"\x1b[?2004l") >= self.raw.rfind(b"\x1b[?2004h")
        return bool(flags & termios.ECHO and flags & termios.ICANON and pastes_off and not self.screen.cursor.hidden)

    def type(self, keys):
        data = memoryview(keys.encode())
        while data:
            readable, writable, _ = select.select([self.child.child_fd], [self.child.child_fd], [], 60)
            assert readable or writable, "the program takes no input"
            if readable:
                self._read()
            if writable:
                data = data[os.write(self.child.child_fd, data[:4096]) :]

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def until(self, condition, what="a condition"):
        deadline = time.monotonic() + self._patience
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.text}"
            self._read()

    def sees(self, *texts):
        for text in texts:
            self.until(lambda text=text: text in self.words, repr(text))

    def idle(self):
        self.until(lambda: IDLE in self.visible, "the prompt")

    def send(self, line):
        """Enter a line, and wait until it has been taken up."""
        echo = f"❯ {line}"[:30].rstrip()
        before = self.words.count(echo)
        self.type(line + ENTER)
        self.until(lambda: self.words.count(echo) > before and echo not in self._input, repr(echo))

    def do(self, line):
        self.send(line)
        self.idle()

    def answer(self, keys=""):
        self.until(lambda: ANSWERABLE in self.visible, "a question")
        # The next question may be up before this process looks again, so each frame is looked at.
        frames = []
        self._on_frame = lambda: frames.append(ANSWERABLE in self.visible)
        self.type(keys + ENTER)
        self.until(lambda: not all(frames), "the question to go")
        self._on_frame = None

    def pick(self, title, keys=""):
        self.until(lambda: title in self.visible, repr(title))
        self.type(keys + ENTER)

    def holds(self, text):
        self.until(lambda: text in self._input, f"{text!r} in the input")

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def ended(self):
        self.until(lambda: not self.child.isalive(), "the program to end")
        while self._read():
            pass
        return self.child.exitstatus

    def quit(self):
        self.type(CTRL_D)
        assert self.ended() == 0

    def close(self):
        self.child.close(force=True)

    @property
    def _input(self):
        return "❯" + self.visible.rpartition("\n──")[0].rpartition("❯")[2]

    def _read(self):
        """Like a terminal, show only whole frames."""
        try:
            data = (
                os.read(self.child.child_fd, 1 << 16) if select.select([self.child.child_fd], [], [], 0.02)[0] else b""
            )
        except OSError:  # the program has ended
            data = b""
        self.raw += data
        pending = self._unfinished + data
        begins = pending.rfind(_FRAME_BEGINS)
        cut = begins if begins > pending.rfind(_FRAME_ENDS) else len(pending)
        for frame in filter(None, re.split(b"(?=%s)" % re.escape(_FRAME_BEGINS), pending[:cut])):
            self._stream.feed(frame)
            if self._on_frame:
                self._on_frame()
        self._unfinished = pending[cut:]
        return data
