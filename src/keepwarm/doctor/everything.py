"""Finding every agent's sessions in their usual folders.

Logs of `keepwarm watch` and claude-trace are not looked for: they hold the same requests as the agents' transcripts.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keepwarm.config.folders import Folders
from keepwarm.doctor.diagnosis import Diagnosis, LeftOut
from keepwarm.doctor.files import FileExaminer
from keepwarm.doctor.values import UnreadableLog
from keepwarm.store.log import StoreError


class SessionFile(Struct, frozen=True):
    path: Path
    size: int


def own_sessions(env: Mapping[str, str]) -> list[Path]:
    return sorted(Folders.of(env).sessions.glob("*/*.jsonl"))


def every_agents_sessions(env: Mapping[str, str]) -> Iterator[Path]:
    """A session comes before its subagents' files, so that they are read with it, and only orphans by themselves."""
    home = Folders.of(env).home

    def folder(variable: str, usual: Path) -> Path:
        return Path(env[variable]).expanduser() if env.get(variable) else usual

    yield from own_sessions(env)

    for claude in (folder("CLAUDE_CONFIG_DIR", home / ".claude"), home / ".config/claude"):
        paths = sorted(claude.glob("projects/*/*.jsonl"))
        yield from (path for path in paths if not path.name.startswith("agent-"))
        yield from (path for path in paths if path.name.startswith("agent-"))
        yield from sorted(claude.glob("projects/*/*/subagents/**/agent-*.jsonl"))

    codex = folder("CODEX_HOME", home / ".codex")
    yield from sorted(codex.glob("sessions/**/rollout-*.jsonl"))
    yield from sorted(codex.glob("archived_sessions/**/rollout-*.jsonl"))

    pi = folder("PI_CODING_AGENT_DIR", home / ".pi/agent")
    yield from sorted(folder("PI_CODING_AGENT_SESSION_DIR", pi / "sessions").rglob("*.jsonl"))

    gemini = folder("GEMINI_CLI_HOME", home) / ".gemini"
    yield from sorted(gemini.glob("tmp/*/chats/session-*.json*"))
    yield from sorted(gemini.glob("tmp/*/chats/*/*.json*"))

    opencode = folder("XDG_DATA_HOME", home / ".local/share") / "opencode"
    yield from sorted(opencode.glob("opencode*.db"))
    yield from sorted(opencode.glob("storage/message/*"))


def changed_since(paths: Iterable[Path], since: float) -> list[SessionFile]:
    """Without those that can hold nothing newer. A database's own time says nothing, as its log is written first."""
    found = []
    for path in dict.fromkeys(paths):
        with suppress(OSError):  # its agent has just cleared it away
            status = path.stat()
            if path.is_dir() and status.st_mtime >= since:
                found.append(SessionFile(path, 0))
            elif path.is_file() and status.st_size and (status.st_mtime >= since or path.suffix == ".db"):
                found.append(SessionFile(path, status.st_size))
    return found


def examine_each(files: Iterable[SessionFile], examiner: FileExaminer, diagnosis: Diagnosis, own_folder: Path) -> None:
    """A file that cannot be read is named, and the others still count."""
    for file in files:
        if file.path in examiner.opened:
            continue
        try:
            examiner.examine(file.path)
        except (UnreadableLog, StoreError) as error:
            name = file.path.stem
            if file.path.is_relative_to(own_folder):
                diagnosis.note(f"Session {name} cannot be read, and is left out. `keepwarm doctor {name}` says why.")
            else:
                why = error.why if isinstance(error, UnreadableLog) else "is damaged"
                diagnosis.left_out.append(LeftOut(str(file.path), why))
        diagnosis.end_session()
