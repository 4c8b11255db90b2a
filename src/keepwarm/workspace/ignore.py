"""Patterns in .gitignore syntax, matched as git does: against one entry, and the last line that matches decides.

Libraries also match a pattern against the folders above a path, which disagrees with git once `!` is used.
"""

import re
from contextlib import suppress

_PIECE = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\*+|.", re.DOTALL)
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": r"\s"}


class Patterns:
    """The lines of one file."""

    def __init__(self, lines: tuple[str, ...]) -> None:
        self._lines = lines
        by_name: list[str] = []
        by_path: list[str] = []
        for number, line in reversed(list(enumerate(lines))):
            glob = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
            if glob.strip("/") and not line.startswith("#"):
                with suppress(re.error):  # Git, too, passes over a line that makes no sense.
                    (by_path if "/" in glob[:-1] else by_name).append(f"{_translate(glob)}(?P<line{number}>)")
        # One expression for all lines: trying them in turn would be most of the cost of a walk.
        self._name, self._path = (re.compile("|".join(each) or "(?!)", re.DOTALL) for each in (by_name, by_path))

    def verdict(self, path: str) -> bool | None:
        """True if matched, False if excepted with `!`, None if no line applies. A folder's path ends in a slash."""
        matches = self._name.fullmatch(path, path.rfind("/", 0, -1) + 1), self._path.fullmatch(path)
        numbers = [int(match.lastgroup.removeprefix("line")) for match in matches if match and match.lastgroup]
        return not self._lines[max(numbers)].startswith("!") if numbers else None


def _translate(glob: str) -> str:
    *folders, last = glob.strip("/").split("/")
    above = "".join("(?:[^/]+/)*" if folder == "**" else f"{_segment(folder)}/" for folder in folders)
    return above + (".*[^/]" if last == "**" else f"(?=[^/]){_segment(last)}") + ("/" if glob[-1] == "/" else "/?")


def _segment(glob: str) -> str:
    runs = [""]
    for piece in _PIECE.findall(glob):
        if piece[0] == "*":
            runs.append("")
        elif piece[0] == "[" and len(piece) > 2:
            runs[-1] += _bracket(piece[1:-1])
        else:
            runs[-1] += "[^/]" if piece == "?" else re.escape(piece[-1])
    # Text between two stars takes its first occurrence for good, so that many stars cannot make matching slow.
    middle = "".join(f"(?>[^/]*?{run})" for run in runs[1:-1])
    return runs[0] + (f"{middle}[^/]*{runs[-1]}" if len(runs) > 1 else "")


def _bracket(body: str) -> str:
    negated = body[0] in "!^"
    members = re.sub(
        r"\[:(\w+):\]|\\?([^-])", lambda m: _CLASSES.get(m[1], "") if m[1] else re.escape(m[2]), body[negated:]
    )
    return re.compile(f"(?!/)[{'^' * negated}{members}]").pattern  # Compiling refuses a range that runs backwards.
