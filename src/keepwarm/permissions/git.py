"""The files whose text a git command would print, and those that it would change. Git itself is asked."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from keepwarm.permissions import programs
from keepwarm.permissions.options import CommandOptions
from keepwarm.permissions.reach import Reach
from keepwarm.permissions.touches import Touch, patched_names
from keepwarm.workspace.probe import ProbeTooLong, names_from

_NAMES_ONLY = ("--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv")
_PATCH_BY_DEFAULT = ("diff", "show")
_PATCH_ON_REQUEST = ("log", "whatchanged", "reflog", "diff-tree", "diff-index", "diff-files")
_ASKS_FOR_PATCH = (
    *("-p", "-u", "-U", "-c", "--patch", "--unified", "--cc", "--dd", "--patch-with-stat", "--patch-with-raw"),
    *("--binary", "--check", "--diff-merges", "--remerge-diff", "--word-diff", "--color-words"),
)
_SUMMARIES = (
    *("-s", "--no-patch", "--quiet", "--stat", "--numstat", "--shortstat", "--dirstat", "--compact-summary"),
    *("--summary", "--raw", "--name-only", "--name-status"),
)
# These change how names are printed, or which of two names is, so they are left out of the question to git.
_LAYOUT = re.compile(
    r"-[sMCB]\d*%?|--(?:format|pretty|oneline|graph|relative|line-prefix|check|no-patch|quiet|name-status|exit-code"
    r"|find-renames|find-copies(?:-harder)?|color|notes|show-notes|log-size|no-name-only)(?:=.*)?",
    re.DOTALL,
)
_EXPORTS = ("range-diff", "difftool", "fast-export", "bundle", "checkout-index")
_GREP_SCOPES = ("--cached", "--untracked", "--no-index", "--no-exclude-standard", "--recurse-submodules")
# Any subcommand that is in none of the next three tables is taken to reach every tracked file.
_FOLLOWED = frozenset(
    {*_PATCH_BY_DEFAULT, *_PATCH_ON_REQUEST}
    | programs.names(
        "add am annotate apply archive blame bundle cat-file checkout cherry-pick clean clone commit difftool "
        "fast-export format-patch grep merge merge-tree mv pull range-diff rebase request-pull reset restore revert rm "
        "stash status switch worktree"
    )
)
# These neither print a file's text nor change the work tree, beyond a submodule or a large file's stand-in.
_HARMLESS = programs.names(
    "branch check-attr check-ignore check-mailmap check-ref-format cherry commit-graph commit-tree config "
    "count-objects describe fetch for-each-ref fsck gc hash-object help init interpret-trailers lfs ls-files ls-remote "
    "ls-tree maintenance merge-base mktag mktree name-rev notes pack-refs patch-id prune push remote repack rev-list "
    "rev-parse shortlog show-branch show-ref stripspace submodule symbolic-ref tag update-index update-ref var "
    "verify-commit verify-pack verify-tag version write-tree"
)
_BISECT_MOVES = ("start", "good", "bad", "old", "new", "skip", "next", "run", "reset")
_KNOWN_ACTIONS = {"bisect": (*_BISECT_MOVES, "log", "terms", "help"), "sparse-checkout": ("list",)}


class Earlier(Struct):
    """What the earlier git commands of a line will have done by the time that this one runs."""

    recorded: list[str] = []  # the files that they stage, commit or stash
    has_stashed: bool = False


class Git:
    """Git, as started in one folder.

    In a `foreign` repository only the index is consulted: its settings could make any other question start a program.
    """

    def __init__(self, folder: str, home: str, *, foreign: bool, earlier: Earlier, input: str = "") -> None:
        self._folder = folder
        self._home = home
        self._foreign = foreign
        self._earlier = earlier
        self._recorded = earlier.recorded
        self._input = input

    def touches(self, command: Sequence[str], *, deep: bool) -> Iterator[Touch]:
        """`command` begins with the subcommand. Unless `deep`, only what it prints is listed."""
        if not command:
            return
        subcommand, *arguments = self._without_alias(command) if deep else command
        yield from (Touch("read", path, printed=True, from_git=True) for path in self._printed(subcommand, arguments))
        if subcommand == "mv":
            yield from Reach(self._folder, self._home, deep=deep).of(["mv", *arguments])
        elif deep:
            yield from (Touch("edit", path) for path in self._changed(subcommand, arguments))
        for name in _outputs(subcommand, arguments):
            yield Touch("edit", os.path.normpath(os.path.join(self._folder, name)), named=True)
        if deep and self._copies_the_project(subcommand, arguments):
            yield from (Touch("read", path) for path in self._tracked())
        if deep and not _is_known(subcommand, arguments) and self._exists(command[0]):
            yield from (Touch("edit", path, presumed_of=f"git {command[0]}") for path in self._tracked())
        records = self._records(subcommand, arguments)
        self._recorded += records
        if subcommand == "stash":
            self._earlier.has_stashed = bool(records)

    def _without_alias(self, command: Sequence[str]) -> Sequence[str]:
        if command[0] in _FOLLOWED | _HARMLESS:
            return command
        meaning = self._ask(["config", "-z", "--get", f"alias.{command[0]}"])
        if not meaning or not meaning[0].strip():
            return command
        try:
            return [*shlex.split(meaning[0]), *command[1:]]
        except ValueError:
            return command

    # What is printed

    def _printed(self, subcommand: str, arguments: list[str]) -> list[str]:
        options = _patch_options(arguments)
        if subcommand == "grep":
            return self._searched(arguments)
        if subcommand in ("blame", "annotate"):
            return [os.path.normpath(os.path.join(self._folder, name)) for name in options.operands[-1:]]
        if subcommand == "cat-file":
            is_batch = any(option.name.startswith("--batch") for option in options.given)
            return self._tracked() if is_batch else self._objects(options.operands)
        if subcommand in _PATCH_BY_DEFAULT or subcommand in _PATCH_ON_REQUEST:
            return self._objects(options.operands) + self._in_patch(subcommand, arguments, options)
        if subcommand == "stash" and arguments[:1] in (["show"], ["list"]) and options.has(*_ASKS_FOR_PATCH):
            return self._compared(["stash", arguments[0]], arguments[1:]) + self._recorded
        if subcommand in ("status", "commit") and CommandOptions(arguments, "mF").has("-v", "--verbose"):
            return self._differing("HEAD") + self._recorded
        if subcommand in ("add", "checkout", "restore", "reset", "stash") and CommandOptions(arguments, "m").has(
            "-p", "--patch"
        ):
            return self._differing("HEAD")
        if subcommand == "archive":
            operands = CommandOptions(arguments, "o", "output format prefix").operands
            found = self._ask(["ls-tree", "-r", "-z", "--name-only", "--full-name", *operands[:1], "--", *operands[1:]])
            return self._from_top(found) if found is not None else self._tracked()
        if subcommand == "format-patch":
            return self._in_mailed_patches(arguments) + self._recorded
        if subcommand == "request-pull" and options.has("-p") and options.operands:
            end = options.operands[2].partition(":")[0] if options.operands[2:] else "HEAD"
            return self._differing(f"{options.operands[0]}...{end}") + self._recorded
        if subcommand == "merge-tree" and len(options.operands) == 3:
            return self._differing(options.operands[0], options.operands[2])
        return self._tracked() if subcommand in _EXPORTS else []

    def _copies_the_project(self, subcommand: str, arguments: list[str]) -> bool:
        """Whether it checks the tracked files out elsewhere, where no rule is about them."""
        if subcommand == "worktree":
            return arguments[:1] == ["add"]
        if subcommand != "clone":
            return False
        sources = CommandOptions(arguments, "bco", "branch depth origin config").operands[:1]
        places = (os.path.realpath(os.path.join(self._folder, each.removeprefix("file://"))) for each in sources)
        return any(place.removesuffix("/.git") == self._top for place in places)

    def _in_patch(self, subcommand: str, arguments: list[str], options: CommandOptions) -> list[str]:
        by_default = subcommand in _PATCH_BY_DEFAULT and not options.named(*_SUMMARIES)
        if not by_default and not options.named(*_ASKS_FOR_PATCH):
            return []
        if subcommand == "diff" and (options.has("--no-index") or not self._top):
            touches = Reach(self._folder, self._home, deep=True).of(["diff", "--", *options.operands])
            return [touch.path for touch in touches]
        if subcommand == "show" and options.operands and all(map(_names_a_file, options.operands)):
            return []
        if options.named("-L"):
            return [os.path.join(self._folder, value.rpartition(":")[2]) for value in options.values("-L")]
        if subcommand == "reflog":
            return self._compared(["log", "-g"], [each for each in arguments if each != "show"]) + self._recorded
        recursive = ["-r"] if subcommand == "diff-tree" else []
        return self._compared([subcommand], recursive + arguments) + self._recorded

    def _in_mailed_patches(self, arguments: list[str]) -> list[str]:
        counts = [each for each in arguments if re.fullmatch(r"-\d+", each)]
        revisions = CommandOptions(arguments, "ov", "output-directory").operands
        if len(revisions) == 1 and ".." not in revisions[0] and not counts and "--root" not in arguments:
            revisions = [f"{revisions[0]}..HEAD"]
        return self._compared(["log"], counts + revisions)

    def _searched(self, arguments: list[str]) -> list[str]:
        options = programs.search_options("git", [each for each in arguments if each not in ("(", ")")])
        operands = options.operands[1:] if programs.starts_with_pattern(options) else options.operands
        paths = options.after_dashes[-len(operands) :] if operands else []
        places = operands[: len(operands) - len(paths)] + (["--", *paths] if paths else [])
        scopes = [scope for scope in _GREP_SCOPES if options.has(scope)]
        if self._foreign or not self._top:
            if "--no-index" in scopes or "--untracked" in scopes:
                touches = Reach(self._folder, self._home, deep=True).of(["grep", "-re", "", "--", *operands])
                return [touch.path for touch in touches]
            return self._tracked(paths)
        # Every file that it would open counts, matching or not: a refusal that hung on a match would give text away.
        found = self._ask(["grep", "-lz", "--full-name", *scopes, "-e", "", *places], fine=(0, 1))
        if found is None:
            return self._tracked(paths)
        without_revision = [name.partition(":")[2] for name in found if ":" in name]
        return self._from_top(found + without_revision) + self._objects(operands) + self._recorded

    def _objects(self, operands: list[str]) -> list[str]:
        """The files behind REVISION:PATH, and behind the hash of a file's content."""
        paths = []
        for operand in operands:
            if _names_a_file(operand):
                name = operand.rpartition(":")[2]
                start = self._folder if name.startswith(("./", "../")) else self._top or self._folder
                paths.append(os.path.normpath(os.path.join(start, name)))
            elif re.fullmatch(r"[0-9a-f]{4,64}", operand) and self._ask(["cat-file", "-t", operand]) == ["blob\n"]:
                staged = self._ask(["ls-files", "-sz", "--full-name", ":/"]) or []
                paths += self._from_top([each.partition("\t")[2] for each in staged if f" {operand}" in each])
                paths += self._compared(["log"], ["--all", f"--find-object={operand}"])
        return paths

    # What is changed

    def _changed(self, subcommand: str, arguments: list[str]) -> list[str]:
        options = CommandOptions(
            arguments, "bBcCsmeX" if subcommand != "clean" else "e", "source message exclude onto orphan"
        )
        operands = options.operands
        if options.named("--dry-run", "--abort", "--check") or (subcommand in ("rm", "clean") and options.has("-n")):
            return []
        match subcommand:
            case "rm":
                return self._tracked(operands) if operands else []
            case "clean":
                return self._cleaned(options)
            case "restore" if options.has("-W", "--worktree") or not options.has("-S", "--staged"):
                source = options.values("-s", "--source")[-1:] or (["HEAD"] if options.has("-S", "--staged") else [])
                return self._differing(*source, paths=operands)
            case "checkout" | "switch":
                return self._checked_out(options)
            case "reset" if options.has("--hard", "--merge", "--keep"):
                return self._differing(*operands[:1] or ["HEAD"])
            case "stash" if arguments[:1] in (["pop"], ["apply"]):
                return self._unstashed(operands[1:])
            case "stash" if arguments[:1] == ["branch"]:
                return self._unstashed(operands[2:])
            case "stash":
                return self._records(subcommand, arguments)
            case "merge" | "rebase":
                merged = [path for revision in operands for path in self._differing(f"HEAD...{revision}")]
                return merged + [path for base in options.values("--onto") for path in self._differing(base, "HEAD")]
            case "pull":  # as far as it has been fetched
                upstream = "/".join(operands[:2]).removeprefix("./") if operands[1:] else "@{upstream}"
                return self._differing(f"HEAD...{upstream}")
            case "bisect" if operands and operands[0] in _BISECT_MOVES and not options.has("--no-checkout"):
                return self._bisected(operands)
            case "cherry-pick" | "revert" if operands:
                return self._compared(["show"], operands)
            case "apply" | "am" if not options.named("--stat", "--numstat"):
                patches = [os.path.join(self._folder, operand) for operand in operands]
                return self._from_top(patched_names(patches, self._input))
        return []

    def _unstashed(self, named: list[str]) -> list[str]:
        if self._earlier.has_stashed and not named:
            return []  # it puts back what has been judged already
        if not self._is_revision("refs/stash"):
            return []
        return self._compared(["stash", "show"], ["--include-untracked", *named])

    def _bisected(self, operands: list[str]) -> list[str]:
        """Any commit between those that are marked may be checked out."""
        action, *given = operands
        ends = list(filter(self._is_revision, given))
        if action != "reset":
            ends += "".join(self._ask(["rev-parse", "--glob=refs/bisect"]) or []).split()
        if not ends:
            return []
        base = "".join(self._ask(["merge-base", "--octopus", "HEAD", *ends]) or []).split()
        return self._compared(["log"], ["HEAD", *ends, "--not", *base])

    def _checked_out(self, options: CommandOptions) -> list[str]:
        discarded = self._differing("HEAD") if options.has("-f", "--force", "--discard-changes") else []
        operands = options.operands
        if not operands:
            return discarded
        if len(options.after_dashes) < len(operands):
            first = "@{-1}" if operands[0] == "-" else operands[0]
            for revision in (first, f"origin/{first}"):
                if self._is_revision(revision):
                    if operands[1:]:
                        return self._differing(revision, paths=operands[1:])
                    return discarded + self._differing("HEAD", revision)
        return self._differing(paths=operands)

    def _cleaned(self, options: CommandOptions) -> list[str]:
        scope = [f"--exclude={pattern}" for pattern in options.values("-e", "--exclude")]
        if options.has("-X"):
            scope += ["--ignored", "--exclude-standard"]
        elif not options.has("-x"):
            scope.append("--exclude-standard")
        if not options.has("-d") and not options.operands:
            scope.append("--directory")  # such folders are listed whole, and left alone
        found = self._ask(["ls-files", "-z", "--full-name", "--others", *scope, "--", *options.operands]) or []
        return self._from_top([name for name in found if not name.endswith("/")])

    def _records(self, subcommand: str, arguments: list[str]) -> list[str]:
        """The files whose text the command puts where a later `git diff` or `git show` would find it."""
        options = CommandOptions(arguments, "mF", "message file")
        if subcommand == "add":
            paths = options.operands or [":/"]
            new = [] if options.has("-u", "--update") else self._untracked(paths, ignored=options.has("-f", "--force"))
            return self._differing(paths=paths) + new
        if subcommand == "commit":
            if options.has("-a", "--all"):
                return self._differing("HEAD")
            return self._differing("HEAD", paths=options.operands) if options.operands else self._differing("--cached")
        if subcommand == "reset" and options.operands and not options.has("--hard"):
            return self._differing(options.operands[0], "HEAD")  # what the undone commits held
        if subcommand == "stash" and (options.operands[:1] in ([], ["push"], ["save"]) or arguments[0] == "--"):
            paths = options.operands[1:] if options.operands[:1] == ["push"] else options.after_dashes
            takes_new = options.has("-u", "-a", "--include-untracked", "--all")
            new = self._untracked(paths or [":/"], ignored=options.has("-a", "--all")) if takes_new else []
            return self._differing("HEAD", paths=paths) + new
        return []

    # Questions to git

    def _exists(self, subcommand: str) -> bool:
        listed = self._ask(["--list-cmds=main,others,alias"])
        return listed is None or subcommand in "".join(listed).split()

    def _is_revision(self, name: str) -> bool:
        return bool(self._ask(["rev-parse", "--verify", "--quiet", f"{name}^{{tree}}"]))

    def _differing(self, *revisions: str, paths: Sequence[str] = ()) -> list[str]:
        return self._compared(["diff"], [*revisions, "--", *paths])

    def _compared(self, command: list[str], arguments: list[str]) -> list[str]:
        """The files in a command's patch. Where git cannot tell, every tracked file counts."""
        paths = CommandOptions(arguments).after_dashes
        revisions = _patch_options(arguments[: len(arguments) - len(paths)]).operands
        has_unknown_revision = "--stdin" in arguments or any("$" in each or "`" in each for each in revisions)
        if self._foreign or has_unknown_revision or not programs.has_safe_git_options(arguments):
            return self._tracked(paths)
        kept = [each for each in arguments if not _LAYOUT.fullmatch(each)]
        no_headers = [] if command in (["diff"], ["stash", "show"]) else ["--format="]
        try:
            found = self._ask([*command, *_NAMES_ONLY, *no_headers, *kept])
            if found is None and self._ask([*command, "--no-ext-diff", "--no-textconv", *arguments], (0, 1, 2)) is None:
                return []  # the command itself fails, as with a mistyped revision
        except ProbeTooLong:
            found = None
        if found is None:
            return self._tracked(paths)
        # A tag's message comes before the first name.
        return self._from_top(found + [name.rpartition("\n")[2] for name in found if "\n" in name])

    def _tracked(self, paths: Sequence[str] = ()) -> list[str]:
        return self._from_top(self._ask(["ls-files", "-z", "--full-name", "--", *(paths or [":/"])]) or [])

    def _untracked(self, paths: Sequence[str], *, ignored: bool) -> list[str]:
        scope = [] if ignored else ["--exclude-standard"]
        return self._from_top(self._ask(["ls-files", "-z", "--full-name", "--others", *scope, "--", *paths]) or [])

    def _from_top(self, names: list[str]) -> list[str]:
        top = self._top or self._folder
        return [os.path.normpath(os.path.join(top, name)) for name in dict.fromkeys(names)]

    @cached_property
    def _top(self) -> str:
        """The top of the work tree, or nothing outside a repository."""
        return "".join(self._ask(["rev-parse", "--show-toplevel"]) or []).removesuffix("\n")

    def _ask(self, arguments: list[str], fine: Sequence[int] = (0,)) -> list[str] | None:
        return names_from(["git", *arguments], self._folder, self._home, fine=fine)


