"""What is known about common programs: which only read, which run others, and how wide a saved rule may be."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from keepwarm.permissions.options import CommandOptions


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their arguments are text, not paths.
TAKES_TEXT = names("echo printf true false pwd whoami id uname nproc basename dirname tr seq sleep which date")
# Some arguments are patterns, which may look like paths.
TAKES_PATTERNS = names("grep egrep fgrep rg sed jq find git")
SEARCHERS = names("grep egrep fgrep rgrep rg ag ack")
# Given a folder, they open nothing in it, unless reach.py says otherwise.
TAKES_FILES = names("cat head tail wc file grep egrep fgrep md5sum sha1sum sha256sum")
# They may be given a program as text.
INTERPRETERS = re.compile(r"(?:python|pypy|perl|ruby|php|lua)[\d.]*|node|deno|bun|[gm]?awk|sqlite3|duckdb|Rscript")
SHELLS = names("sh bash dash zsh ksh fish eval source . trap alias su")
WRAPPERS = names(
    "env sudo doas xargs parallel nohup nice ionice timeout time command builtin exec setsid stdbuf watch flock "
    "chroot busybox strace coproc"
)
# Their `run` or `exec` starts another program.
LAUNCHERS = names("uv poetry pipenv pdm bundle npx")

_ALWAYS_READ = names("cat head tail ls stat cut nl tac rev paste comm cmp od column realpath readlink df")
_ALWAYS_READ |= names("grep egrep fgrep diff") | (TAKES_TEXT - {"printf", "date"})
# Short and long options that write, execute, or read files named somewhere else.
_READ_UNLESS = {
    "sort": ("oT", "output temporary-directory compress-program files0-from"),
    "wc": ("", "files0-from"),
    "du": ("", "files0-from"),
    "rg": ("z", "pre hostname-bin search-zip"),
    "tree": ("oR", ""),
    "file": ("CfzZ", "compile files-from uncompress-noreport"),
    "md5sum": ("c", "check"),
    "sha1sum": ("c", "check"),
    "sha256sum": ("c", "check"),
    "test": ("vR", ""),
}
_FIND_ACTIONS = ("-exec", "-ok", "-delete", "-fprint", "-fls", "-files0-from")
_GIT_READS = names(
    "status diff log show blame grep shortlog describe rev-parse rev-list merge-base ls-files ls-tree cat-file "
    "show-ref diff-tree check-ignore name-rev cherry"
)
_GIT_UNSAFE = "output ext-diff textconv filters open-files-in-pager no-index untracked show-signature help"
_GIT_SELECTION = r"--sort=\S+|--(?:list|contains|merged|no-merged)(?: \w\S*)?"
_GIT_LISTS = {
    "branch": rf"(?: (?:-[arv]+|--all|--remotes|--show-current|{_GIT_SELECTION}))*",
    "tag": rf"(?: (?:-l(?: \w\S*)?|{_GIT_SELECTION}))*",
    "remote": r"(?: -v| get-url \w+)?",
    "config": r"(?: --get)? user\.(?:name|email)",
    "stash": r" list(?: --oneline)?| show (?:-p|--stat|--name-only|--name-status)(?: stash@\{\d+\})?",
    "worktree": r" list",
    "reflog": r"(?: show)?(?: -(?:n ?)?\d+)?",
}
_SED_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]*/)"
_SED_STEP = rf"(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?)?(?:[pdq=]|s/[^/\\\[\n]*/[^/\\\n]*/[gpi]*)"
_HAS_VERSION = names("python python3 node git gcc clang make ruby")
_HARMLESS_VARIABLE = re.compile(r"(?:LC_[A-Z]+|LANG|TZ|NO_COLOR|COLUMNS|CI)=[\w.-]*")
# Commands whose further arguments seldom change what kind of thing they do.
_ROUTINE = re.compile(
    r"""(?: (?:(?:uv|poetry)\ run\ |python3?\ -m\ |npx\ |[\w./]*/bin/)?
            (?:pytest|unittest|ruff|mypy|pyright|black|tsc|eslint|prettier|jest|vitest)
          | (?:npm|pnpm|yarn|bun)\ (?:test|run\ \w[\w:-]*)
          | (?:cargo|go|dotnet)\ (?:build|test|check|clippy|fmt|vet)
          | git\ (?:add|commit) | make\ \w[\w-]* | mkdir | touch
        )(?=\ |$)""",
    re.VERBOSE,
)


def name_of(argv: Sequence[str]) -> str:
    """The program's name, without its folder."""
    return argv[0].rpartition("/")[2]


def launched(argv: Sequence[str]) -> Sequence[str]:
    """The command less the `uv run`, `npx` or `python -m` before it."""
    name = name_of(argv)
    if len(argv) > 2 and name in LAUNCHERS and argv[1] in ("run", "exec"):
        return launched(argv[2:])
    if len(argv) > 2 and name.startswith("python") and argv[1] == "-m":
        return argv[2:]
    return argv[1:] if name == "npx" and argv[1:] else argv


def search_options(name: str, arguments: Sequence[str]) -> CommandOptions:
    """The options of grep, `git grep` or one of their kin."""
    common = "regexp file max-count context after-context before-context max-depth threads"
    if name == "git":
        return CommandOptions(arguments, "efABCm", common)
    if name == "rg":
        own = (
            "glob iglob type type-not type-add type-clear replace encoding engine max-columns max-filesize maxdepth "
            "ignore-file sort sortr color colors pre pre-glob path-separator context-separator"
        )
        return CommandOptions(arguments, "efABCmgtTrEjMd", f"{common} {own}")
    own = "include exclude exclude-dir exclude-from directories devices label binary-files group-separator"
    return CommandOptions(arguments, "efABCmdD", f"{common} {own}")


