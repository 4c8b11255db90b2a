"""AGENTS.md, CLAUDE.md, rules and the user's memory, gathered with the files that they import.

Three rules hold. No text is sent twice. A file that came with a project cannot send the provider what lies outside the
repository, until the project is trusted, and then only from the home folder. No file can import a likely secret, an
agent's settings, or what a permission rule withholds.
"""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field

from keepwarm.prompt.tokens import estimate
from keepwarm.sequences import compare
from keepwarm.workspace import instruction_file, instruction_places
from keepwarm.workspace.found import FileKind, FoundFile, short_name
from keepwarm.workspace.grants import is_settings
from keepwarm.workspace.home_imports import HomeImports
from keepwarm.workspace.instruction_file import InstructionFile
from keepwarm.workspace.instruction_places import InstructionSource
from keepwarm.workspace.layout import Layout
from keepwarm.workspace.secrets import is_secret

_MOST_WITH_IMPORTS = 160_000
_MOST_DEPTH = 5
_LEAST_REPEAT = 80  # characters; a shorter passage costs about what a pointer to it would

Withheld = Callable[[Path], bool]  # whether a permission rule stands against reading a file


class Gathered(Struct):
    """Texts by label, the most general first. A label is a path, relative if it is below where the user started."""

    standing: dict[str, str] = field(default_factory=dict)
    nested: dict[str, str] = field(default_factory=dict)  # of the subfolders that the model has been in
    for_paths: dict[str, str] = field(default_factory=dict)  # rules about files that the model has touched
    warnings: list[str] = field(default_factory=list)
    files: dict[Path, FoundFile] = field(default_factory=dict)


class Instructions:
    def __init__(
        self, layout: Layout, withheld: Withheld, home_imports: HomeImports, excluded: Sequence[str] = ()
    ) -> None:
        """`excluded` are globs for the absolute paths of Claude Code's files that the user does not want."""
        self.layout = layout
        self.withheld = withheld
        self.home_imports = home_imports
        self._excluded = list(excluded)
        # All is gathered anew before each request, so what depends only on a path is worked out once.
        self._ways: dict[Path, list[Path]] = {}
        self._missed: dict[tuple[str | Path, ...], set[Path]] = {}

    def gather(
        self, entered: Collection[Path] = (), touched: Collection[Path] = (), in_force: Collection[str] = ()
    ) -> Gathered:
        """`entered` are folders and `touched` are files. Rules whose labels are `in_force` have matched before."""
        gathering = _Gathering(self, touched, in_force)
        gathering.add_all(instruction_places.standing(self.layout), gathering.result.standing)
        for folder in self._subfolders(entered):
            origins = instruction_places.of_folder(folder, self.layout.repository, self.layout)
            gathering.add_all(origins, gathering.result.nested)
        return gathering.result

    def excludes(self, origin: InstructionSource) -> bool:
        is_claudes = origin.is_rule or origin.path.name.startswith("CLAUDE.")
        managed = self.layout.others.claude_managed
        if not self._excluded or not is_claudes:
            return False
        if managed and origin.path.is_relative_to(managed):
            return False
        from wcmatch import glob

        return glob.globmatch(origin.path, self._excluded, flags=glob.GLOBSTAR | glob.DOTGLOB)

    def is_about_any(self, rule: InstructionFile, base: Path, touched: set[Path]) -> bool:
        """Whether a rule's globs, which start at `base`, match one of these files."""
        missed = self._missed.setdefault((base, *rule.paths), set())
        for path in touched - missed:
            if path.is_relative_to(base) and rule.is_about(path.relative_to(base).as_posix()):
                return True
            missed.add(path)
        return False

    def _subfolders(self, entered: Collection[Path]) -> list[Path]:
        """Those on the way to any of these, each after its parents. The folders above the start count already."""
        for path in entered:
            if path not in self._ways:
                self._ways[path] = self._way_to(path)
        return sorted({folder for path in entered for folder in self._ways[path]})

    def _way_to(self, path: Path) -> list[Path]:
        root, repository = self.layout.root, self.layout.repository
        real = Path(os.path.realpath(root / path))
        in_repository = (folder for folder in (real, *real.parents) if repository in folder.parents)
        return [folder for folder in in_repository if not root.is_relative_to(folder)]


class _Told(Struct, frozen=True):
    """A text that has been gathered."""

    real: Path
    text: str
    name: str
    owner: Path
    scope: Path | None  # the subfolder that it is limited to


class _Mention(Struct, frozen=True):
    """A file to be added, and how it was reached."""

    path: Path
    name: str
    depth: int  # 0 for an instruction file itself, 1 for what that imports
    naming_changed_ns: int  # when the file that names it, or the link that leads to it, last changed


