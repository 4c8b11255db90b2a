"""Where Keepwarm keeps things."""

from collections.abc import Mapping
from hashlib import sha256
from os import fsencode
from pathlib import Path

from msgspec import Struct


class Folders(Struct, frozen=True):
    home: Path  # the user's own
    config: Path
    data: Path
    cache: Path

    @classmethod
    def of(cls, env: Mapping[str, str]) -> "Folders":
        home = Path(env.get("HOME") or Path.home())
        given = env.get("KEEPWARM_HOME")
        if given:
            one = Path(given).expanduser().absolute()
            return cls(home, one, one, one / "cache")
        from platformdirs import PlatformDirs

        usual = PlatformDirs("keepwarm", appauthor=False)
        return cls(home, usual.user_config_path, usual.user_data_path, usual.user_cache_path)

    @property
    def own(self) -> list[Path]:
        return list(dict.fromkeys([self.config, self.data, self.cache]))

    @property
    def sessions(self) -> Path:
        return self.data / "sessions"


def project_key(root: Path) -> str:
    return sha256(fsencode(root)).hexdigest()[:16]
