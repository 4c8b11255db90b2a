"""Codex: `rollout-*.jsonl`, one file for each session, fork and subagent.

- A `token_count` event has the last request's counts and a running total. If the total stands still, it is a repeat.
- Newer versions also write a `token_usage_record` for each request, ahead of its event.
- A fork may begin with a copy of its parent's lines, all stamped anew within moments of its own first line.
- In newer versions a fork, and what follows a rewind, copy nothing. Their `history_base` names a line of another file.
"""

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.doctor.transcripts.lines import NOTHING, LineDecoder, Opener, OpenFile
from keepwarm.doctor.transcripts.steps import START, AgentTranscript, Count, Position, TranscriptStep, moment
from keepwarm.doctor.values import batches
from keepwarm.prompt.usage import Usage

AGENT = "Codex"
_BURST = 0.5  # seconds; copied lines follow each other more closely than a provider answers
_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")  # a UUID of version 7 begins with its time
_UUID = re.compile(r"[0-9a-f-]+")
_FOLDERS = ("sessions", "archived_sessions")


class _Counts(Struct, frozen=True, gc=False):
    input_tokens: Count = 0  # with the cached ones
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count = 0  # with the reasoning


class _Info(Struct, gc=False):
    last_token_usage: _Counts | None = None
    total_token_usage: _Counts | None = None


class _Base(Struct, gc=False):
    """The lines of another file that a file goes on from."""

    thread_id: str = ""  # that file's name ends in it
    end_ordinal_exclusive: int = 0


class _Payload(Struct, gc=False):
    type: str = ""
    id: str | None = None
    forked_from_id: str | None = None
    history_base: _Base | None = None
    thread_source: Any = None
    source: Any = None
    cwd: Any = None
    model: str | None = None
    turn_id: str | None = None
    num_turns: int = 0
    info: _Info | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    usage: _Counts | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: Raw = NOTHING
    input: Raw = NOTHING
    output: Raw = NOTHING
    role: str | None = None
    content: Raw = NOTHING


class _Line(Struct, gc=False):
    type: str
    payload: _Payload
    timestamp: Any = None
    ordinal: Any = None


def _matters(line: dict[str, Any]) -> bool:
    payload = line.get("payload")
    is_count = isinstance(payload, dict) and payload.get("type") == "token_count"
    return is_count or line.get("type") in ("session_meta", "turn_context", "token_usage_record")


_LINES = LineDecoder(AGENT, _Line, _matters)


def recognises(line: dict[str, Any]) -> bool:
    return "payload" in line and line.get("type") in ("session_meta", "turn_context", "event_msg", "response_item")


def read(file: OpenFile, opener: Opener) -> Iterator[AgentTranscript]:
    reader = _RolloutReader(file.path.stem)
    for line in _LINES.lines(file):
        reader.take(line)
    if reader.base:
        _join(reader.transcript, _end_of(reader.base, file.path))
    yield reader.transcript


def _end_of(base: _Base, beside: Path) -> Position | None:
    """Where the conversation stood there. That file is billed, and its faults are named, when it is read for itself."""
    reader = _RolloutReader(base.thread_id)
    with suppress(OSError):
        if path := _rollout(base.thread_id, beside):
            for line in _LINES.lines(OpenFile(path, batches(path, _ignore, _ignore), _ignore)):
                if not isinstance(line.ordinal, int) or line.ordinal >= base.end_ordinal_exclusive:
                    break
                reader.take(line)
            return reader.position
    return None


def _rollout(name: str, beside: Path) -> Path | None:
    """It may be of another day, or have been archived."""
    if not _UUID.fullmatch(name):
        return None
    home = next((folder.parent for folder in beside.absolute().parents if folder.name in _FOLDERS), None)
    pattern = f"rollout-*{name}.jsonl"
    if home is None:
        return next(beside.parent.glob(pattern), None)
    return next((path for folder in _FOLDERS for path in (home / folder).rglob(pattern)), None)


def _ignore(*_: object) -> None:
    pass


def _join(transcript: AgentTranscript, end: Position | None) -> None:
    for step in transcript.steps:
        if step.origin.after or step.side or step.source == "subagent":  # a subagent has another head
            continue
        if end:
            step.origin = Position(end.after, step.origin.asked, step.origin.compacted or end.compacted)
        else:
            transcript.missing_parents += 1


