"""Claude Code: `<session>.jsonl`, and the files of its subagents and compactions.

- One reply takes several lines, each with its counts. The largest output is the final one.
- A subagent's replies stand inline, or in a file of its own. The session may repeat them in `progress` lines.
- A subagent's file may hold only the opening output count. The result of its call has the last request's final one.
- A fork copies its parent's lines, and stamps them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import replace

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.doctor.transcripts.lines import NOTHING, LineDecoder, Opener, OpenFile
from keepwarm.doctor.transcripts.steps import (
    START,
    AgentTranscript,
    Count,
    LineTree,
    Position,
    TranscriptStep,
    in_order_of_time,
    moment,
)
from keepwarm.prompt.usage import Usage

AGENT = "Claude Code"
_WITHOUT_SESSION = {"summary": "summary", "file-history-snapshot": "snapshot"}  # each kind, and a key that it has
_SESSION_ID = re.compile(rb'"sessionId":\s*"([\w-]+)"')


class _Lifetimes(Struct, gc=False):
    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None


class _Counts(Struct, gc=False):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation: _Lifetimes | None = None

    @property
    def prompt(self) -> int:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return (self.input_tokens or 0) + cached

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt, self.cache_read_input_tokens, self.cache_creation_input_tokens, self.output_tokens)

    @property
    def long(self) -> float:
        split = self.cache_creation
        if split is None or not split.ephemeral_1h_input_tokens:
            return 0
        return split.ephemeral_1h_input_tokens / (
            split.ephemeral_1h_input_tokens + (split.ephemeral_5m_input_tokens or 0)
        )


class _Content(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    content: Raw = NOTHING
    text: Raw = NOTHING


class _Message(Struct, gc=False):
    id: str | None = None
    model: str = ""
    usage: _Counts | None = None
    content: str | list[_Content | str] | None = None


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | UnsetType | None = UNSET
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    timestamp: Any = None
    cwd: str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    message: _Message | str | None = None
    # These take many shapes, so they are decoded apart, where a surprise costs no counts.
    tool_use_result: Raw = NOTHING
    data: Raw = NOTHING
    attachment: Raw = NOTHING
    shape: Raw = NOTHING

    @property
    def request(self) -> str | None:
        return self.request_id or self.request_ref


class _SubagentResult(Struct, rename="camel"):
    agent_id: str = ""
    usage: _Counts | None = None


class _Progress(Struct, rename="camel"):
    type: str = ""
    agent_id: str | None = None
    message: _Line | None = None


class _Half(Struct):
    model: str = ""
    usage: _Counts | None = None


class _ModelCall(Struct):
    """A side request, such as a compaction's. One line has what was sent, and a later one what came back."""

    source: str = ""
    sent: _Half | None = None
    came: _Half | None = None


class _Shape(Struct):
    tools: list[dict[str, Any]] = []


_LINES = LineDecoder(AGENT, _Line, lambda line: line.get("type") in ("assistant", "user"))


def recognises(line: dict[str, Any]) -> bool:
    kind = line.get("type")
    if not isinstance(kind, str):
        return False
    return "sessionId" in line or "parentUuid" in line or _WITHOUT_SESSION.get(kind) in line


def read(file: OpenFile, opener: Opener) -> Iterator[AgentTranscript]:
    reader = _SessionReader(file.path)
    reader.read(file)
    if not file.path.name.startswith("agent-"):
        for path in companions(file.path, reader.session_id):
            reader.read(opener(path))
    yield reader.finish()


def companions(path: Path, session_id: str = "") -> list[Path]:
    """The files of a session's subagents and side requests."""
    found: list[Path] = []
    for name in sorted({path.stem, Path(session_id).name} - {"", ".."}):
        folder = path.parent / name / "subagents"
        found += sorted(folder.rglob("agent-*.jsonl"))
        found += sorted(folder.glob("model-calls/calls.jsonl*"))
        found += _beside(path.parent, path.parent.stat().st_mtime_ns).get(name, [])
    return [companion for companion in found if companion.is_file()]


