"""Follow a command to every file that it is seen to touch: by name, below a folder, or through another program."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from keepwarm.permissions import programs, scripts, wrappers
from keepwarm.permissions.arguments import file_arguments, is_plain, named_paths
from keepwarm.permissions.git import Earlier, Git, shows_only_names
from keepwarm.permissions.options import CommandOptions
from keepwarm.permissions.paths import Paths, resolve
from keepwarm.permissions.reach import Reach
from keepwarm.permissions.shell import Part
from keepwarm.permissions.touches import Touch, patched_names, spellings
from keepwarm.permissions.wrappers import ShellText
from keepwarm.workspace.grants import within

_MOST_WRAPPERS = 10
_IS_PACKED = re.compile(r"\.(?:patch|diff|mbox|tar|tgz)\b|\*|^<\(")


class Tracer:
    """Unless `deep`, which is for when there are rules about paths, only what bears on the guarded paths is traced.

    `output_of` gives the names that a command line prints. `check_line` is handed any that a shell would be given.
    """

    def __init__(
        self, paths: Paths, deep: bool, output_of: Callable[[str], list[str]], check_line: Callable[[ShellText], None]
    ) -> None:
        self._paths = paths
        self._deep = deep
        self._output_of = output_of
        self._check_line = check_line
        self._earlier_git = Earlier()
        self._packed: list[str] = []  # the files that earlier parts put into a patch or an archive
        self._redirected_to: set[str] = set()
        self._written: dict[str, str] = {}  # by name, the here-documents that earlier parts save

    def touches(self, argv: list[str], part: Part, folders: Sequence[str], depth: int = 0) -> Iterator[Touch]:
        if not argv or depth > _MOST_WRAPPERS:
            return
        name = programs.name_of(argv)
        if name != "xargs":
            argv = argv + self._listed(argv, part)
        if depth == 0 and _searches_its_input(argv, part):
            argv = [*argv, "-"]
        inner = list(self._inner_commands(argv, part, folders))
        for folder in folders_of(argv, folders):
            for touch in self._reached(argv, part, folder):
                if touch.use == "read" and (touch.from_git or name == "tar"):
                    self._packed.append(touch.path)
                yield touch
        for command in inner:
            yield from self.touches(command, part, folders, depth + 1)
        if not self._deep:
            return
        if name not in programs.TAKES_TEXT and (name == "find" or not inner):
            yield from self._named(argv, folders_of(argv, folders))
        yield from self._in_script(argv, part, folders)
        self._redirected_to.update(word.text for word in part.writes)
        for word in part.writes if part.input else ():
            self._written[os.path.normpath(word.text)] = part.input

    def mentioned(self, text: str, folders: Sequence[str]) -> Iterator[Touch]:
        """The files named in text that cannot be followed, such as a script."""
        if self._deep:
            yield from scripts.mentioned(text, folders, self._paths.home)

    def _in_script(self, argv: list[str], part: Part, folders: Sequence[str]) -> Iterator[Touch]:
        """A script may be an argument, the input, or a file that this command line has written."""
        name = programs.name_of(argv)
        saved = "\n".join(self._written.get(os.path.normpath(each), "") for each in argv[1:]).strip()
        if name in programs.SHELLS:
            given = wrappers.shell_text(argv)
            self._check_line(given or ShellText(saved or part.input or "\n".join(self._fed_lines(part))))
        elif programs.INTERPRETERS.fullmatch(name):
            yield from self.mentioned("\n".join([*file_arguments(argv), part.input, saved]), folders)

    def _named(self, argv: list[str], folders: Sequence[str]) -> Iterator[Touch]:
        name = programs.name_of(argv)
        if name == "git" and shows_only_names(programs.split_git(argv[1:]).command):
            return
        may_be_pattern = name in programs.TAKES_PATTERNS
        for argument in file_arguments(argv):
            for path in named_paths(argument, folders, is_plain(argument) and not may_be_pattern):
                if not (name in programs.TAKES_FILES and os.path.isdir(path)):
                    yield from (Touch("read", spelling) for spelling in spellings(path))

    def _reached(self, argv: list[str], part: Part, folder: str) -> Iterator[Touch]:
        patch = part.input
        unpacked: list[str] = []
        if self._deep and programs.name_of(argv) == "tar":
            unpacked = self._arriving(argv, part, folder)
        if self._deep and any(each in ("patch", "apply", "am") for each in argv):
            fed = [os.path.join(folder, word.text) for word in part.reads]
            names = patched_names(fed, "\n".join([patch, *self._fed_lines(part)]))
            patch = "\n".join(f"+++ {name}" for name in names or self._arriving(argv, part, folder))
        if programs.name_of(argv) != "git":
            return Reach(folder, self._paths.home, deep=self._deep, input=patch, members=unpacked).of(argv)
        foreign = in_other_repository(folder, self._paths.root)
        git = Git(folder, self._paths.home, foreign=foreign, earlier=self._earlier_git, input=patch)
        return git.touches(programs.split_git(argv[1:]).command, deep=self._deep)

    def _arriving(self, argv: list[str], part: Part, folder: str) -> list[str]:
        """The names in a patch or an archive that only this line makes, as in `git archive HEAD | tar x`."""
        given = [*CommandOptions(argv[1:]).operands, *(word.text for word in part.reads)]
        is_saved = any(name in self._redirected_to for name in given)
        is_absent = any(_IS_PACKED.search(name) and not os.path.exists(os.path.join(folder, name)) for name in given)
        if not (part.fed_by or is_saved or is_absent):
            return []
        start = resolve(folder) + "/"
        return [path.removeprefix(start) for path in self._packed if path.startswith(start)]

    def _fed_lines(self, part: Part) -> list[str]:
        return self._output_of(part.fed_by) if part.fed_by else []

    def _listed(self, argv: list[str], part: Part) -> list[str]:
        """The names that a program takes from its input or from a file, as `xargs` and `tar -T` do."""
        source = wrappers.list_of_names(argv)
        if source == "-":
            from_files = [line for word in part.reads for line in self._output_of(f"cat {word.source}")]
            return list(dict.fromkeys(self._fed_lines(part) + from_files + part.input.split()))
        if source and self._deep:
            return self._output_of(f"cat {shlex.quote(source)}") or ["."]  # the list may be made only now
        return []

    def _inner_commands(self, argv: list[str], part: Part, folders: Sequence[str]) -> Iterator[list[str]]:
        name = programs.name_of(argv)
        if name == "xargs":
            yield wrappers.run_by_xargs(argv, self._listed(argv, part))
        elif name == "find" and self._deep:
            for folder in folders:
                yield from wrappers.run_by_find(argv, folder, self._paths.home)
        elif name in programs.WRAPPERS | programs.LAUNCHERS and (command := wrappers.wrapped(argv)):
            yield command


def _searches_its_input(argv: Sequence[str], part: Part) -> bool:
    """Given no path, `rg` searches a pipe if it has one, and otherwise the working folder."""
    if programs.name_of(argv) != "rg" or part.reads or not (part.fed_by or part.input):
        return False
    return not programs.search_options("rg", argv[1:]).has("-f", "--file")


def folders_of(argv: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Where a command's relative paths may start: `git -C` moves them."""
    own = programs.split_git(argv[1:]).own if programs.name_of(argv) == "git" else []
    steps = [own[at + 1] for at in range(len(own) - 1) if own[at] == "-C"]
    return [os.path.join(folder, *steps) for folder in folders]


def in_other_repository(folder: str, root: str) -> bool:
    """A repository's settings can make `git status` run a program, and edits alone can lay one out."""
    folder = resolve(folder)
    while folder != root and within(folder, root):
        if os.path.lexists(f"{folder}/.git") or os.path.lexists(f"{folder}/HEAD"):
            return True
        folder = os.path.dirname(folder)
    return folder != root or os.path.lexists(f"{root}/HEAD")
