"""Follow a command to every file that it is seen to touch: by name, below a folder, or through another program."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from keepwarm.permissions import programs, wrappers
from keepwarm.permissions.access import Use
from keepwarm.permissions.arguments import file_arguments, is_plain, named_paths
from keepwarm.permissions.git import Git
from keepwarm.permissions.paths import Paths, resolve
from keepwarm.permissions.reach import Reach
from keepwarm.permissions.shell import Part
from keepwarm.permissions.touches import Touch, patched_names, spellings
from keepwarm.workspace.grants import within

_MOST_WRAPPERS = 10
_MOST_MATCHES = 2_000
_WRITES = re.compile(r""", *["'][wa]b?\+?["']\)|write_(?:text|bytes)|writeFile|unlink|os\.remove|rmtree|rmSync""")


class Tracer:
    """Unless `deep`, which is for when there are rules about paths, only what bears on the guarded paths is traced.

    `output_of` gives the names that a command line prints. `check_line` is handed any that a shell would be given.
    """

    def __init__(
        self, paths: Paths, deep: bool, output_of: Callable[[str], list[str]], check_line: Callable[[str], None]
    ) -> None:
        self._paths = paths
        self._deep = deep
        self._output_of = output_of
        self._check_line = check_line
        self._recorded_by_git: list[str] = []

    def touches(self, argv: list[str], part: Part, folders: Sequence[str], depth: int = 0) -> Iterator[Touch]:
        if not argv or depth > _MOST_WRAPPERS:
            return
        name = programs.name_of(argv)
        inner = list(self._inner_commands(argv, part, folders))
        for folder in folders_of(argv, folders):
            yield from self._reached(argv, part, folder)
        for command in inner:
            yield from self.touches(command, part, folders, depth + 1)
        if not self._deep:
            return
        if name not in programs.TAKES_TEXT and (name == "find" or not inner):
            yield from self._named(argv, folders_of(argv, folders))
        if name in programs.SHELLS:
            line = wrappers.shell_text(argv) or part.input or "\n".join(self._piped_lines(part))
            self._check_line(line)
        elif programs.INTERPRETERS.fullmatch(name):
            yield from self.mentioned(" ".join([*argv[1:], part.input]), folders)

    def mentioned(self, text: str, folders: Sequence[str]) -> Iterator[Touch]:
        """The files named in text that cannot be followed, such as a script. A folder's bare name is only a word."""
        for statement in re.split(r"[;\n]", text) if self._deep else ():
            use: Use = "edit" if _WRITES.search(statement) else "read"
            for path in self._files_in(statement, folders):
                yield from (Touch(use, spelling) for spelling in spellings(path))

    def _files_in(self, text: str, folders: Sequence[str]) -> Iterator[str]:
        for word in dict.fromkeys(re.findall(r"[\w./~*-]+", text)):
            name = self._paths.home + word[1:] if word.startswith("~/") else word
            is_glob = "*" in name and re.search(r"\w", name) and re.search("[./]", name)
            for folder in folders:
                for each in islice(glob.iglob(name, root_dir=folder), _MOST_MATCHES) if is_glob else [name]:
                    path = os.path.join(folder, each)
                    if os.path.isfile(path) or ("/" in each and os.path.exists(path)):
                        yield path

    def _named(self, argv: list[str], folders: Sequence[str]) -> Iterator[Touch]:
        may_be_pattern = programs.name_of(argv) in programs.TAKES_PATTERNS
        for argument in file_arguments(argv):
            for path in named_paths(argument, folders, is_plain(argument) and not may_be_pattern):
                yield from (Touch("read", spelling) for spelling in spellings(path))

    def _reached(self, argv: list[str], part: Part, folder: str) -> Iterator[Touch]:
        patch = part.input
        if self._deep and any(each in ("patch", "apply", "am") for each in argv):
            fed = [os.path.join(folder, word.text) for word in part.reads]
            names = patched_names(fed, "\n".join([patch, *self._piped_lines(part)]))
            patch = "\n".join(f"+++ {name}" for name in names)
        if programs.name_of(argv) != "git":
            return Reach(folder, self._paths.home, deep=self._deep, input=patch).of(argv)
        foreign = in_other_repository(folder, self._paths.root)
        git = Git(folder, self._paths.home, foreign=foreign, recorded=self._recorded_by_git, input=patch)
        return git.touches(programs.split_git(argv[1:]).command, deep=self._deep)

    def _piped_lines(self, part: Part) -> list[str]:
        return self._output_of(part.piped_from) if part.piped_from else []

    def _inner_commands(self, argv: list[str], part: Part, folders: Sequence[str]) -> Iterator[list[str]]:
        name = programs.name_of(argv)
        if name == "xargs":
            listed = [line for word in part.reads for line in self._output_of(f"cat {word.source}")]
            yield wrappers.run_by_xargs(argv, self._piped_lines(part) + listed + part.input.split())
        elif name == "find" and self._deep:
            for folder in folders:
                yield from wrappers.run_by_find(argv, folder, self._paths.home)
        elif name in programs.WRAPPERS | programs.LAUNCHERS and (command := wrappers.wrapped(argv)):
            yield command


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