@lru_cache(maxsize=4)
def _beside(folder: Path, changed: int) -> dict[str, list[Path]]:
    """Some versions keep subagents' files beside the sessions. Only their content says whose they are."""
    by_session: dict[str, list[Path]] = {}
    for path in filter(Path.is_file, sorted(folder.glob("agent-*.jsonl"))):
        with suppress(OSError), path.open("rb") as file:
            if found := _SESSION_ID.search(file.read(1 << 16)):
                by_session.setdefault(found[1].decode(), []).append(path)
    return by_session


class _SessionReader:
    def __init__(self, path: Path) -> None:
        self.session_id = ""
        self._path = path
        self._transcript = AgentTranscript(agent=AGENT, session=path.stem)
        self._tree = LineTree()
        self._files = 0
        self._side_source = "subagent"  # of the side chains in the present file
        self._side_model = ""
        self._replies: dict[str, Position] = {}  # the position after each
        self._requests: dict[str, str] = {}  # the first that each reply's id answered
        self._latest: dict[str, Position] = {}  # by subagent, for lines that name no parent
        self._by_subagent: dict[str, list[TranscriptStep]] = {}
        self._by_session: dict[str, list[TranscriptStep]] = {}
        self._calls: dict[str, ToolUse] = {}
        self._repeated: list[_Line] = []  # from `progress` lines
        self._results: list[_SubagentResult] = []

    def read(self, file: OpenFile) -> None:
        self._files += 1
        self._side_source = "compaction" if file.path.name.startswith("agent-acompact") else "subagent"
        has_side_requests = file.path.parent.name == "model-calls"
        for line in _LINES.lines(file):
            if has_side_requests and line.attachment:
                self._side_request(line)
            else:
                self._take(line)

    def finish(self) -> AgentTranscript:
        for line in self._repeated:
            self._take(line)
        for result in self._results:
            self._complete(result)
        self._mark_resumed()
        self._tree.settle(self._transcript)
        if self._files > 1 or self._repeated:
            in_order_of_time(self._transcript.steps)
        return self._transcript

    def _take(self, line: _Line) -> None:
        subagent = (line.agent_id or "inline") if line.is_sidechain else ""
        if line.parent_uuid is UNSET:
            position = self._latest.get(subagent, START)
        else:
            position = self._tree.after(line.parent_uuid or line.logical_parent_uuid)
        if isinstance(line.message, _Message):
            if line.type == "assistant":
                position = self._reply(line, line.message, position, subagent)
            elif line.type == "user":
                position = self._user(line, line.message, position)
        elif line.subtype == "compact_boundary":
            position = position.with_summary()
        elif line.data:
            self._progress(line)
        elif line.shape:
            self._declared_tools(line)
        self._latest[subagent] = position
        if line.uuid:
            self._tree.positions.setdefault(line.uuid, position)

    def _reply(self, line: _Line, message: _Message, origin: Position, subagent: str) -> Position:
        counts = message.usage
        if counts is None or message.model == "<synthetic>" or not counts.prompt:
            return origin
        name = self._name(line, message)
        position = self._replies.get(name)
        if position is None:
            step = self._new_step(line, message, counts, origin, subagent)
            position = self._replies[name] = Position(step)
        assert position.after
        step = position.after
        if (counts.output_tokens or 0) > (step.usage.output or 0):
            step.usage = counts.usage
        for part in message.content if isinstance(message.content, list) else ():
            if isinstance(part, _Content) and part.type == "tool_use" and part.id not in self._calls:
                call = self._calls[part.id] = ToolUse(part.name, part.input.copy())
                step.calls.append(call)
        return position

    def _name(self, line: _Line, message: _Message) -> str:
        """A reply's id, unless a gateway has given the same one to an earlier request."""
        name = _reply_id(line, message)
        if line.request and self._requests.setdefault(name, line.request) != line.request:
            return f"{name} {line.request}"
        return name

    def _new_step(
        self, line: _Line, message: _Message, counts: _Counts, origin: Position, subagent: str
    ) -> TranscriptStep:
        step = TranscriptStep(
            key=(_reply_id(line, message), line.request, counts.prompt),
            origin=origin,
            time=moment(line.timestamp),
            model=message.model,
            usage=counts.usage,
            long=counts.long,
            source=self._side_source if subagent else "turn",
            copied=_is_copy(line),
        )
        self._transcript.steps.append(step)
        if subagent:
            self._by_subagent.setdefault(subagent, []).append(step)
        elif line.session_id:
            self.session_id = line.session_id
            self._by_session.setdefault(line.session_id, []).append(step)
        if not self._transcript.project:
            self._transcript.project = line.cwd or ""
        return step

    def _user(self, line: _Line, message: _Message, position: Position) -> Position:
        written = len(message.content) if isinstance(message.content, str) else 0
        has_result = False
        for part in message.content if isinstance(message.content, list) else ():
            if isinstance(part, str):
                continue
            written += len(part.text)
            if part.type == "tool_result":
                has_result = True
                self._result(line, part, position)
        if has_result or line.is_sidechain or line.is_meta:
            return position
        if not self._transcript.steps and self._transcript.opening is not None:
            self._transcript.opening += written
        return position.with_summary() if line.is_compact_summary else position.with_question()

    def _result(self, line: _Line, part: _Content, position: Position) -> None:
        call = self._calls.get(part.tool_use_id)
        if call:
            call.size = len(part.content)
        may_be_subagent = call is None or call.name in ("Task", "Agent")
        is_copy = _is_copy(line) or (position.after is not None and position.after.copied)
        if may_be_subagent and line.tool_use_result and not is_copy:
            with suppress(msgspec.DecodeError, UnicodeError):
                self._results.append(msgspec.json.decode(line.tool_use_result, type=_SubagentResult))

    def _complete(self, result: _SubagentResult) -> None:
        if not result.agent_id or result.usage is None:
            return
        steps = self._by_subagent.get(result.agent_id) or self._by_subagent.get("inline", [])
        if not steps:
            self._transcript.missing_subagents += 1
        step = next((step for step in reversed(steps) if step.usage.prompt == result.usage.prompt), None)
        if step and (result.usage.output_tokens or 0) > (step.usage.output or 0):
            step.usage = replace(step.usage, output=result.usage.output_tokens)

    def _progress(self, line: _Line) -> None:
        """These count only where the subagent's own file lacks them, so they wait until that has been read."""
        try:
            progress = msgspec.json.decode(line.data, type=_Progress)
        except (msgspec.DecodeError, UnicodeError):
            return
        inner = progress.message
        if progress.type != "agent_progress" or inner is None or not isinstance(inner.message, _Message):
            return
        if inner.type == "assistant" and not _is_copy(line):
            repeated = _Line(
                type="assistant",
                is_sidechain=True,
                agent_id=progress.agent_id,
                timestamp=inner.timestamp or line.timestamp,
                request_id=inner.request,
                message=replace(inner.message, content=None),
            )
            self._repeated.append(repeated)

    def _side_request(self, line: _Line) -> None:
        try:
            call = msgspec.json.decode(line.attachment, type=_ModelCall)
        except (msgspec.DecodeError, UnicodeError):
            return
        if call.sent:
            self._side_model = call.sent.model
        if call.came and call.came.usage and call.came.usage.prompt:
            step = TranscriptStep(
                key=line.uuid,
                origin=START,
                time=moment(line.timestamp),
                model=call.came.model or self._side_model,
                usage=call.came.usage.usage,
                long=call.came.usage.long,
                source="compaction" if call.source == "compact" else "aside",
                side=True,
            )
            self._transcript.steps.append(step)

    def _declared_tools(self, line: _Line) -> None:
        if self._transcript.tools or self._files > 1:
            return
        with suppress(msgspec.DecodeError, UnicodeError):
            for tool in msgspec.json.decode(line.shape, type=_Shape).tools:
                if not tool.get("defer_loading"):
                    self._transcript.tools[str(tool.get("name"))] = len(msgspec.json.encode(tool))

    def _mark_resumed(self) -> None:
        """Some versions resume into a new file, where the copied lines keep the id of the session that paid."""
        for session, steps in self._by_session.items():
            original = self._path.parent / f"{Path(session).name}.jsonl"
            if session != self.session_id and original != self._path and original.is_file():
                for step in steps:
                    step.copied = True


def _reply_id(line: _Line, message: _Message) -> str:
    return message.id or line.uuid or str(line.timestamp)


def _is_copy(line: _Line) -> bool:
    return bool(line.forked_from) or line.request_session_id not in (None, line.session_id)
