"""What every agent's transcript is read into: its requests, each linked to the one that it went on from.

A transcript is a tree. After requests a, b and c, a rewind makes d go on from a:

    a - b - c
     \\
      d

All four were billed, and d can only be expected to read from the cache what a had sent.
"""

from collections.abc import Hashable
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.prompt.usage import Usage

Count = Annotated[int, Meta(ge=0, lt=2**53)]
_LAST_TIME = 1e11  # seconds since 1970, as far as a calendar goes


class Position(Struct, frozen=True):
    """A point in a conversation, as the next request will find it."""

    after: "TranscriptStep | None" = None
    asked: bool = False  # the user has spoken since that step
    compacted: bool = False  # a summary has replaced the context since
    awaited: str = ""  # in place of `after`: the id of an earlier line that has not been read yet

    def with_question(self) -> "Position":
        return Position(self.after, True, self.compacted, self.awaited)

    def with_summary(self) -> "Position":
        return Position(self.after, self.asked, True, self.awaited)


START = Position()


class TranscriptStep(Struct, eq=False, kw_only=True):
    """One request that was answered."""

    key: Hashable  # the same in every file that holds a copy of it
    origin: Position
    time: float | None
    model: str
    usage: Usage
    long: float = 0  # the share of its writes that asked for the long lifetime
    source: str = "turn"
    side: bool = False  # nothing goes on from it, and what it shared with its origin is not known
    copied: bool = False  # made, and paid for, by the session that this one was forked from
    calls: list[ToolUse] = []


class AgentTranscript(Struct, kw_only=True):
    agent: str
    session: str
    project: str = ""
    steps: list[TranscriptStep] = []
    opening: int | None = 0  # characters that the user wrote before the first step; None if it begins midway
    tools: dict[str, int] = {}  # characters in each tool's definition, where the agent records them
    missing_parents: int = 0
    cycles: int = 0
    missing_subagents: int = 0


class LineTree:
    """The position after each line of a file whose lines name their parents. A parent may come later, or never."""

    def __init__(self) -> None:
        self.positions: dict[str, Position] = {}

    def after(self, line: str | None) -> Position:
        if not line:
            return START
        return self.positions.get(line) or Position(awaited=line)

    def settle(self, transcript: AgentTranscript) -> None:
        """Link the steps whose parents came later. One whose parent is missing, or is its own child, starts cold."""
        waiting = [step for step in transcript.steps if step.origin.awaited]
        for step in waiting:
            step.origin = self._followed(step.origin, transcript)
        rooted: set[TranscriptStep] = set()
        for step in waiting:
            _cut_cycle(step, rooted, transcript)

    def _followed(self, position: Position, transcript: AgentTranscript) -> Position:
        passed: set[str] = set()
        asked = position.asked
        compacted = position.compacted
        while position.awaited in self.positions and position.awaited not in passed:
            passed.add(position.awaited)
            position = self.positions[position.awaited]
            asked = asked or position.asked
            compacted = compacted or position.compacted
        if position.awaited in passed:
            transcript.cycles += 1
        elif position.awaited:
            transcript.missing_parents += 1
            transcript.opening = None
        return Position(position.after, asked, compacted)


def _cut_cycle(step: TranscriptStep, rooted: set[TranscriptStep], transcript: AgentTranscript) -> None:
    path: dict[TranscriptStep, None] = {}
    current: TranscriptStep | None = step
    while current is not None and current not in rooted and current not in path:
        path[current] = None
        current = current.origin.after
    if current is not None and current in path:
        current.origin = Position(asked=current.origin.asked)
        transcript.cycles += 1
    rooted.update(path)


def moment(stamp: object) -> float | None:
    """Seconds since 1970, from an ISO time or from milliseconds."""
    try:
        if isinstance(stamp, str):
            seconds = datetime.fromisoformat(stamp).timestamp()
        elif isinstance(stamp, int | float):
            seconds = stamp / 1000
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < _LAST_TIME else None


def in_order_of_time(steps: list[TranscriptStep]) -> None:
    """Merge the steps of several files."""
    if all(step.time is not None for step in steps):
        steps.sort(key=lambda step: step.time or 0)
