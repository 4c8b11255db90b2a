"""Keeping a benchmark's agent away from the user's files and programs."""

from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.config.load import Config, Layer

_LEFT_OUT = ("hooks", "permissions.allow")


def isolated(root: Path, home: Path, settings: Layer, user: Config | None = None) -> Config:
    """A configuration that keeps all of its files under `home`.

    Of the `user`'s it takes the provider, environment and settings, but no hooks, grants, skills, servers or memory.
    """
    folders = Folders(home, home / "keepwarm", home / "keepwarm", home / "keepwarm" / "cache")
    if user is None:
        return Config(root.resolve(), {}, folders, trusted=False, files=(), given=(settings,))
    files = tuple(map(_harmless, user.files))
    given = (*map(_harmless, user.given), settings)
    return Config(root.resolve(), user.env, folders, trusted=False, files=files, given=given)


def _harmless(layer: Layer) -> Layer:
    return {key: value for key, value in layer.items() if key not in _LEFT_OUT}