def starts_with_pattern(search: CommandOptions) -> bool:
    """Whether the first operand of a search is its pattern, and not a file."""
    given_otherwise = any(option.name.startswith("--reg") for option in search.given)
    return not (given_otherwise or search.has("-e", "-f", "--file") or search.named("--files"))


def has_option(arguments: Sequence[str], short: str, long: str = "") -> bool:
    """Whether any of these options is given, also in a cluster (-no) or abbreviated (--out)."""
    for argument in arguments:
        if argument.startswith("--"):
            name = argument[2:].partition("=")[0]
            if name and any(option.startswith(name) for option in long.split()):
                return True
        elif argument.startswith("-") and set(argument[1:]) & set(short):
            return True
    return False


class GitArguments(Struct, frozen=True):
    own: list[str]  # git's own options
    command: list[str]  # the subcommand, and all that follows it


def split_git(arguments: Sequence[str]) -> GitArguments:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        takes_value = arguments[at] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
        at += 2 if takes_value else 1
    return GitArguments(list(arguments[:at]), list(arguments[at:]))


def _git_reads(arguments: Sequence[str]) -> bool:
    git = split_git(arguments)
    own = [option for option in git.own if option not in ("--no-pager", "-P")]
    only_changes_folder = len(own) == 2 and own[0] == "-C"
    if not git.command or (own and not only_changes_folder):
        return False
    name = git.command[0]
    if name in _GIT_LISTS:
        return bool(re.fullmatch(f"{name}(?:{_GIT_LISTS[name]})", " ".join(git.command)))
    return name in _GIT_READS and has_safe_git_options(git.command)


def has_safe_git_options(arguments: Sequence[str]) -> bool:
    """Whether none of these options makes git write a file or start a program."""
    options = [each for each in arguments if each != "--text"]  # which is not short for --textconv
    return not has_option(options, "O", _GIT_UNSAFE)


def _sed_reads(arguments: Sequence[str]) -> bool:
    rest = [argument for argument in arguments if not re.fullmatch("-[nEr]+", argument)]
    prints = bool(rest and re.fullmatch(rf"{_SED_STEP}(?:; ?{_SED_STEP})*", rest[0]))
    return prints and not any(argument.startswith("-") for argument in rest)


def _uniq_reads(arguments: Sequence[str]) -> bool:
    """A second file is where uniq writes."""
    files = [argument for argument in arguments[:-1] if not re.fullmatch("-[cdui]+", argument)]
    return not files


def _awk_reads(arguments: Sequence[str]) -> bool:
    """Only a program that picks fields. To gawk, a file under /inet is a connection."""
    rest = arguments[1:] if arguments and re.fullmatch("-F.+", arguments[0]) else arguments
    picks_fields = bool(rest and re.fullmatch(r"\{ ?print \$(?:\d+|NF)(?:, ?\$(?:\d+|NF))* ?\}", rest[0]))
    return picks_fields and not any(argument.startswith(("-", "/inet")) or "=" in argument for argument in rest[1:])


_READ_IF: dict[str, Callable[[Sequence[str]], bool]] = {
    "git": _git_reads,
    "sed": _sed_reads,
    "awk": _awk_reads,
    "uniq": _uniq_reads,
    "cd": lambda arguments: len(arguments) == 1 and not arguments[0].startswith("-"),
    "find": lambda arguments: not any(argument.startswith(_FIND_ACTIONS) for argument in arguments),
    "date": lambda arguments: all(argument.startswith("+") or argument in ("-u", "-I") for argument in arguments),
    "printf": lambda arguments: not any(re.search(r"^-v|%[^a-zA-Z%]*[hjlLtz]*n", each) for each in arguments),
    "command": lambda arguments: len(arguments) == 2 and arguments[0] == "-v",
    "jq": lambda arguments: not any(re.search(r"\b(env|ENV|import|include)\b|^-\w*f|^--from", a) for a in arguments),
}


def only_reads(argv: Sequence[str]) -> bool:
    """Whether this command is known to change nothing and to start nothing else."""
    name, *arguments = argv
    if name in _HAS_VERSION and arguments == ["--version"]:
        return True
    if name in _READ_UNLESS:
        return not has_option(arguments, *_READ_UNLESS[name])
    if name in _READ_IF:
        return _READ_IF[name](arguments)
    return name in _ALWAYS_READ


def only_lists(argv: Sequence[str]) -> bool:
    """Whether this command shows no more of the files that it is given than their names and sizes."""
    name = name_of(argv)
    if name == "git":
        return split_git(argv[1:]).command[:1] in (["status"], ["ls-files"], ["add"])
    return name in ("ls", "du", "stat", "tree", "find") and only_reads([name, *argv[1:]])


def runs_others(argv: Sequence[str]) -> bool:
    """Whether the arguments are themselves a command."""
    name = name_of(argv)
    if name == "find":
        return any(argument.startswith(("-exec", "-ok")) for argument in argv)
    return (name in WRAPPERS or name in SHELLS) and not only_reads(argv)


def is_harmless(assignment: str) -> bool:
    """Whether a variable set for a command is known not to change what runs."""
    return bool(_HARMLESS_VARIABLE.fullmatch(assignment))


def routine_prefix(command: str) -> str:
    """The start of a build, test or check command that may be allowed with any arguments, or nothing."""
    found = _ROUTINE.match(command)
    return found[0] if found else ""
