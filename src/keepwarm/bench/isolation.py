"""Keeping a benchmark's agent away from the user's files and programs."""

from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.config.load import Config, Layer


def isolated(root: Path, home: Path, settings: Layer, user: Config | None = None) -> Config:
    """A configuration that keeps all of its files under `home`.

    Of the `user`'s it takes the provider, environment and settings, but no hooks, grants, skills, servers or memory.
    """

    def kept(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        return tuple({k: v for k, v in layer.items() if k not in ("hooks", "permissions.allow")} for layer in layers)

    folders = Folders(home, home / "keepwarm", home / "keepwarm", home / "keepwarm" / "cache")
    env, files, given = (user.env, kept(user.files), kept(user.given)) if user else ({}, (), ())
    return Config(root.resolve(), env, folders, trusted=False, files=files, given=(*given, settings))
