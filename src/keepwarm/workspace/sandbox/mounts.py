"""What a sandboxed command can see and change, as arguments for bubblewrap."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.grants import within_any
from keepwarm.workspace.sandbox import bubblewrap
from keepwarm.workspace.sandbox.git_index import MarkedIndex, marked_index
from keepwarm.workspace.sandbox.leftovers import Baseline
from keepwarm.workspace.sandbox.scratch import TMP, Scratch
from keepwarm.workspace.sandbox.walker import FolderWalker
from keepwarm.workspace.secrets import CREDENTIALS

MOST_MOUNTS = 2_000
MOST_FOLDERS_ELSEWHERE = 5_000
# A read-only mount does not stop a connection to a socket.
_SOCKETS = ("/run", "/var/run", "/nix/var/nix/daemon-socket", "/var/snap/lxd/common/lxd")
_HIDDEN_IN_HOME = (*CREDENTIALS, ".claude.json", ".codex/config.toml", ".docker", ".colima", ".lima", ".1password")
# Builds read and write these. What they write must not last, since builds outside the sandbox would trust it.
_CACHES = (
    *(".cache", ".npm", ".yarn", ".bun/install/cache", ".local/share/pnpm/store", ".cargo/registry", ".cargo/git"),
    *("go/pkg", ".m2", ".gradle", ".ivy2", ".nuget", ".ccache"),
)
_NIXOS_PROGRAMS = "/run/current-system"


class Bounds(Struct, frozen=True):
    """What the policy has to say about one command. All paths are real ones."""

    folders: list[str]  # the project and any further working folders
    cwd: str
    home: str
    env: Mapping[str, str]
    private: list[str]  # Keepwarm's own folders
    granting: list[str]  # what grants or starts something, beyond what is known for that by its name
    is_secret: Callable[[str], bool]
    is_unreadable: Callable[[str], bool]  # by a rule
    is_unchangeable: Callable[[str], bool]  # by a rule
    ruled: list[str]  # the folders under which all lies that such rules match
    rules: Hashable  # while this stays the same, so do the answers above


class _Mount(Struct, frozen=True):
    target: str
    arguments: list[str]
    is_blank: bool = False  # an empty folder, which is made read-only once the mounts within it are in place


class _Restrictions:
    """The paths to hide or to make read-only."""

    def __init__(self, bounds: Bounds, walker: FolderWalker) -> None:
        self.secret: set[str] = set()
        self.unreadable: set[str] = set()
        self.unchangeable: set[str] = set()
        self._bounds = bounds
        self._walker = walker
        self._entered: set[str] = set()
        for folder in bounds.folders:
            self._search(folder, None)
        for path in bounds.ruled:
            if path not in self._entered and os.path.exists(path):
                self._note(path, is_folder=os.path.isdir(path))
                if self._enters(path):
                    self._search(path, MOST_FOLDERS_ELSEWHERE)

    def _search(self, top: str, most_folders: int | None) -> None:
        for listing in islice(self._walker.walk(top, self._enters), most_folders):
            self._entered.add(listing.path)
            known = listing.notable.get(self._bounds.rules)
            names = listing.files | listing.folders if known is None else known
            listing.notable[self._bounds.rules] = [
                name
                for name in names
                if self._note(f"{listing.path.rstrip('/')}/{name}", is_folder=name in listing.folders)
            ]

    def _enters(self, folder: str) -> bool:
        is_hidden = folder in self.secret or folder in self.unreadable
        return not is_hidden and folder not in self._entered and folder not in ("/proc", "/sys", "/dev")

    def _note(self, path: str, *, is_folder: bool) -> bool:
        """Returns whether the path is restricted."""
        bounds = self._bounds
        if bounds.is_unreadable(path):
            self.unreadable.add(path)
        # A folder is judged by what it would hold: one named .env is usually a Python environment.
        elif bounds.is_secret(f"{path}/file" if is_folder else path):
            self.secret.add(path)
        elif bounds.is_unchangeable(path):
            self.unchangeable.add(path)
        else:
            return False
        return True


def arguments(bounds: Bounds, baseline: Baseline, walker: FolderWalker, scratch: Scratch, store: str) -> list[str]:
    """Bubblewrap's arguments for one command. `store` is a folder that the command cannot reach."""
    programs = bounds.env.get("PATH", "").split(os.pathsep)
    needed = [*bounds.folders, bounds.cwd, bounds.home, *programs, *baseline.places]
    mounts = [_bind(top, "--ro-bind") for top in scratch.prepare(needed)]
    mounts += [_Mount(TMP, ["--bind", scratch.folder, TMP]), _bind(scratch.folder, "--bind")]
    caches = _caches(bounds)
    mounts += [_Mount(folder, bubblewrap.overlay(folder)) for folder in caches]
    mounts += [_bind(folder, "--ro-bind" if bounds.is_unchangeable(folder) else "--bind") for folder in bounds.folders]

    found = _Restrictions(bounds, walker)
    always_hidden = [*bounds.private, *_SOCKETS, *(os.path.join(bounds.home, name) for name in _HIDDEN_IN_HOME)]
    hidden = _real([*always_hidden, *found.secret, *found.unreadable])
    hidden = _outermost({path for path in hidden if scratch.is_visible(path)}, bounds.folders)
    mounts += _protecting([*baseline.inodes, *found.unchangeable], hidden, found.unreadable, bounds)
    mounts += map(_hiding, sorted(hidden))
    for folder in bounds.folders:
        if index := marked_index(folder, hidden, bounds.home, store):
            mounts += _with_index(index)
    mounts.append(_bind(_NIXOS_PROGRAMS, "--ro-bind-try"))
    if len(mounts) > MOST_MOUNTS:
        raise ToolError(
            f"Not run: the sandbox would have to hide or protect more than {MOST_MOUNTS:,} separate files. Call again "
            "with unsandboxed=true, or ask the user for rules that name whole folders."
        )
    mounts.sort(key=lambda mount: mount.target.rstrip("/").count("/"))  # an inner mount must follow the one around it

    line = [argument for mount in mounts for argument in mount.arguments]
    for mount in mounts:
        if mount.is_blank:
            line += ["--remount-ro", mount.target]
    for name, value in _environment(bounds, scratch, caches).items():
        line += ["--setenv", name, value]
    return [*line, "--chdir", bounds.cwd, "--"]


