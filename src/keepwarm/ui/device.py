"""The terminal itself: prompt_toolkit's input and output, adjusted for an inline program that streams."""

import sys
from contextlib import AbstractContextManager, suppress
from itertools import zip_longest

from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output.vt100 import Vt100_Output

from keepwarm.posix import has_input

ESC = Keys.F24  # stands for Esc pressed alone, which could otherwise not be told from the start of Alt and a key
_PASTE_BEGINS, _PASTE_ENDS = "\x1b[200~", "\x1b[201~"
_FRAME_BEGINS, _FRAME_ENDS = "\x1b[?2026h", "\x1b[?2026l"


class Keyboard(Vt100Input):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self.stdin_reader = _WholePastes(self.fileno())
        self._line_typed_ahead = False

    def raw_mode(self) -> AbstractContextManager[None]:
        self._line_typed_ahead = has_input(self.fileno(), 0)  # until now, only a whole line counts as input
        return super().raw_mode()

    def read_keys(self) -> list[KeyPress]:
        presses = super().read_keys()
        breaks = [index for index, press in enumerate(presses) if press.key == Keys.ControlJ]
        if self._line_typed_ahead and breaks:  # The terminal made a line feed of that Enter.
            presses[breaks[-1]] = KeyPress(Keys.Enter, "\r")
        self._line_typed_ahead = False
        return _with_lone_escapes(presses)

    def flush_keys(self) -> list[KeyPress]:
        return _with_lone_escapes(super().flush_keys())


def _with_lone_escapes(presses: list[KeyPress]) -> list[KeyPress]:
    marked = []
    for press, after in zip_longest(presses, presses[1:]):
        is_alone = after is None or after.key == Keys.Escape
        marked.append(KeyPress(ESC, "") if press.key == Keys.Escape and is_alone else press)
    return marked


class _WholePastes(PosixStdinReader):
    """Hands a paste over in one piece. The parser would search all of it again after every read."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, errors="replace")
        self._held: list[str] = []
        self._edge = ""  # a mark may straddle two reads
        self._pasting = False

    def read(self, count: int = 1 << 16) -> str:
        self._held.append(super().read(count))
        recent = self._edge + self._held[-1]
        self._edge = recent[1 - len(_PASTE_ENDS) :]
        begins = recent.rfind(_PASTE_BEGINS)
        ends = recent.rfind(_PASTE_ENDS)
        if begins != ends:
            self._pasting = begins > ends
        if self._pasting:
            return ""
        text, self._held = "".join(self._held), []
        return text


class Display(Vt100_Output):
    """Writes each frame at once, so that erasing and redrawing do not flicker."""

    _in_frame = False

    @property
    def responds_to_cpr(self) -> bool:
        return False  # the layout never needs to know where on the screen it is

    def begin_frame(self) -> None:
        self._in_frame = True
        self.write_raw(_FRAME_BEGINS)

    def end_frame(self) -> None:
        self._in_frame = False
        self.write_raw(_FRAME_ENDS)
        self.flush()

    def flush(self) -> None:
        if not self._in_frame:
            with suppress(OSError):  # the window was closed, and the session is being put away
                super().flush()