class _Gathering:
    def __init__(self, source: Instructions, touched: Collection[Path], in_force: Collection[str]) -> None:
        self.result = Gathered()
        self._source = source
        self._layout = source.layout
        self._touched = set(touched)
        self._in_force = in_force
        self._told: list[_Told] = []

    def add_all(self, origins: Iterable[InstructionSource], into: dict[str, str]) -> None:
        for origin in origins:
            if origin.overridden:
                self._note(origin.path, "instructions", False, "AGENTS.override.md takes its place.")
            elif self._source.excludes(origin):
                self._note(origin.path, "instructions", False, "claudeMdExcludes names it.")
            else:
                self._add_origin(origin, into)

    def _add_origin(self, origin: InstructionSource, into: dict[str, str]) -> None:
        path = origin.path
        label = self._label(path)
        try:
            mention = _Mention(path, path.name, 0, os.lstat(path).st_ctime_ns)
        except OSError:
            return  # it has just gone
        file = self._open(mention, origin)
        if file is None:
            return
        scope = origin.owner if into is self.result.nested else None
        parts: list[str] = []
        if not file.paths:
            self._add(file, mention, origin, scope, parts)
            if parts:
                into[label] = _joined(tuple(parts))
        elif self._is_in_force(file, origin, label):
            told_before = len(self._told)
            self._add(file, mention, origin, scope, parts)
            del self._told[told_before:]  # it holds only for some files, so it stands in for no other text
            if parts:
                self.result.for_paths[label] = _joined((f"For the files {', '.join(file.paths)}:", *parts))
        else:
            self._note(path, "rule", True, f"It is sent when one of these is touched: {', '.join(file.paths)}.")

    def _add(
        self, file: InstructionFile, mention: _Mention, origin: InstructionSource, scope: Path | None, parts: list[str]
    ) -> None:
        """Append the file's text, and then that of its imports."""
        path = mention.path
        kind = _kind(mention, origin)
        real = path.resolve()
        held = [told for told in self._told if told.scope is None or (scope and scope.is_relative_to(told.scope))]
        same = next((told for told in held if told.real == real), None)
        if same:
            self._note(path, kind, True, f"Its text is sent once, as {same.name}.")
            return
        if sum(map(len, parts)) > _MOST_WITH_IMPORTS:
            parts.append(f"[{mention.name} is left out: the imports exceed {_MOST_WITH_IMPORTS:,} characters.]")
            self._leave_out(path, kind, f"the imports exceed {_MOST_WITH_IMPORTS:,} characters")
            return
        text, remark = _new_text(file, origin.owner, held)
        self._told.append(_Told(real, file.text, self._label(path), origin.owner, scope))
        before = len(parts)
        if text:
            parts.append(f"Imported from {mention.name}:\n\n{text}" if mention.depth else text)
        remark = f"It {file.fault}" if file.fault else remark
        self._note(path, kind, file.readable and bool(file.text), remark, _tokens(text))
        if mention.depth < _MOST_DEPTH:
            self._add_imports(file, mention, origin, scope, parts)
        if file.only_imports and len(parts) == before + 1 and self._are_told(file, real.parent):
            del parts[before]

    def _add_imports(
        self, file: InstructionFile, importer: _Mention, origin: InstructionSource, scope: Path | None, parts: list[str]
    ) -> None:
        for target in file.imports:
            name = self._existing(target, importer.path.resolve().parent)
            if name is None:
                continue
            path = Path(os.path.normpath(self._path_of(name, importer.path.resolve().parent)))
            mention = _Mention(path, name, importer.depth + 1, max(file.changed_ns, importer.naming_changed_ns))
            imported = self._open(mention, origin)
            if imported:
                self._add(imported, mention, origin, scope, parts)

    def _open(self, mention: _Mention, origin: InstructionSource) -> InstructionFile | None:
        """None, with the cause noted, if the file may not be sent."""
        if not self._may_send(mention, origin):
            return None
        try:
            is_rule = origin.is_rule and not mention.depth
            file = instruction_file.read(mention.path.resolve(), mention.name, is_rule=is_rule)
        except OSError:
            return None  # it has just gone
        if file.fault:
            self.result.warnings.append(f"{self._label(mention.path)} {file.fault}")
        return file

    def _may_send(self, mention: _Mention, origin: InstructionSource) -> bool:
        path, layout = mention.path, self._layout
        kind = _kind(mention, origin)
        if origin.bounds is None and not mention.depth:
            return True  # the user wrote it for this purpose
        real = path.resolve()
        if self._source.withheld(path):
            fault = "is left out of the instructions: a permission rule stands against reading it."
            self.result.warnings.append(f"{self._label(path)} {fault}")
            self._note(path, kind, False, f"It {fault}")
            return False
        if self._is_private(path, real, origin):
            self._leave_out(path, kind, "it is a likely secret, or belongs to git or an agent's settings")
            return False
        if origin.bounds is None or real.is_relative_to(origin.bounds.resolve()):
            return True
        in_project = origin.owner.is_relative_to(layout.repository)
        if not (in_project and real.is_relative_to(layout.home.resolve())):
            self._leave_out(path, kind, f"{self._short(origin.path)} may not reach that far from its own folder")
            return False
        if not self._source.home_imports.lets_in(real, mention.naming_changed_ns):
            name = self._short(real)
            warning = (
                f"{name} is not imported: its import was added while Keepwarm was running, perhaps by the model. "
                f"If you want it, allow read({name}) with /permissions or --allow."
            )
            self.result.warnings.append(warning)
            self._note(path, kind, False, warning)
            return False
        if not layout.trusts(origin.owner):
            wanted = f"the import of {self._short(real)} in {self._short(origin.path)}"
            self.result.files.setdefault(path, FoundFile(path, kind, False, withheld=(wanted,)))
            return False
        return True

    def _is_private(self, path: Path, real: Path, origin: InstructionSource) -> bool:
        bounds = origin.bounds.resolve() if origin.bounds else None
        # The project itself may lie in a folder with a suspect name.
        name = real.relative_to(bounds).as_posix() if bounds and real.is_relative_to(bounds) else str(real)
        if is_secret(name) or is_secret(path.name) or ".git" in name.split("/"):
            return True
        if real.suffix == ".md":
            return False
        layout = self._layout
        agents_folders = [*layout.private, *layout.others.homes]
        holding = [folder for folder in map(Path.resolve, agents_folders) if real.is_relative_to(folder)]
        is_agents_own = any(not layout.root.is_relative_to(folder) for folder in holding)
        if origin.bounds is None:  # the user may keep plain notes beside their own instructions
            is_agents_own = is_agents_own and real.suffix in (".json", ".jsonl", ".toml")
        return is_settings(name) or is_agents_own

    def _is_in_force(self, rule: InstructionFile, origin: InstructionSource, label: str) -> bool:
        if label in self._in_force:
            return True
        bases = [origin.owner] if origin.bounds else [folder.path for folder in self._layout.project]
        return any(self._source.is_about_any(rule, base, self._touched) for base in bases)

    def _are_told(self, file: InstructionFile, folder: Path) -> bool:
        told = {one.real for one in self._told}
        return all(self._path_of(name, folder).resolve() in told for name in file.imports)

    def _existing(self, target: str, folder: Path) -> str | None:
        names = instruction_file.spellings(target)
        return next((name for name in names if os.path.isfile(self._path_of(name, folder))), None)

    def _path_of(self, name: str, folder: Path) -> Path:
        return self._layout.home / name[2:] if name.startswith("~/") else folder / name

    def _note(self, path: Path, kind: FileKind, used: bool, remark: str, tokens: int = 0) -> None:
        earlier = self.result.files.get(path)
        if earlier is None or (used and not earlier.used):
            self.result.files[path] = FoundFile(path, kind, used, remark, tokens)

    def _leave_out(self, path: Path, kind: FileKind, cause: str) -> None:
        self.result.files.setdefault(path, FoundFile(path, kind, False, left_out=(f"all of it, since {cause}",)))

    def _label(self, path: Path) -> str:
        root = self._layout.root
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)

    def _short(self, path: Path) -> str:
        return short_name(path, self._layout.root, self._layout.home)


