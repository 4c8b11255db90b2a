"""The files that common programs read or change, beyond those that their arguments name. For git, see git.py."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from keepwarm.permissions import programs
from keepwarm.permissions.access import Use
from keepwarm.permissions.options import CommandOption, CommandOptions
from keepwarm.permissions.paths import resolve
from keepwarm.permissions.touches import Touch, files_below, patched_names, spellings
from keepwarm.workspace.probe import names_from

_RG_FILTERS = (
    *("-g", "--glob", "--iglob", "-t", "--type", "-T", "--type-not", "--type-add", "--ignore-file", "-d"),
    *("--max-depth", "-u", "--unrestricted", "-.", "--hidden", "-L", "--follow", "--glob-case-insensitive"),
)
_GREP_RECURSES = ("-r", "-R", "-d", "--recursive", "--dereference-recursive", "--directories")
_REWRITING_OPTIONS = ("--in-place", "--inplace", "--write", "--fix")
_REWRITERS = ("black", "isort", "rustfmt", "ed", "ex", "vi", "vim", "sponge", "rename")
_PYTHON = (".py", ".pyi")
_JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue")
# What each of these rewrites in a folder that it is given.
_FORMATTED = {
    **dict.fromkeys(("black", "isort", "ruff"), _PYTHON),
    **dict.fromkeys(("gofmt", "goimports"), (".go",)),
    "eslint": _JAVASCRIPT,
    "prettier": (*_JAVASCRIPT, ".json", ".css", ".scss", ".html", ".md", ".yaml", ".yml"),
}
_MODULES = ("zipfile", "tarfile", "compileall")  # of Python's own, run with -m
_IGNORE_FILES = {"prettier": ".prettierignore"}
# Prettier lays this out as npm does, unless it is set to indent otherwise.
_LOCK_FILE = "/package-lock.json"
_EXCLUDING = ("--exclude", "--extend-exclude", "--ignore-pattern")
_COMPRESSED = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_DECOMPRESSORS = ("gunzip", "bunzip2", "unxz", "unzstd")
_FORMATTERS = ("gofmt", "goimports", "prettier", "shfmt")  # they rewrite with -w


class Reach:
    """What one program would touch, when run in one folder. Unless `deep`, what it only moves about is not listed.

    `members` are those of an archive that cannot be looked into, as it is not made yet.
    """

    def __init__(self, folder: str, home: str, *, deep: bool, input: str = "", members: Sequence[str] = ()) -> None:
        self._folder = folder
        self._home = home
        self._deep = deep
        self._input = input
        self._members = members

    def of(self, argv: Sequence[str]) -> Iterator[Touch]:
        if len(argv) > 2 and argv[1] == "-m" and argv[2] in (*_FORMATTED, *_MODULES):  # python -m black
            argv = argv[2:]
        name = programs.name_of(argv)
        return _PROGRAMS.get(name, Reach._other)(self, name, list(argv[1:]))

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _named(self, use: Use, names: Iterable[str]) -> Iterator[Touch]:
        for name in names:
            if name not in ("", "-", "/dev/null"):
                yield from (Touch(use, path, named=True) for path in spellings(self._path(name)))

    def _trees(
        self, use: Use, names: Iterable[str], excluded: Sequence[str] = (), *, follows: bool = False
    ) -> Iterator[Touch]:
        for name in filter(None, names):
            yield from self._named(use, [name])
            if self._deep:
                found = files_below(self._path(name), follows=follows, skips=self._excluding(excluded))
                yield from (Touch(use, path) for path in found)

    def _excluding(self, patterns: Sequence[str]) -> Callable[[str], bool]:
        """Match as tar, zip and rsync roughly do: a name at any depth, or a path from the working folder."""
        tidy = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]

        def is_excluded(path: str) -> bool:
            relative = path.removeprefix(self._folder + "/")
            return any(fnmatchcase(relative, each) or fnmatchcase(os.path.basename(path), each) for each in tidy)

        return is_excluded

    def _searched(self, options: CommandOptions) -> list[str]:
        """The files and folders that a search is given, or else the working folder."""
        names = options.operands[1:] if programs.starts_with_pattern(options) else options.operands
        present = [name for name in names if os.path.exists(self._path(name))]
        if present or "-" in names:
            return present
        # A name that is not there may be empty once expanded, or be the pattern after an option's value.
        is_unexpanded = any(sign in name for name in names for sign in "$`{*")
        may_take_a_value = any(option.name.startswith("--") and not option.value for option in options.given)
        return ["."] if not names or is_unexpanded or may_take_a_value else []

    def _printed(self, names: Iterable[str], follows: bool, skips: Callable[[str], bool]) -> Iterator[Touch]:
        for top in filter(os.path.isdir, map(self._path, names)):
            yield from (Touch("read", path, printed=True) for path in files_below(top, follows=follows, skips=skips))

    def _grep(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = programs.search_options(name, arguments)
        always_recurses = name in ("rgrep", "ag", "ack")
        if not always_recurses and not options.has(*_GREP_RECURSES):
            return
        filters = options.named("--include", "--exclude")
        if options.named("--exclude-from"):
            filters = []
        skipped_folders = [pattern.rstrip("/") for pattern in options.values("--exclude-dir")]

        def skips(path: str) -> bool:
            base = os.path.basename(path)
            by_folder = any(fnmatchcase(base, pattern) for pattern in skipped_folders)
            by_file = not _passes_filters(base, filters)
            if by_folder == by_file:
                return by_folder  # saves a look at the disk
            return by_folder if os.path.isdir(path) else by_file

        yield from self._printed(self._searched(options), options.has("-R", "--dereference-recursive"), skips)

    def _ripgrep(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = programs.search_options(name, arguments)
        tops = self._searched(options)
        if not tops or options.named("--files", "--version", "--help", "--type-list"):
            return
        filters = [option for option in options.given if option.name.startswith("--no-") or option.name in _RG_FILTERS]
        spelled: list[str] = []
        for option in filters:
            spelled += filter(None, (option.name, option.value))
        found = names_from(["rg", "--files", "--null", *spelled, "--", *tops], self._folder, self._home, fine=(0, 1))
        follows = options.has("-L", "--follow")
        if found is None:
            sees_hidden = options.has(
                "-u", "-.", "-g", "-t", "--hidden", "--unrestricted", "--glob", "--iglob", "--type"
            )
            yield from self._printed(tops, follows, lambda path: not sees_hidden and os.path.basename(path)[0] == ".")
            return
        through_link = follows or any(len(spellings(self._path(top))) > 1 for top in tops)
        for path in map(self._path, found):
            for spelling in spellings(path) if through_link else [os.path.normpath(path)]:
                yield Touch("read", spelling, printed=True)

    def _diff(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = CommandOptions(arguments, "x", "exclude")
        excluded = options.values("-x", "--exclude")

        def skips(path: str) -> bool:
            return any(fnmatchcase(os.path.basename(path), pattern) for pattern in excluded)

        return self._printed(options.operands, True, skips)

    def _remove(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        """Also chmod and its kin, whose first operand is a mode or an owner, and so matches no file."""
        options = CommandOptions(arguments)
        if not options.has("-r", "-R", "--recursive"):
            return self._named("edit", options.operands)
        # Removing a link leaves what it points at alone.
        return self._trees("edit", [each for each in options.operands if not os.path.islink(self._path(each))])

    def _rewrite(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        return self._named("edit", CommandOptions(arguments, "srd" if name in ("touch", "truncate") else "").operands)

    def _compress(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = CommandOptions(arguments)
        only_reads = options.has("-c", "-l", "-t", "--stdout", "--list", "--test")
        keeps = only_reads or options.has("-k", "--keep") or ("zstd" in name and not options.has("--rm"))
        expands = name in _DECOMPRESSORS or options.has("-d", "--decompress")
        for touch in self._trees("read" if keeps else "edit", options.operands):
            yield touch
            if not only_reads:
                yield Touch("edit", os.path.splitext(touch.path)[0] if expands else touch.path + _COMPRESSED[name])

    def _split(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        """The first of the pieces stands for them all."""
        if name == "csplit":
            prefixes = CommandOptions(arguments, "fbn", "prefix").values("-f", "--prefix")
            return self._named("edit", [f"{prefix}00" for prefix in prefixes or ["xx"]])
        options = CommandOptions(arguments, "abClnt", "bytes lines number suffix-length additional-suffix")
        suffix = "".join(options.values("--additional-suffix"))
        return self._named("edit", [f"{prefix}aa{suffix}" for prefix in options.operands[1:] or ["x"]])

    def _python_archive(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = CommandOptions(arguments)
        if not options.operands:
            return
        archive, *rest = options.operands
        if options.has("-c", "--create"):
            yield from self.of(["zip", "-r", archive, *rest])
        elif options.has("-e", "--extract"):
            target = rest[0] if rest else "."
            yield from self.of(
                ["unzip", archive, "-d", target] if name == "zipfile" else ["tar", "xf", archive, "-C", target]
            )

    def _compileall(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        for source in self._trees("read", CommandOptions(arguments, "dspxijroe").operands or ["."]):
            if source.path.endswith(".py"):
                folder, base = os.path.split(source.path)
                yield source
                yield Touch("edit", f"{folder}/__pycache__/{base}c")

    def _copy(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = CommandOptions(arguments, "e" if name == "rsync" else "tS", "target-directory exclude")
        names = options.operands + options.values("-t", "--target-directory")
        if len(names) < 2:
            return
        *sources, target = names
        excluded = options.values("--exclude")
        follows = name == "scp" or options.has("-L", "-k", "--dereference", "--copy-links", "--copy-dirlinks")
        yield from self._trees("edit" if name == "mv" else "read", sources, excluded, follows=follows)
        if name == "rsync" and any(option.name.startswith("--del") for option in options.given):
            yield from self._trees("edit", [target], excluded)
        if name == "rsync" and options.has("--remove-source-files"):
            yield from self._trees("edit", sources, excluded)
        for source in sources:
            contents_only = options.has("-T", "--no-target-directory") or (name == "rsync" and source.endswith("/"))
            copy = target
            if os.path.isdir(self._path(target)) and not contents_only:
                copy = os.path.join(target, os.path.basename(source.rstrip("/")))
            yield from self._named("edit", [copy])
            if self._deep and os.path.isdir(self._path(source)):
                top = os.path.realpath(self._path(source))
                destination = os.path.realpath(self._path(copy))
                for path in files_below(top, skips=self._excluding(excluded)):
                    yield Touch("edit", destination + path.removeprefix(top))

    def _tar(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        if arguments and not arguments[0].startswith("-"):  # tar cfz out.tgz
            letters = arguments[0]
            arguments = ["-" + letters.replace("f", "") + ("f" if "f" in letters else ""), *arguments[1:]]
        options = CommandOptions(arguments, "fCTX", "file directory exclude files-from")
        archives = options.values("-f", "--file")
        folders = options.values("-C", "--directory") or ["."]
        if options.has("-c", "-r", "-u", "--create", "--append", "--update"):
            members = [os.path.join(folder, member) for folder in folders for member in options.operands]
            use: Use = "edit" if options.has("--remove-files") else "read"
            yield from self._trees(
                use, members, options.values("--exclude"), follows=options.has("-h", "--dereference")
            )
            yield from self._named("edit", archives)
        elif options.has("-x", "--extract", "--get") and self._deep:
            wanted = tuple(f"{os.path.normpath(each)}/" for each in options.operands)
            members = [member for member in self._members if f"{member}/".startswith(wanted or "")]
            for archive in archives[:1]:
                listing = ["tar", "-tf", self._path(archive), "--", *options.operands]
                members += "".join(names_from(listing, self._folder, self._home) or []).splitlines()
            yield from self._named("edit", [os.path.join(folders[-1], member) for member in members])

    def _zip(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        end = arguments.index("-x") if "-x" in arguments else len(arguments)
        options = CommandOptions(arguments[:end])
        yield from self._named("edit", options.operands[:1])
        if name != "zip" or options.has("-r", "-R", "--recurse-paths"):
            use: Use = "edit" if options.has("-m") else "read"
            yield from self._trees(use, options.operands[1:], arguments[end + 1 :], follows=not options.has("-y"))

    def _unzip(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        import zipfile

        options = CommandOptions(arguments, "d")
        if not self._deep or not options.operands or options.has("-l", "-t", "-p", "-v"):
            return
        archive, *wanted = options.operands
        if not os.path.isfile(self._path(archive)):
            return
        try:
            with zipfile.ZipFile(self._path(archive)) as opened:
                members = opened.namelist()
        except (OSError, zipfile.BadZipFile):
            return  # unzip cannot read it either
        chosen = [member for member in members if any(fnmatchcase(member, each) for each in wanted or ["*"])]
        yield from self._named("edit", [os.path.join(*options.values("-d"), member) for member in chosen])

    def _patch(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        options = CommandOptions(arguments, "ipd", "input")
        if not options.has("--dry-run"):
            patches = map(self._path, options.values("-i", "--input") + options.operands[1:])
            names = options.operands[:1] or patched_names(patches, self._input)
            yield from self._named("edit", [os.path.join(*options.values("-d"), each) for each in names])

    def _dd(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        return self._named("edit", [each.removeprefix("of=") for each in arguments if each.startswith("of=")])

    def _with_output(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        short = "O" if name == "wget" else "o"
        options = CommandOptions(arguments, short, "output output-document")
        return self._named("edit", options.values(f"-{short}", "--output", "--output-document"))

    def _uniq(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        return self._named("edit", CommandOptions(arguments, "fsw").operands[1:])

    def _other(self, name: str, arguments: list[str]) -> Iterator[Touch]:
        """Editors and formatters, and any program with an option that says that it rewrites the files it is given."""
        options = CommandOptions(arguments, "ef" if name == "sed" else "", "exclude extend-exclude ignore-pattern")
        has_short_form = name in ("sed", "perl", "ruby", "yq", "clang-format") or "inplace" in arguments
        in_place = has_short_form and options.has("-i", "--in-place")
        formats = (
            name in _REWRITERS
            or (name in _FORMATTERS and options.has("-w"))
            or [name, *arguments[:1]] == ["ruff", "format"]
        )
        reformats = formats and not options.named("--check", "--diff")
        if not (in_place or reformats or options.named(*_REWRITING_OPTIONS)):
            return
        given = [each for each in options.operands if os.path.lexists(self._path(each))]
        yield from self._named("edit", given)
        if self._deep and name in _FORMATTED:
            tops = given or (["."] if name in ("ruff", "eslint") else [])
            negated = [each[1:] for each in options.operands if each.startswith("!")]
            excluded = options.values(*_EXCLUDING) + negated
            yield from self._formatted(name, tops, excluded)
            if patterns := [each for each in options.operands if "*" in each and not each.startswith("!")]:
                yield from self._matching(patterns, self._formatted(name, ["."], excluded))

    def _matching(self, patterns: list[str], touches: Iterable[Touch]) -> Iterator[Touch]:
        """For a glob that the program expands by itself."""
        from wcmatch.glob import BRACE, DOTGLOB, GLOBSTAR, globmatch

        tidy = [pattern.removeprefix("./") for pattern in patterns]
        start = resolve(self._folder) + "/"
        for touch in touches:
            if globmatch(touch.path.removeprefix(start), tidy, flags=BRACE | DOTGLOB | GLOBSTAR):
                yield touch

    def _formatted(self, name: str, tops: list[str], excluded: list[str]) -> Iterator[Touch]:
        """A formatter skips what git ignores. Its own settings are not read, so it may skip more."""
        is_excluded = self._excluding([form for each in excluded for form in (each, f"*{each.rstrip('/')}/*")])
        ignored = self._ignored_by(name)
        for top in filter(os.path.isdir, map(self._path, tops)):
            listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
            unignored = names_from(listing, top, self._home)
            found = files_below(top) if unignored is None else (resolve(top) + "/" + each for each in unignored)
            for path in found:
                is_skipped = path in ignored or path.endswith(_LOCK_FILE)
                if path.endswith(_FORMATTED[name]) and not is_skipped and not is_excluded(path):
                    yield Touch("edit", path)

    def _ignored_by(self, formatter: str) -> set[str]:
        """The files that its own ignore file lists. That is written as git's is, so git is asked."""
        if formatter not in _IGNORE_FILES or not os.path.isfile(self._path(_IGNORE_FILES[formatter])):
            return set()
        own = f"--exclude-per-directory={_IGNORE_FILES[formatter]}"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--ignored", own]
        return {f"{resolve(self._folder)}/{each}" for each in names_from(listing, self._folder, self._home) or []}