class _RolloutReader:
    def __init__(self, name: str) -> None:
        self.transcript = AgentTranscript(agent=AGENT, session=name)
        self.base: _Base | None = None
        self.position = START
        self._id = ""
        self._source = "turn"
        self._model = ""
        self._turns: list[Position] = []  # where each began
        self._started = False  # a turn has begun, and the user's message in it is still to come
        self._copying = False
        self._copied_at = 0.0
        self._counted: set[Hashable] = set()
        self._recorded: Usage | None = None  # of a record whose event has not come yet
        self._replies: dict[str | None, TranscriptStep] = {}  # by the response's id
        self._calls: dict[str | None, ToolUse] = {}
        self._new_calls: list[ToolUse] = []

    def take(self, line: _Line) -> None:
        payload = line.payload
        if self._copying:
            self._copying = self._still_copied(line)
        if line.type == "response_item":
            self._item(payload)
        elif line.type == "event_msg":
            self._event(line, payload)
        elif line.type == "turn_context":
            self._model = payload.model or self._model
        elif line.type == "token_usage_record" and payload.usage:
            if step := self._add(line, payload.usage, (payload.response_id, payload.usage)):
                self._recorded = step.usage
                self._replies[payload.response_id] = step
        elif line.type == "compacted":
            self._compact(payload)
        elif line.type == "session_meta" and not self._id:  # a second one is the parent's
            self._begin(line, payload)

    def _begin(self, line: _Line, payload: _Payload) -> None:
        self._id = payload.id or self.transcript.session
        self.transcript.project = str(payload.cwd or "")
        self.base = payload.history_base
        if payload.thread_source == "subagent" or (isinstance(payload.source, dict) and "subagent" in payload.source):
            self._source = "subagent"
        if payload.forked_from_id or line.ordinal:  # after a rewind, a session goes on in a new file
            self.transcript.opening = None
        if payload.forked_from_id:
            self._copying = True
            self._copied_at = moment(line.timestamp) or 0

    def _compact(self, payload: _Payload) -> None:
        """Only now does it show which request asked for the summary."""
        if payload.compaction_response_id and (step := self._replies.get(payload.compaction_response_id)):
            step.source = "compaction"
            step.side = True
            self.position = step.origin
        self.position = self.position.with_summary()

    def _still_copied(self, line: _Line) -> bool:
        """The copy ends at the first turn that is younger than the fork, or else where the lines slow down."""
        turn = _made_at(line.payload.turn_id)
        fork = _made_at(self._id)
        if turn and fork and turn >= fork:
            return False
        time = moment(line.timestamp) or self._copied_at
        gap = time - self._copied_at
        self._copied_at = max(time, self._copied_at)
        is_parents_turn = bool(turn and fork)
        return gap <= _BURST or is_parents_turn

    def _item(self, payload: _Payload) -> None:
        if payload.output:
            if call := self._calls.pop(payload.call_id, None):
                call.size = len(payload.output)
        elif payload.name and payload.call_id:
            call = ToolUse(payload.name, (payload.arguments or payload.input).copy())
            self._calls[payload.call_id] = call
            self._new_calls.append(call)
        elif payload.role == "user" and not self.transcript.steps and self.transcript.opening is not None:
            self.transcript.opening = len(payload.content)  # those before the last are Codex's own

    def _event(self, line: _Line, payload: _Payload) -> None:
        if payload.type == "token_count":
            if payload.info and payload.info.last_token_usage:
                self._count(line, payload.info.last_token_usage, payload.info.total_token_usage)
        elif payload.type == "task_started":
            self._begin_turn()
            self._started = True
        elif payload.type == "user_message":
            if not self._started:
                self._begin_turn()
            self._started = False
        elif payload.type == "thread_rolled_back" and payload.num_turns > 0 and self._turns:
            kept = max(len(self._turns) - payload.num_turns, 0)
            self.position = self._turns[kept]
            del self._turns[kept:]

    def _begin_turn(self) -> None:
        self._turns.append(self.position)
        if self._source == "turn":
            self.position = self.position.with_question()

    def _count(self, line: _Line, last: _Counts, total: _Counts | None) -> None:
        recorded = self._recorded
        if recorded and (recorded.prompt, recorded.output) == (last.input_tokens, last.output_tokens):
            self._counted.add(total or last)
            self._recorded = None
        else:
            self._add(line, last, total or last)

    def _add(self, line: _Line, counts: _Counts, name: Hashable) -> TranscriptStep | None:
        is_repeat = name in self._counted
        self._counted.add(name)
        if is_repeat or not counts.input_tokens:  # with no input, it is a new estimate of the context
            return None
        step = TranscriptStep(
            key=(self._id, name),
            origin=self.position,
            time=moment(line.timestamp),
            model=line.payload.model or self._model,
            usage=Usage(
                prompt=counts.input_tokens,
                read=counts.cached_input_tokens,
                written=counts.cache_write_input_tokens,
                output=counts.output_tokens,
            ),
            source=self._source,
            copied=self._copying,
            calls=self._new_calls,
        )
        self.transcript.steps.append(step)
        self._new_calls = []
        self.position = Position(step)
        return step


def _made_at(uuid: str | None) -> int | None:
    found = _TIMED_ID.match(uuid or "")
    return int(found[1] + found[2], 16) if found else None
