"""The commands that another command runs, as `sudo`, `xargs`, `find -exec` and `bash -c` do."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from keepwarm.permissions import programs, reach
from keepwarm.permissions.options import CommandOptions
from keepwarm.workspace.probe import names_from

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
# How many arguments follow each action that only reports.
_FIND_REPORTS = {
    "-print": 0,
    "-print0": 0,
    "-ls": 0,
    "-printf": 1,
    "-fls": 1,
    "-fprint": 1,
    "-fprint0": 1,
    "-fprintf": 2,
}


def wrapped(argv: Sequence[str]) -> list[str]:
    """The command behind a wrapper, found by its name, since each wrapper has options of its own."""
    for at in range(1, len(argv)):
        name = programs.name_of(argv[at:])
        if name in reach.KNOWN or name in programs.SHELLS - {"."} or programs.INTERPRETERS.fullmatch(name):
            return list(argv[at:])
    return []


def run_by_xargs(argv: Sequence[str], names: Sequence[str]) -> list[str]:
    """The command that xargs makes of the names that it is fed."""
    at = 1
    while at < len(argv) and argv[at].startswith("-"):
        takes_value = argv[at] in ("-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s")
        at += 2 if takes_value else 1
    own = CommandOptions(argv[1:at], "adEILnPs")
    command = list(argv[at:]) or ["echo"]
    if own.has("-I", "-i", "--replace"):
        return _filled(command, "".join(own.values("-I", "--replace")[-1:]) or "{}", names)
    return command + list(names)


def run_by_find(argv: Sequence[str], folder: str, home: str) -> Iterator[list[str]]:
    """The commands that find runs, given the files that its tests select. -delete counts as `rm`."""
    tests: list[str] = []
    commands = []
    arguments = iter(argv[1:])
    for argument in arguments:
        if argument in _FIND_RUNS:
            commands.append(list(iter(lambda: _until_end(arguments), None)))
            tests.append("-print0")
        elif argument == "-delete":
            commands.append(["rm", "--", "{}"])
            tests.append("-print0")
        elif argument in _FIND_REPORTS:
            for _ in range(_FIND_REPORTS[argument]):
                next(arguments, None)
            tests.append("-true")
        else:
            tests.append(argument)
    if commands and programs.only_reads(["find", *tests]):
        found = names_from(["find", *tests], folder, home, fine=(0, 1)) or []
        yield from (_filled(command, "{}", found) for command in commands if command)


def list_of_names(argv: Sequence[str]) -> str:
    """The file from which a program takes the names to work on: "-" for its input, or nothing."""
    match programs.name_of(argv):
        case "tar":
            return "".join(CommandOptions(argv[1:], "fCT", "files-from").values("-T", "--files-from")[:1])
        case "zip" if "-@" in argv:
            return "-"
        case "cpio" if CommandOptions(argv[1:]).has("-o", "-p"):
            return "-"
        case "xargs":
            return argv[2] if len(argv) > 2 and argv[1] == "-a" else "-"
    return ""


class ShellText(Struct, frozen=True):
    line: str
    arguments: Sequence[str] = ()  # what $1 and its kin may stand for


def shell_text(argv: Sequence[str]) -> ShellText | None:
    """The command line that a shell is given as an argument."""
    if programs.name_of(argv) == "eval":
        return ShellText(" ".join(argv[1:]))
    options = CommandOptions(argv[1:], "o")
    if options.has("-c") and options.operands:
        return ShellText(options.operands[0], options.operands[1:])
    return None


def _until_end(arguments: Iterator[str]) -> str | None:
    argument = next(arguments, ";")
    return None if argument in (";", "+") else argument


def _filled(command: list[str], placeholder: str, names: Sequence[str]) -> list[str]:
    filled = []
    for argument in command:
        if placeholder not in argument:
            filled.append(argument)
        elif " " in argument:  # a shell's command line, which stays one argument
            line = argument.replace(f"'{placeholder}'", "$1").replace(placeholder, "${1}")
            filled += [line, *names]
        else:
            filled += [argument.replace(placeholder, name) for name in names]
    return filled