def _kind(mention: _Mention, origin: InstructionSource) -> FileKind:
    if mention.depth:
        return "import"
    return "rule" if origin.is_rule else "instructions"


def _new_text(file: InstructionFile, owner: Path, held: list[_Told]) -> tuple[str, str]:
    """What of a file the model does not hold yet, and a remark if that is not all of it."""
    if not file.text:
        return "", "It is empty."
    text = file.text
    for told in held:
        if told.text == file.text:
            return "", f"Its text is sent once, as {told.name}."
        if told.owner == owner and told.real.name.startswith(("AGENTS.", "CLAUDE.")):
            text = _without_repeats(text, told.text, told.name)
    return text, "" if text == file.text else "What it repeats of another file is sent once."


@lru_cache(maxsize=512)
def _without_repeats(text: str, earlier: str, earlier_name: str) -> str:
    """CLAUDE.md is often a copy of AGENTS.md with a few changes."""
    lines = text.split("\n")
    kept = []
    for run in compare(earlier.split("\n"), lines):
        passage = "\n".join(lines[run.new.start : run.new.stop])
        is_a_whole_file = passage.strip() in (text, earlier)
        if run.same and passage == text:
            return ""
        if run.same and (len(passage) >= _LEAST_REPEAT or is_a_whole_file):
            kept.append(f"[A passage as in {earlier_name}.]")
        elif run.new:
            kept.append(passage)
    return "\n".join(kept)


@lru_cache(maxsize=512)
def _joined(parts: tuple[str, ...]) -> str:
    """Cached, like the count below, since the instructions are gathered before each request."""
    return "\n\n".join(parts)


@lru_cache(maxsize=512)
def _tokens(text: str) -> int:
    return estimate(text)