def _passes_filters(name: str, filters: list[CommandOption]) -> bool:
    """For grep the last filter that matches decides. If none does, a file is read unless the first is --include."""
    for option in reversed(filters):
        if fnmatchcase(name, option.value):
            return option.name == "--include"
    return not filters or filters[0].name == "--exclude"


_PROGRAMS: dict[str, Callable[[Reach, str, list[str]], Iterator[Touch]]] = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "rgrep", "ag", "ack"), Reach._grep),
    **dict.fromkeys(("rm", "chmod", "chown", "chgrp"), Reach._remove),
    **dict.fromkeys(("rmdir", "mkdir", "tee", "touch", "truncate", "shred", "unlink", "dos2unix"), Reach._rewrite),
    **dict.fromkeys((*_COMPRESSED, *_DECOMPRESSORS), Reach._compress),
    **dict.fromkeys(("split", "csplit"), Reach._split),
    **dict.fromkeys(("zipfile", "tarfile"), Reach._python_archive),
    "compileall": Reach._compileall,
    **dict.fromkeys(("cp", "mv", "ln", "install", "rsync", "scp"), Reach._copy),
    **dict.fromkeys(("sort", "curl", "wget"), Reach._with_output),
    **dict.fromkeys(("zip", "7z"), Reach._zip),
    **dict.fromkeys(("patch", "apply_patch"), Reach._patch),
    "rg": Reach._ripgrep,
    "diff": Reach._diff,
    "tar": Reach._tar,
    "unzip": Reach._unzip,
    "dd": Reach._dd,
    "uniq": Reach._uniq,
}
KNOWN = frozenset({*_PROGRAMS, *_REWRITERS, *_FORMATTERS, "ruff", "eslint", "sed", "git", "find", "xargs"})
