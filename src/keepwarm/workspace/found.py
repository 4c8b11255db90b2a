"""A file that Keepwarm or another agent would act on, and what became of it here."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

FileKind = Literal[
    "instructions", "import", "rule", "settings", "mcp", "hooks", "skill", "command", "subagent", "other"
]


class FoundFile(Struct, frozen=True):
    path: Path
    kind: FileKind
    used: bool  # in whole or in part
    remark: str = ""  # in full sentences; a start does not repeat it
    tokens: int = 0  # estimated: what it adds to each request
    withheld: tuple[str, ...] = ()  # what it would set or start if the project were trusted
    left_out: tuple[str, ...] = ()  # what another agent would act on and we do not, each with its cause

    @property
    def state(self) -> str:
        if not self.used:
            return "unused"
        return "in part" if self.withheld or self.left_out else "used"

    @property
    def why(self) -> str:
        return " ".join(self.why_lines)

    @property
    def why_lines(self) -> list[str]:
        lines = [self.remark] if self.remark else []
        lines += [f"Left out, as the project is not trusted: {part}." for part in self.withheld]
        lines += [f"Left out: {part}." for part in self.left_out]
        if not lines and not self.used:
            return ["There is nothing in it to act on."]
        return lines


def the_settings(keys: Sequence[str]) -> list[str]:
    """One entry of `left_out` for all of a file's settings that have no meaning here."""
    if not keys:
        return []
    noun = "setting" if len(keys) == 1 else "settings"
    return [f"the {noun} {', '.join(keys)}"]


def one_for_each_path(files: Iterable[FoundFile]) -> list[FoundFile]:
    """Several readers may report on one file, such as its rules and its hooks."""
    merged: dict[Path, FoundFile] = {}
    for file in files:
        first = merged.get(file.path)
        merged[file.path] = _both(first, file) if first else file
    return list(merged.values())


def _both(first: FoundFile, second: FoundFile) -> FoundFile:
    remarks = dict.fromkeys([first.remark, second.remark])
    return FoundFile(
        first.path,
        first.kind,
        used=first.used or second.used,
        remark=" ".join(remarks).strip(),
        tokens=first.tokens + second.tokens,
        withheld=tuple(dict.fromkeys(first.withheld + second.withheld)),
        left_out=tuple(dict.fromkeys(first.left_out + second.left_out)),
    )


def short_name(path: Path, root: Path, home: Path) -> str:
    """A path as a user who is in `root` would write it."""
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    if path.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    return str(path)
