"""The lines around a search's matches. As in grep, a match is `12:text`, and a line beside it `11-text`."""

from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace import text
from keepwarm.workspace.matching import LINE_CHARS, Hit

MOST = 100  # lines on each side


class Neighbours:
    """Takes the matches in order, and gives each line around them once."""

    def __init__(self, before: int, after: int) -> None:
        if not (0 <= before <= MOST and 0 <= after <= MOST):
            raise ToolError(f"context is from 0 to {MOST} lines on each side. Read the file for more.")
        self.too_large = 0  # files that could not be loaded
        self._before = before
        self._after = after
        self._path = ""
        self._lines: list[str] = []
        self._given = 0  # the number of the last line that has been shown
        self._owed = 0  # and of the last one that belongs after the newest match

    def up_to(self, hit: Hit) -> list[str]:
        """The rows that go before a match that is being shown."""
        if not (self._before or self._after):
            return []
        if hit.path != self._path:
            self._open(hit.path)
        rows = self._rows(max(hit.number - self._before, self._given + 1), hit.number - 1)
        self._given = hit.number
        self._owed = hit.number + self._after
        return rows

    def rest(self, until: Hit | None) -> list[str]:
        """The rows that go after the last match, short of the next one."""
        last = self._owed
        if until and until.path == self._path:
            last = min(last, until.number - 1)
        rows = self._rows(self._given + 1, last)
        self._given = max(self._given, last)
        self._owed = 0
        return rows

    def _open(self, path: str) -> None:
        self._path = path
        self._given = 0
        try:
            self._lines = text.load(Path(path), path).lines
        except ToolError:
            self._lines = []
            self.too_large += 1

    def _rows(self, first: int, last: int) -> list[str]:
        lines = enumerate(self._lines[first - 1 : last], first)
        return [f"{number}-{text.clip(line, LINE_CHARS)}" for number, line in lines]
