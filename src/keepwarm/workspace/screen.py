"""A command's output as a terminal would leave it: no colour codes, and only the last frame of a progress bar.

`"\\x1b[32m10%\\r50%\\r100%\\x1b[0m\\n"` becomes `"100%\\n"`. Unlike a terminal, this keeps text that is not being
redrawn, such as a file whose lines end in CR, or what came before the screen was cleared.
"""

from keepwarm import regex

_ROWS = 100  # that the cursor can go back to
_LONGEST_LINE = 1 << 18  # characters held while a line is unfinished
_FEW_FRAMES = 4

_COLOUR = regex.lazy(r"\x1b\[[0-9;:]*m(?:\x1b\[K(?=[^\r\n]))?")  # grep and gcc follow each colour with an erase
_ESCAPE = regex.lazy(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])|\x07")
_TO_FIRST_COLUMN = regex.lazy(r"\x1b\[(?:[01]?G|\d{2,}D)")
_ERASE = regex.lazy(r"\x1b\[[012]?K")
_MOVE = regex.lazy(r"(\n|\x1b\[\d{0,4}[ABEF]|\x1b\[0?J)")
_GOES_BACK = regex.lazy(r"[\r\b]|\x1b\[\d*[ABDEFGJ]")
_COUNTER = regex.lazy(r"\d ?%|\d ?/ ?\d")
_NOT_LETTERS = regex.lazy(r"[\W\d_]+")


class OutputCleaner:
    """Takes output in pieces of any size, and gives back what can no longer change.

    If `prompt` is set, lines are given back at once until the cursor is first seen to move up.
    """

    def __init__(self, *, prompt: bool = False) -> None:
        self._rows_held = 0 if prompt else _ROWS
        self._rows: list[str] = []  # finished lines
        self._above = 0  # how far the cursor is above the line that follows them
        self._line = ""  # as it came, since the last line break
        self._flushed_line = False  # The start of this line has been given back already.

    def feed(self, text: str) -> str:
        opening = self._after_flush(text)
        finished, newline, self._line = (self._line + text).rpartition("\n")
        if newline:
            self._draw(finished + newline)
        surplus = max(len(self._rows) - max(self._rows_held, self._above), 0)
        settled = opening + self._release(surplus)
        if len(self._line) > _LONGEST_LINE:
            settled += self._shorten_line()
        return settled

    def flush(self) -> str:
        """All that is held, with the unfinished line as it stands."""
        *moves, rest = _MOVE.split(self._line)
        self._line = ""
        if moves:
            self._draw("".join(moves))
        line = _shown(rest, ended=False)
        if self._above and line:
            self._rows[-self._above] = line
            line = ""
        self._above = 0
        self._flushed_line = self._flushed_line or bool(line)
        return self._release(len(self._rows)) + line

    def _after_flush(self, text: str) -> str:
        """A new frame of a line that was flushed goes on a line of its own."""
        is_redrawn = self._flushed_line and text.startswith("\r") and not text.startswith("\r\n")
        self._flushed_line = False
        return "\n" if is_redrawn else ""

    def _release(self, count: int) -> str:
        released = "".join(f"{row}\n" for row in self._rows[:count])
        del self._rows[:count]
        return released

    def _shorten_line(self) -> str:
        earlier, _, last = self._line.rpartition("\r")
        shown = _shown(earlier, ended=False)
        if "\n" in shown or len(shown) + len(last) > _LONGEST_LINE // 2:
            return self.flush()
        self._line = f"\r{shown}\r{last}"
        return ""

    def _draw(self, text: str) -> None:
        if not self._above and not _has_controls(text):
            self._append(text)
            return
        text = _COLOUR.sub("", text).replace("\r\n", "\n")
        if not self._above and not _GOES_BACK.search(text):
            self._append(_ESCAPE.sub("", text))
            return
        pieces = _MOVE.split(text)
        for written, move in zip(pieces[::2], pieces[1::2], strict=False):
            self._write(written, ends_line=move == "\n")
            self._move(move)

    def _append(self, lines: str) -> None:
        """Most output only goes forward. What is out of the cursor's reach need not be split into rows."""
        self._rows += lines.removesuffix("\n").rsplit("\n", _ROWS)

    def _write(self, written: str, *, ends_line: bool) -> None:
        line = _shown(written, ended=True)
        if self._above:
            if line or _ERASE.search(written):
                self._rows[-self._above] = line
        elif line or ends_line:
            self._rows.append(line)
            self._above = 1

    def _move(self, move: str) -> None:
        count = 1 if move == "\n" else int(move[2:-1] or 1)
        if move.endswith(("A", "F")):
            self._rows_held = _ROWS
            self._above = min(self._above + count, len(self._rows), _ROWS)
        elif move.endswith("J"):  # It erases from the cursor down.
            del self._rows[len(self._rows) - self._above :]
            self._above = 0
        else:
            self._above = max(self._above - count, 0)


def _has_controls(text: str) -> bool:
    """On a flood of plain output, four plain searches are many times faster than one regular expression."""
    return any(control in text for control in "\x1b\r\b\x07")


def _shown(line: str, *, ended: bool) -> str:
    """What is left of text that was written without moving to another row."""
    if not _has_controls(line):
        return line
    line = _TO_FIRST_COLUMN.sub("\r", line)
    is_redrawn = line.startswith("\r") or _ERASE.search(line) is not None
    frames = [_without_backspaces(frame) for frame in _ESCAPE.sub("", line).split("\r")]
    drawn = [frame for frame in frames if frame.strip()]
    if len(drawn) <= 1:
        return "".join(drawn)
    if is_redrawn or (ended and len(drawn) <= _FEW_FRAMES) or _look_like_progress(drawn):
        return drawn[-1]
    return "\n".join(frames)


def _look_like_progress(frames: list[str]) -> bool:
    """Most have a counter, or most differ from others only in their figures and signs."""
    counting = sum(_COUNTER.search(frame) is not None for frame in frames)
    wordings = {_NOT_LETTERS.sub("", frame) for frame in frames}
    return counting > len(frames) / 2 or len(wordings) <= max(len(frames) / 4, 1)


def _without_backspaces(frame: str) -> str:
    if "\b" not in frame:
        return frame
    cells: list[str] = []
    cursor = 0
    for character in frame:
        if character == "\b":
            cursor = max(cursor - 1, 0)
        else:
            cells[cursor : cursor + 1] = character
            cursor += 1
    return "".join(cells)
