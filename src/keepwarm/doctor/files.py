"""Opening whatever the doctor is given: a session, a request log or another agent's transcript."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from keepwarm.config.folders import Folders, project_key
from keepwarm.doctor.case import Case
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.sessions import examine_session
from keepwarm.doctor.transcripts import examine_transcript, reader_for
from keepwarm.doctor.values import values
from keepwarm.errors import ConfigError
from keepwarm.store import catalogue
from keepwarm.store.session import Session
from keepwarm.wire.blocks import MalformedRequest

_PATIENCE = 10_000  # foreign lines before the first request
_EXPECTED = (
    'Expected a Keepwarm session, a transcript of Claude Code, Codex or pi, or a request log: one {"time": ..., '
    '"request": BODY, "usage": ...} or one bare request body a line. `keepwarm watch` records one.'
)

Progress = Callable[[int, int], None]  # bytes read, and the file's size


def find(target: str | None, env: Mapping[str, str]) -> Path:
    """A file, or else a session's id. With neither, this project's latest session."""
    if target is not None and (os.path.exists(target) or not target.isalnum()):
        return Path(target)
    sessions = Folders.of(env).sessions
    if target is not None:
        return catalogue.named(sessions, target)
    if found := catalogue.newest_first(sessions / project_key(Path.cwd().resolve())):
        return found[0]
    raise ConfigError("This project has no session yet. Name a session or a log; `keepwarm watch` records any agent's.")


def examine_file(
    path: Path, case: Case, lifetime: float | None = None, progress: Progress = lambda done, size: None
) -> Examiner:
    """Add a file to the case. The examiner that comes back can go on with a log's next request."""
    examiner, skipped = Examiner(case, lifetime), case.skipped
    started = False

    def skip(number: int, fault: str) -> None:
        case.skip(number, fault)
        if not started and case.skipped - skipped >= _PATIENCE:
            raise _no_log(path, case, skipped)

    lines = _read(path, skip, progress)
    for number, line in lines:
        if not started and isinstance(line, dict) and line.get("type") == "session" and "head" in line:
            examine_session(Session.read(path), case)
            return examiner
        if not started and (reader := reader_for(line)):
            started = True
            examine_transcript(reader, chain([(number, line)], lines), case, lifetime)
            break
        try:
            logged = Logged.of(line)
        except (MalformedRequest, RecursionError) as error:
            skip(number, str(error))
        else:
            started = True
            examiner.examine(logged)
    if not started:
        raise _no_log(path, case, skipped)
    return examiner


def _read(path: Path, skip: Callable[[int, str], None], progress: Progress) -> Iterator[tuple[int, Any]]:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            for numbered in values(file, skip):
                yield numbered
                if size:  # a pipe has none
                    progress(file.tell(), size)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. {_EXPECTED}") from None


def _no_log(path: Path, case: Case, skipped: int) -> ConfigError:
    faults = case.skipped_lines[skipped:]
    return ConfigError(
        f"{path} holds no request{f' (line {faults[0][0]}: {faults[0][1]})' if faults else ''}. {_EXPECTED}"
    )
