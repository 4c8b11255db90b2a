"""Finding stored sessions. Each project has a folder of them."""

from pathlib import Path

import msgspec

from keepwarm.errors import ConfigError
from keepwarm.private import replace_file

LONGEST_NAME = 100
_NAME_FILE = "name"  # in the session's folder


class _Rooted(msgspec.Struct):
    root: str


def newest_first(folder: Path, pattern: str = "*.jsonl") -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns, reverse=True)


def root_of(log: Path) -> Path | None:
    """The folder in which a session was begun. None if its log cannot be read."""
    try:
        with log.open("rb") as file:
            return Path(msgspec.json.decode(file.readline(), type=_Rooted).root)
    except (OSError, msgspec.MsgspecError):
        return None


def named(sessions: Path, name: str) -> Path:
    """The session of any project that has this name, or whose id is it or begins with it."""
    could_be_an_id = name.isalnum() and len(name) < 100
    found = newest_first(sessions, f"*/{name}*.jsonl") if could_be_an_id else []
    if name not in (path.stem for path in found):  # a whole id wins over a name, and a name over an id's beginning
        found = _called(sessions, name)[:1] or found
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} sessions begin with" if found else "There is no session"
    raise ConfigError(f"{problem} {name!r}. `keepwarm sessions` lists the ids.")


def name_of(log: Path) -> str:
    """What the user has called a session, or nothing."""
    try:
        return (log.with_suffix("") / _NAME_FILE).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


def rename(log: Path, name: str) -> None:
    """A name means one session, among those of all projects, so that it can stand for the id."""
    name = " ".join(name.split())
    if not name or len(name) > LONGEST_NAME or not name.isprintable():
        raise ConfigError(f"A session's name is 1 to {LONGEST_NAME} printable characters. Give another.")
    sessions = log.parent.parent
    others = [path for path in _called(sessions, name) if path != log]
    if others:
        raise ConfigError(f"Session {others[0].stem} is called {name!r} already. Give another name.")
    replace_file(log.with_suffix("") / _NAME_FILE, f"{name}\n".encode())


def _called(sessions: Path, name: str) -> list[Path]:
    logs = (path.parent.with_suffix(".jsonl") for path in sessions.glob(f"*/*/{_NAME_FILE}"))
    return [log for log in logs if log.exists() and name_of(log).casefold() == name.casefold()]
