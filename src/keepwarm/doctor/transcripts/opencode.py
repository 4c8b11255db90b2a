"""OpenCode: what `opencode export` prints, its SQLite database, and the folders that it kept before that.

- A reply's counts are on the message, and again on its `step-finish` parts, one for each request.
- A subagent is a session with a parent.
- A fork copies messages under new ids. They keep their times, so they are older than the session.
"""

import sqlite3
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from keepwarm.doctor.tool_use import ToolUse
from keepwarm.doctor.transcripts.lines import NOTHING, LineDecoder, Opener, OpenFile
from keepwarm.doctor.transcripts.steps import START, AgentTranscript, Count, Position, TranscriptStep, moment
from keepwarm.doctor.values import UnreadableLog
from keepwarm.prompt.usage import Usage

AGENT = "OpenCode"
_SQLITE = b"SQLite format 3\0"
_LOCK_WAIT = 1  # seconds
_Shape = TypeVar("_Shape")


class _Cached(Struct):
    read: Count = 0
    write: Count = 0


class _Counts(Struct):
    input: Count = 0  # without the cached ones
    output: Count = 0
    reasoning: Count = 0
    total: Count | None = None
    cache: _Cached = field(default_factory=_Cached)

    @property
    def usage(self) -> Usage:
        prompt = self.input + self.cache.read + self.cache.write
        output = self.output
        if self.total != prompt + output:  # some versions count the reasoning in the output too
            output += self.reasoning
        return Usage(prompt, self.cache.read, self.cache.write, output)


class _Times(Struct):
    created: float | None = None


class _Info(Struct):
    """Of a session, or of a message."""

    id: str = ""
    time: _Times = field(default_factory=_Times)
    parent: str | None = field(default=None, name="parentID")
    directory: str | None = None
    title: str | None = None
    role: str = ""
    model_id: str = field(default="", name="modelID")
    summary: Any = None
    tokens: _Counts | None = None


class _ToolState(Struct):
    input: Raw = NOTHING
    output: Raw = NOTHING


class _MessagePart(Struct):
    type: str = ""
    text: Raw = NOTHING
    tool: str = ""
    state: _ToolState | None = None
    tokens: _Counts | None = None


class _Message(Struct):
    info: _Info
    parts: list[_MessagePart] = []


class _Export(Struct):
    info: _Info
    messages: list[_Message]


_EXPORTS = LineDecoder(AGENT, _Export, lambda line: True)


def recognises(line: dict[str, Any]) -> bool:
    messages = line.get("messages")
    if not isinstance(line.get("info"), dict) or not isinstance(messages, list):
        return False
    return all(isinstance(message, dict) and "info" in message for message in messages)


def read(file: OpenFile, opener: Opener) -> Iterator[AgentTranscript]:
    for export in _EXPORTS.lines(file):
        yield _transcript(export, set())


def is_database(path: Path) -> bool:
    return path.is_file() and _header(path).startswith(_SQLITE)


def read_database(path: Path, damaged: Callable[[str], None]) -> Iterator[AgentTranscript]:
    """Only sessions, messages and parts are read: other tables hold credentials. `damaged` gets a bad row's id."""
    known: set[Hashable] = set()
    try:
        with closing(sqlite3.connect(_read_only(path), uri=True, timeout=_LOCK_WAIT)) as database:
            database.row_factory = sqlite3.Row
            sessions = [_session(dict(row)) for row in database.execute("SELECT * FROM session")]
            for session in sorted(sessions, key=lambda session: session.time.created or 0):
                yield _transcript(_Export(session, _messages(database, session.id, damaged)), known)
    except (sqlite3.Error, msgspec.ValidationError) as error:
        if "locked" in str(error):
            raise UnreadableLog(path, "is locked", "Try again when OpenCode has finished writing.") from None
        why = f"is not a database of OpenCode's that can be read ({error})"
        raise UnreadableLog(path, why, "Try what `opencode export` prints.") from None


