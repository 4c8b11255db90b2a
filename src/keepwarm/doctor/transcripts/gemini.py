"""Gemini CLI: `chats/session-*.json` or `.jsonl`, with its subagents in `chats/<session id>/`.

- The older file is one object with all its messages. The newer has that header, then a message or a patch a line.
- A message may be written again under its id. The last one counts.
- `$rewindTo` takes a message and all after it out of the conversation. They were billed all the same.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.doctor.transcripts.lines import NOTHING, LineDecoder, Opener, OpenFile
from keepwarm.doctor.transcripts.steps import (
    START,
    AgentTranscript,
    Count,
    Position,
    TranscriptStep,
    in_order_of_time,
    moment,
)
from keepwarm.prompt.usage import Usage

AGENT = "Gemini CLI"


class _Counts(Struct, gc=False):
    input: Count = 0  # with the cached ones
    cached: Count = 0
    tool: Count | None = None  # prompt tokens of the provider's own tools, which `input` leaves out
    output: Count = 0  # without the thoughts
    thoughts: Count | None = None


class _ToolCall(Struct, gc=False):
    name: str = ""
    args: Raw = NOTHING
    result: Raw = NOTHING


class _Line(Struct, rename="camel"):
    """A header, a message or a patch."""

    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    messages: "list[_Line] | None" = None
    patch: "_Line | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str | None = None
    type: str = ""
    timestamp: Any = None
    model: str | None = None
    tokens: _Counts | None = None
    content: Raw = NOTHING
    tool_calls: list[_ToolCall] | None = None


_LINES = LineDecoder(AGENT, _Line, lambda line: any(key in line for key in ("tokens", "messages", "$set")))


def recognises(line: dict[str, Any]) -> bool:
    return "sessionId" in line and ("projectHash" in line or "startTime" in line) and "type" not in line


def read(file: OpenFile, opener: Opener) -> Iterator[AgentTranscript]:
    transcript = AgentTranscript(agent=AGENT, session=file.path.stem)
    chat = _ChatReader(transcript, "turn")
    chat.read(file)
    transcript.project = _project(file.path) or chat.project_hash[:12]
    folder = Path(chat.session_id).name
    if folder not in ("", ".."):
        for path in filter(Path.is_file, sorted((file.path.parent / folder).glob("*.json*"))):
            _ChatReader(transcript, "subagent").read(opener(path))
        in_order_of_time(transcript.steps)
    yield transcript


def _project(path: Path) -> str:
    """The folder of a project's chats lies beside a file that names the project."""
    for folder in path.parents[:3]:
        marker = folder / ".project_root"
        with suppress(OSError):
            if marker.is_file():
                return marker.read_text(encoding="utf-8", errors="replace").strip()
    return ""


class _ChatReader:
    def __init__(self, transcript: AgentTranscript, source: str) -> None:
        self.session_id = ""
        self.project_hash = ""
        self._transcript = transcript
        self._source = source
        self._position = START
        self._before: dict[str | None, Position] = {}  # each message
        self._steps: dict[str | None, TranscriptStep] = {}

    def read(self, file: OpenFile) -> None:
        for line in _LINES.lines(file):
            self._take(line.patch or line)

    def _take(self, line: _Line) -> None:
        self.session_id = line.session_id or self.session_id
        self.project_hash = line.project_hash or self.project_hash
        if line.kind == "subagent":
            self._source = "subagent"
        if line.rewind_to:
            self._position = self._before.get(line.rewind_to, START)
        for message in line.messages or ():
            self._message(message)
        if line.id:
            self._message(line)

    def _message(self, message: _Line) -> None:
        is_new = message.id not in self._before
        origin = self._before.setdefault(message.id, self._position)
        if message.type == "gemini" and message.tokens and message.tokens.input:
            self._reply(message, message.tokens, origin)
        elif is_new and message.type == "user" and self._source == "turn":
            if b'"functionResponse"' not in bytes(message.content)[:200]:
                self._position = self._position.with_question()
            if not self._transcript.steps and self._transcript.opening is not None:
                self._transcript.opening += len(message.content)

    def _reply(self, message: _Line, counts: _Counts, origin: Position) -> None:
        prompt = counts.input + (counts.tool or 0)
        usage = Usage(prompt, counts.cached, None, counts.output + (counts.thoughts or 0))
        step = self._steps.get(message.id)
        if step is None:
            step = TranscriptStep(
                key=(self.session_id, message.id),
                origin=origin,
                time=moment(message.timestamp),
                model=message.model or "",
                usage=usage,
                source=self._source,
            )
            self._steps[message.id] = step
            self._transcript.steps.append(step)
            self._position = Position(step)
        step.usage = usage
        step.calls = [ToolUse(call.name, call.args.copy(), len(call.result)) for call in message.tool_calls or ()]