def shows_only_names(command: Sequence[str]) -> bool:
    """Whether the paths that a subcommand is given only pick the names or commits that it lists."""
    subcommand, options = "".join(command[:1]), _patch_options(command[1:])
    if subcommand == "log":
        looks_at_text = options.named(*_ASKS_FOR_PATCH, "-L", "-S", "-G")
        return not looks_at_text and programs.has_safe_git_options(command)
    return subcommand == "check-ignore" or (subcommand == "status" and not options.has("-v", "--verbose"))


def _is_known(subcommand: str, arguments: list[str]) -> bool:
    if subcommand in _KNOWN_ACTIONS:
        return not arguments or arguments[0] in _KNOWN_ACTIONS[subcommand]
    return subcommand in _FOLLOWED | _HARMLESS


def _outputs(subcommand: str, arguments: list[str]) -> list[str]:
    """The files and folders that it is told to write its output to."""
    has_short_form = subcommand in ("archive", "format-patch")
    options = CommandOptions(arguments, "o" if has_short_form else "m", "output output-directory")
    return [name for name in options.values("-o", "--output", "--output-directory") if name]


def _patch_options(arguments: Sequence[str]) -> CommandOptions:
    return CommandOptions(arguments, "SGLnOI", "grep author committer since until")


def _names_a_file(operand: str) -> bool:
    """As in HEAD:src/app.py or :src/app.py, but not a pathspec such as :!docs."""
    return ":" in operand and not operand.startswith((":!", ":^", ":(", ":/")) and not operand.endswith("}")
