"""What the user has granted one project. It is kept in the user's folder, where the project cannot write it."""

from pathlib import Path

import msgspec

from keepwarm.config.folders import Folders, project_key
from keepwarm.errors import ConfigError
from keepwarm.private import replace_file


class Grants(msgspec.Struct, frozen=True):
    version: int = 1
    project: str = ""  # for whoever reads the file
    trusted: bool = False
    allow: tuple[str, ...] = ()  # rules saved by answering "always"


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
    after = Grants(
        project=ascii(str(root))[1:-1],  # a path need not be valid Unicode
        trusted=before.trusted or trust,
        allow=tuple(dict.fromkeys(before.allow + allow)),
    )
    replace_file(grants_file(folders, root), msgspec.json.format(msgspec.json.encode(after)))
