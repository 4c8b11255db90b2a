"""Opening whatever the doctor is given: a session, a request log or another agent's transcript."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from keepwarm.config.folders import Folders
from keepwarm.config.project import sessions_of
from keepwarm.doctor import traces
from keepwarm.doctor.diagnosis import Diagnosis, LeftOut
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.sessions import examine_session
from keepwarm.doctor.transcripts import claude, codex, gemini, opencode, pi
from keepwarm.doctor.transcripts.examine import examine_transcript
from keepwarm.doctor.transcripts.lines import OpenFile
from keepwarm.doctor.transcripts.steps import AgentTranscript
from keepwarm.doctor.values import TORN, Batch, UnreadableLog, batches
from keepwarm.errors import ConfigError
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession
from keepwarm.wire.blocks import MalformedRequest

_AGENTS = (codex, pi, gemini, opencode, claude)  # each module has `recognises` and `read`
_PATIENCE = 10_000  # foreign lines before the first request
_MOST_PASSED = 64 << 20  # bytes in those
_EXPECTED = (
    "Expected a Keepwarm session, a transcript of Claude Code, Codex, pi, Gemini CLI or OpenCode, a log of "
    'claude-trace, or a request log: one {"time": ..., "request": BODY, "usage": ...} or one bare request body a '
    "line. `keepwarm watch` records one."
)


def find(target: str | None, env: Mapping[str, str]) -> Path:
    """A file, or else a session's id. With neither, this project's latest session."""
    if target is not None and (os.path.exists(target) or not target.isalnum()):
        return Path(target)
    sessions = Folders.of(env).sessions
    if target is not None:
        return catalogue.named(sessions, target)
    if latest := next(sessions_of(Folders.of(env), Path.cwd().resolve()), None):
        return latest
    raise ConfigError(
        "This project has no session yet. Name a session or a log, or read every agent's sessions with --all."
    )


def examine_file(path: Path, diagnosis: Diagnosis, lifetime: float | None = None) -> Examiner:
    """Add a file to the diagnosis. The examiner that comes back can go on with a log's next request."""
    return FileExaminer(diagnosis, lifetime).examine(path)


class FileExaminer:
    """`on_read` is told of the bytes as they are read."""

    def __init__(
        self, diagnosis: Diagnosis, lifetime: float | None, on_read: Callable[[int], None] = lambda count: None
    ) -> None:
        self.opened: set[Path] = set()  # with the files that belong to the sessions
        self._diagnosis = diagnosis
        self._lifetime = lifetime
        self._on_read = on_read

    def examine(self, path: Path) -> Examiner:
        examiner = Examiner(self._diagnosis, self._lifetime)
        try:
            if opencode.is_database(path):
                self._add(opencode.read_database(path, partial(self._damaged, path)))
                self._on_read(path.stat().st_size)
            elif path.is_dir() and path.parent.name == "message":
                self._add([opencode.read_folder(path, partial(self._damaged, path))])
            else:
                self._examine_values(path, examiner)
        except OSError as error:
            raise UnreadableLog(path, f"cannot be read: {error.strerror}", _EXPECTED) from None
        return examiner

    def _examine_values(self, path: Path, examiner: Examiner) -> None:
        """The first value that is understood says what the file is. Those before it are then read again."""
        self.opened.add(path)
        first_fault = ""

        def skip(number: int, fault: str) -> None:
            nonlocal first_fault
            first_fault = first_fault or f" (line {number}: {fault})"
            self._diagnosis.skip(str(path) if self._diagnosis.many else "", number, fault)

        rest = batches(path, skip, self._on_read)
        passed: list[Batch] = []
        for batch in rest:
            passed.append(batch)
            file = OpenFile(path, chain(passed, rest), skip)
            for number, text in batch.values():
                fault = self._examine_as(text, file, examiner)
                if fault is None:
                    return
                first_fault = first_fault or f" (line {number}: {fault})"
                if number >= _PATIENCE:
                    break
            if batch.first_line >= _PATIENCE or sum(len(each.text) for each in passed) > _MOST_PASSED:
                break
        raise UnreadableLog(path, f"holds no request{first_fault}", _EXPECTED)

    def _examine_as(self, text: bytes, file: OpenFile, examiner: Examiner) -> str | None:
        """Examine the whole file as what this line of it shows it to be. Otherwise, say what is wrong with the line."""
        try:
            line = json.loads(text.decode(errors="replace"))
        except (ValueError, RecursionError):
            return TORN
        if not isinstance(line, dict):
            return "not a request"
        if line.get("type") == "session" and "head" in line:
            examine_session(StoredSession.read(file.path), self._diagnosis)
            return None
        if traces.recognises(line):
            examiner.agent = claude.AGENT
            self._diagnosis.note("claude-trace leaves out short conversations unless it is told to keep them.")
            records = traces.in_order(_parsed(file))
            self._examine_log(((each.line, each.record) for each in records), file, examiner)
            return None
        for agent in () if "request" in line else _AGENTS:
            if agent.recognises(line):
                self._add(agent.read(file, self._open_companion))
                return None
        try:
            Logged.of(line)
        except (MalformedRequest, RecursionError) as error:
            return str(error)
        self._examine_log(_parsed(file), file, examiner)
        return None

    def _examine_log(self, lines: Iterable[tuple[int, Any]], file: OpenFile, examiner: Examiner) -> None:
        for number, line in lines:
            try:
                logged = Logged.of(line)
            except (MalformedRequest, RecursionError) as error:
                file.skip(number, str(error))
            else:
                examiner.examine(logged)

    def _add(self, transcripts: Iterable[AgentTranscript]) -> None:
        for transcript in transcripts:
            examine_transcript(transcript, self._diagnosis, self._lifetime)

    def _open_companion(self, path: Path) -> OpenFile:
        self.opened.add(path)
        skip = partial(self._diagnosis.skip, str(path))

        def readable() -> Iterator[Batch]:
            try:
                yield from batches(path, skip, self._on_read)
            except OSError as error:
                self._diagnosis.left_out.append(LeftOut(str(path), f"cannot be read: {error.strerror}"))

        return OpenFile(path, readable(), skip)

    def _damaged(self, path: Path, record: str) -> None:
        self._diagnosis.left_out.append(LeftOut(f"{record} in {path}", "is damaged"))


def _parsed(file: OpenFile) -> Iterator[tuple[int, Any]]:
    for number, text in chain.from_iterable(batch.values() for batch in file.batches):
        try:
            value = json.loads(text.decode())
        except UnicodeDecodeError:  # guessing would move the offsets
            file.skip(number, "not UTF-8" if text.rstrip().endswith(b"}") else TORN)
        except (ValueError, RecursionError):
            file.skip(number, TORN)
        else:
            yield number, value
