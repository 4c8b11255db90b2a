"""pi: one file for each session.

- From version 2, `id` and `parentId` make a tree. Before that, each line follows the last.
- A fork's header names its parent. The entries that it copied keep their times, so they are older than the header.
- Renewals of the cache, summaries and a tool's own requests have counts too, outside the replies.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, field

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.doctor.transcripts.lines import NOTHING, LineDecoder, Opener, OpenFile
from keepwarm.doctor.transcripts.steps import START, AgentTranscript, Count, LineTree, Position, TranscriptStep, moment
from keepwarm.prompt.usage import Usage

AGENT = "pi"
_SUMMARIES = ("compaction", "branch_summary")


class _Counts(Struct, rename="camel", gc=False):
    input: Count = 0  # without the cached ones
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    output: Count = 0


class _Content(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    arguments: Raw = NOTHING
    text: Raw = NOTHING


class _Message(Struct, rename="camel", gc=False):
    role: str = ""
    model: str | None = None
    usage: _Counts | None = None
    tool_call_id: str | None = None
    content: str | list[_Content] | None = None

    @property
    def characters(self) -> int:
        if isinstance(self.content, list):
            return sum(len(part.text) for part in self.content)
        return len(self.content or "")


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | UnsetType | None = UNSET
    timestamp: Any = None
    cwd: str | None = None
    branched_from: Any = None
    parent_session: Any = None
    kind: Any = None
    model: str | None = None
    usage: _Counts | None = None
    message: _Message | None = None


_LINES = LineDecoder(AGENT, _Line, lambda line: line.get("type") in ("message", "usage", *_SUMMARIES))


def recognises(line: dict[str, Any]) -> bool:
    return line.get("type") == "session" and "cwd" in line


def read(file: OpenFile, opener: Opener) -> Iterator[AgentTranscript]:
    reader = _EntryReader(file.path.stem)
    for line in _LINES.lines(file):
        reader.take(line)
    reader.tree.settle(reader.transcript)
    yield reader.transcript


class _EntryReader:
    def __init__(self, name: str) -> None:
        self.transcript = AgentTranscript(agent=AGENT, session=name)
        self.tree = LineTree()
        self.tree.positions["start"] = START
        self._latest = "start"  # the id of the last line that had one
        self._id = name
        self._model = ""
        self._forked_at: float | None = None
        self._calls: dict[str | None, ToolUse] = {}

    def take(self, line: _Line) -> None:
        position = self.tree.after(self._latest if line.parent_id is UNSET else line.parent_id)
        if line.message and line.type == "message":
            position = self._message(line, line.message, position)
        elif line.type == "usage":
            self._add(line, line.usage, position, "keepalive" if line.kind == "cache_warm" else "aside")
        elif line.type in _SUMMARIES:
            self._add(line, line.usage, position, "compaction")
            position = position.with_summary()
        elif line.type == "session":
            self._id = line.id or self._id
            self.transcript.project = line.cwd or ""
            if line.branched_from or line.parent_session:
                self._forked_at = moment(line.timestamp)
        self._latest = line.id or self._latest
        self.tree.positions[self._latest] = position

    def _message(self, line: _Line, message: _Message, position: Position) -> Position:
        if message.role == "assistant":
            return self._reply(line, message, position)
        if message.role == "user":
            if not self.transcript.steps and self.transcript.opening is not None:
                self.transcript.opening += message.characters
            return position.with_question()
        if call := self._calls.pop(message.tool_call_id, None):
            call.size = message.characters
        self._add(line, message.usage, position, "aside")
        return position

    def _reply(self, line: _Line, message: _Message, position: Position) -> Position:
        self._model = message.model or ""
        step = self._add(line, message.usage, position, "turn")
        if step is None:
            return position
        for part in message.content if isinstance(message.content, list) else ():
            if part.type == "toolCall":
                call = self._calls[part.id] = ToolUse(part.name, part.arguments.copy())
                step.calls.append(call)
        return Position(step)

    def _add(self, line: _Line, counts: _Counts | None, origin: Position, source: str) -> TranscriptStep | None:
        if counts is None:
            return None
        prompt = counts.input + counts.cache_read + counts.cache_write
        if not prompt:  # the request failed, or was interrupted
            return None
        time = moment(line.timestamp)
        step = TranscriptStep(
            key=(self._id, line.id, time, prompt),
            origin=origin,
            time=time,
            model=line.model or self._model,
            usage=Usage(prompt, counts.cache_read, counts.cache_write, counts.output),
            long=min((counts.cache_write_1h or 0) / max(counts.cache_write, 1), 1),
            source=source,
            side=source != "turn",
            copied=self._forked_at is not None and time is not None and time < self._forked_at,
        )
        self.transcript.steps.append(step)
        return step