def _protecting(paths: list[str], hidden: set[str], unreadable: set[str], bounds: Bounds) -> list[_Mount]:
    """Make paths read-only, and fix in place the folders above them and above what a rule hides."""
    read_only = {path for path in _real(paths) if within_any(path, bounds.folders)}
    read_only = _outermost(read_only | hidden, bounds.folders) - hidden
    above = _folders_above(read_only | (hidden & unreadable), bounds.folders)
    fixed = [_bind(folder, "--bind-try") for folder in sorted(above) if _is_writable(folder, read_only, bounds)]
    return fixed + [_bind(path, "--ro-bind-try") for path in sorted(read_only)]


def _hiding(path: str) -> _Mount:
    if os.path.isdir(path):
        return _blank(path)
    # Opening this fails. An empty file in its place would be copied or packed as the real one.
    return _Mount(path, ["--ro-bind", "/dev/null", path])


def _with_index(index: MarkedIndex) -> list[_Mount]:
    """The folder is rebuilt around the copy: a mount on the real index would lapse when git outside next wrote it."""
    names = sorted(os.listdir(index.git_folder))
    paths = [os.path.join(index.git_folder, name) for name in names if name != "index"]
    target = os.path.join(index.git_folder, "index")
    copy = _Mount(target, ["--ro-bind", index.copy, target])
    return [_blank(index.git_folder), *(_bind(path, "--ro-bind-try") for path in paths), copy]


def _blank(folder: str) -> _Mount:
    return _Mount(folder, ["--tmpfs", folder], is_blank=True)


def _bind(path: str, option: str) -> _Mount:
    return _Mount(path, [option, path, path])


def _real(paths: Iterable[str]) -> set[str]:
    return {os.path.realpath(path) for path in paths if os.path.exists(path)}


def _above(path: str, working: list[str]) -> list[str]:
    """The folders that hold a path, from the nearest up to a working folder, which is not among them."""
    folders = []
    folder = os.path.dirname(path)
    while folder not in working and folder != "/":
        folders.append(folder)
        folder = os.path.dirname(folder)
    return folders


def _outermost(paths: set[str], working: list[str]) -> set[str]:
    """Without those that another of them covers already, and without the working folders themselves."""
    return {path for path in paths if path not in working and paths.isdisjoint(_above(path, working))}


def _folders_above(paths: set[str], working: list[str]) -> set[str]:
    """Renaming one of these would take what it holds out from under its rule. A mount point cannot be renamed."""
    folders: set[str] = set()
    for path in paths:
        if within_any(path, working):
            folders.update(_above(path, working))
    return folders


def _is_writable(folder: str, read_only: set[str], bounds: Bounds) -> bool:
    covered = not read_only.isdisjoint([folder, *_above(folder, bounds.folders)])
    return not covered and not bounds.is_unchangeable(folder)


def _caches(bounds: Bounds) -> tuple[str, ...]:
    """The cache folders that get a layer for the command's writes."""
    usual = [os.path.join(bounds.home, name) for name in _CACHES]
    with suppress(OSError):
        os.mkdir(usual[0], 0o700)  # as the first program to use it would
    outside = [path for path in _real(usual) if not within_any(path, bounds.folders)]
    present = tuple(sorted(filter(os.path.isdir, outside)))
    return present if present and bubblewrap.can_overlay(present) else ()


def _environment(bounds: Bounds, scratch: Scratch, caches: tuple[str, ...]) -> dict[str, str]:
    """A cache that has no layer is moved to the scratch folder."""
    spare = f"{scratch.folder}/.cache"
    variables = {"TMPDIR": scratch.folder, "GOCACHE": f"{spare}/go-build"}
    movable = {
        "XDG_CACHE_HOME": f"{bounds.home}/.cache",
        "npm_config_cache": f"{bounds.home}/.npm",
        **{name: "" for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR") if name in bounds.env},
    }
    if not os.path.isdir(bounds.env.get("CARGO_HOME") or f"{bounds.home}/.cargo"):
        variables["CARGO_HOME"] = f"{spare}/cargo"
    for name, default in movable.items():
        folder = os.path.realpath(bounds.env.get(name) or default)
        if not within_any(folder, [*caches, *bounds.folders]):
            variables[name] = f"{spare}/{name.lower()}"
    # No proxy can be reached, and a request to a server in the sandbox must not be sent to one.
    return variables | dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1,0.0.0.0")
