"""The globs that choose a search's files, in the ways that models write them."""

import re
from pathlib import Path, PurePosixPath

from msgspec import Struct

from keepwarm import regex
from keepwarm.errors import ToolError

_MOST_ALTERNATIVES = 1_000
_WILDCARD = regex.lazy(r"[*?{]")


class Scope(Struct, frozen=True):
    """A folder, and a glob that starts in it. Without a glob, the path stands for itself."""

    path: str
    glob: str


def has_wildcard(path: str) -> bool:
    return bool(_WILDCARD.search(path))


def split(glob: str) -> Scope:
    """`../lib/*.js` is `./*.js` in `../lib`."""
    parts = PurePosixPath(glob).parts
    plain = next((index for index, part in enumerate(parts) if has_wildcard(part)), len(parts))
    rest = "/".join(parts[plain:])
    return Scope(str(PurePosixPath(*parts[:plain])), f"./{rest}" if rest else "")


class SearchGlob:
    """Without a slash it matches a name at any depth. A folder stands for its files, and `!` for all others."""

    def __init__(self, glob: str, root: Path) -> None:
        from wcmatch import glob as globs

        choices = [one for choice in _alternatives(glob) for one in _listed(choice)]
        taken = [choice for choice in choices if not choice.startswith("!")]
        excluded = [choice.removeprefix("!") for choice in choices if choice.startswith("!")]
        flags = globs.GLOBSTAR | globs.DOTGLOB | globs.FORCEUNIX
        self._takes_any = not taken
        self._taken = globs.compile(_patterns(taken, root), flags=flags, limit=0)
        self._excluded = globs.compile(_patterns(excluded, root), flags=flags, limit=0)

    def takes(self, *names: str) -> bool:
        if any(map(self._excluded.match, names)):
            return False
        return self._takes_any or any(map(self._taken.match, names))


def _patterns(choices: list[str], root: Path) -> list[str]:
    patterns = []
    for choice in choices:
        body = choice.rstrip("/")
        anchored = body.removeprefix(f"{root}/").removeprefix("./").lstrip("/") if "/" in body else f"**/{body}"
        # A real name may hold brackets, as in app/[id]/page.tsx.
        bracketed = anchored.replace("[", r"\[")
        for pattern in {anchored, bracketed}:
            patterns += [pattern, f"{pattern}/**"]
    return patterns


def _listed(glob: str) -> list[str]:
    """`*.ts,*.js` is two globs. A name may hold a comma or a space too, so each must have a star."""
    parts = re.split(r"[,\s]+", glob.strip())
    return parts if all("*" in part for part in parts) else [glob]


def _alternatives(glob: str) -> list[str]:
    """`*.{c,h}` is `*.c` and `*.h`."""
    import bracex

    try:
        return bracex.expand(glob, keep_escapes=True, limit=_MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ToolError(f"The glob has more than {_MOST_ALTERNATIVES:,} alternatives. Use a wildcard.") from None
