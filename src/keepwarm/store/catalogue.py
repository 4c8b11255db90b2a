"""Finding stored sessions. Each project has a folder of them."""

from pathlib import Path

from keepwarm.errors import ConfigError


def newest_first(folder: Path, pattern: str = "*.jsonl") -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns, reverse=True)


def latest(project_folder: Path) -> Path:
    found = newest_first(project_folder)
    if found:
        return found[0]
    raise ConfigError("This project has no session to continue. Leave out --continue to start one.")


def named(sessions: Path, name: str) -> Path:
    """The session of any project whose id is, or begins with, `name`."""
    could_be_an_id = name.isalnum() and len(name) < 100
    found = newest_first(sessions, f"*/{name}*.jsonl") if could_be_an_id else []
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} sessions begin with" if found else "There is no session"
    raise ConfigError(f"{problem} {name!r}. `keepwarm sessions` lists the ids.")
