"""Keeping a benchmark's agent away from the user's files and programs."""

from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.config.load import Config, Layer

# These start programs, grant permissions, or change the model or stop it in the middle of a measurement.
_LEFT_OUT = ("hooks", "check.command", "permissions.allow", "ladder", "fallback", "budget.session")
_OTHER_AGENTS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")  # these lead to instructions, hooks and servers too


def isolated(root: Path, home: Path, settings: Layer, user: Config | None = None) -> Config:
    """A configuration that keeps all of its files under `home`.

    Of the `user`'s it takes the provider, environment and settings, but no hooks, grants, skills, servers or memory.
    """
    folders = Folders(home, home / "keepwarm", home / "keepwarm", home / "keepwarm" / "cache")
    if user is None:
        return Config(root.resolve(), {}, folders, trusted=False, files=(), given=(settings,))
    env = {name: value for name, value in user.env.items() if name not in _OTHER_AGENTS}
    files = tuple(map(_harmless, user.files))
    given = (*map(_harmless, user.given), settings)
    return Config(root.resolve(), env, folders, trusted=False, files=files, given=given)


def _harmless(layer: Layer) -> Layer:
    return {key: value for key, value in layer.items() if key not in _LEFT_OUT}