def read_folder(folder: Path, damaged: Callable[[str], None]) -> AgentTranscript:
    """`folder` is `storage/message/<session>`."""
    storage = folder.parent.parent

    def decoded(paths: Iterator[Path], shape: type[_Shape]) -> Iterator[_Shape]:
        for path in filter(Path.is_file, sorted(paths)):
            if found := _decoded(path.read_bytes(), shape):
                yield found
            else:
                damaged(path.name)

    session = next(decoded(storage.glob(f"session/*/{folder.name}.json"), _Info), _Info(id=folder.name))
    messages = []
    for info in decoded(folder.glob("*.json"), _Info):
        parts = decoded((storage / "part" / Path(info.id).name).glob("*.json"), _MessagePart)
        messages.append(_Message(info, list(parts)))
    return _transcript(_Export(session, messages), set())


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


def _read_only(path: Path) -> str:
    """Even a reader makes files beside a database with a write-ahead log. With no log, nobody has it open."""
    uses_log = _header(path)[18:19] == b"\2"
    is_at_rest = uses_log and not Path(f"{path}-wal").exists()
    return f"{path.absolute().as_uri()}?mode=ro{'&immutable=1' if is_at_rest else ''}"


def _session(row: dict[str, Any]) -> _Info:
    fields = _decoded(row.get("data"), dict) or {}
    columns = {"id": row.get("id"), "parentID": row.get("parent_id"), "time": {"created": row.get("time_created")}}
    columns |= {"directory": row.get("directory"), "title": row.get("title")}
    return msgspec.convert(columns | fields, _Info)


def _messages(database: sqlite3.Connection, session: str, damaged: Callable[[str], None]) -> list[_Message]:
    messages: dict[str, _Message] = {}
    for row in database.execute("SELECT id, data FROM message WHERE session_id = ? ORDER BY id", [session]):
        if info := _decoded(row["data"], _Info):
            info.id = row["id"]
            messages[info.id] = _Message(info)
        else:
            damaged(str(row["id"]))
    query = "SELECT message_id, data FROM part WHERE message_id IN (SELECT id FROM message WHERE session_id = ?)"
    for row in database.execute(f"{query} ORDER BY id", [session]):
        part = _decoded(row["data"], _MessagePart)
        if part and row["message_id"] in messages:
            messages[row["message_id"]].parts.append(part)
    return list(messages.values())


def _decoded(data: Any, shape: type[_Shape]) -> _Shape | None:
    try:
        return msgspec.json.decode(data, type=shape, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError):
        return None


def _transcript(export: _Export, known: set[Hashable]) -> AgentTranscript:
    """`known` holds the requests of older sessions, by which a fork that was renamed is still recognised."""
    session = export.info
    transcript = AgentTranscript(agent=AGENT, session=session.id, project=session.directory or "")
    begun = moment(session.time.created) or 0
    position = START
    for message in sorted(export.messages, key=lambda message: message.info.time.created or 0):
        if message.info.role == "user":
            position = position if session.parent else position.with_question()
            if not transcript.steps and transcript.opening is not None:
                transcript.opening += sum(len(part.text) for part in message.parts)
            continue
        for step in _steps(message, "subagent" if session.parent else "turn"):
            likeness = step.time, step.usage
            is_older = step.time is not None and step.time < begun
            step.copied = is_older and (likeness in known or "(fork #" in (session.title or ""))
            known.add(likeness)
            step.origin = position
            transcript.steps.append(step)
            position = position.with_summary() if step.side else Position(step)
    return transcript


def _steps(message: _Message, source: str) -> list[TranscriptStep]:
    info = message.info
    counts = [part.tokens for part in message.parts if part.type == "step-finish" and part.tokens]
    if len(counts) < 2 and info.tokens and info.tokens.usage.prompt:
        counts = [info.tokens]
    is_summary = info.summary is True
    steps = [
        TranscriptStep(
            key=(info.id, info.time.created, index),
            origin=START,
            time=moment(info.time.created),
            model=info.model_id,
            usage=each.usage,
            source="compaction" if is_summary else source,
            side=is_summary,
        )
        for index, each in enumerate(counts)
        if each.usage.prompt
    ]
    for part in message.parts:
        if steps and part.state:
            steps[-1].calls.append(ToolUse(part.tool, part.state.input.copy(), len(part.state.output)))
    return steps
