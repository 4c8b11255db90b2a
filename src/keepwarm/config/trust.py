"""What the user has granted one project. It is kept in the user's folder, where the project cannot write it."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from keepwarm.config.folders import Folders, project_key
from keepwarm.errors import ConfigError
from keepwarm.permissions.patterns import Effect
from keepwarm.private import replace_file


class Grants(msgspec.Struct, frozen=True):
    version: int = 1
    project: str = ""  # for whoever reads the file
    trusted: bool = False
    allow: tuple[str, ...] = ()  # rules saved by answering "always", or with /permissions
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def rules(self, effect: Effect) -> tuple[str, ...]:
        return {"allow": self.allow, "ask": self.ask, "deny": self.deny}[effect]


def grants_file(folders: Folders, root: Path) -> Path:
    return folders.config / "projects" / f"{project_key(root)}.json"


def granted(folders: Folders, root: Path) -> Grants:
    path = grants_file(folders, root)
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Grants)
    except (FileNotFoundError, NotADirectoryError):
        return Grants()
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ConfigError(f"{path} cannot be read: {error}. Mend it, or delete it to be asked again.") from None


def grant(folders: Folders, root: Path, *, trust: bool = False, allow: tuple[str, ...] = ()) -> None:
    before = granted(folders, root)
    rules = tuple(dict.fromkeys(before.allow + allow))
    _save(folders, root, replace(before, trusted=before.trusted or trust, allow=rules))


def save_rules(folders: Folders, root: Path, effect: Effect, rules: Iterable[str]) -> None:
    """Put these in the place of the project's saved rules with this effect."""
    changes = {effect: tuple(dict.fromkeys(rules))}
    _save(folders, root, replace(granted(folders, root), **changes))


def _save(folders: Folders, root: Path, grants: Grants) -> None:
    named = replace(grants, project=ascii(str(root))[1:-1])  # a path need not be valid Unicode
    replace_file(grants_file(folders, root), msgspec.json.format(msgspec.json.encode(named)))
