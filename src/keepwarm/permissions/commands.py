"""Judge each part of a command line against the rules and the project's bounds."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence

from msgspec import Struct

from keepwarm.permissions import programs, reordering
from keepwarm.permissions.access import Use
from keepwarm.permissions.arguments import expand, file_arguments, is_plain, named_paths
from keepwarm.permissions.guesses import Guesses
from keepwarm.permissions.options import CommandOptions
from keepwarm.permissions.paths import GRANTS, OUTSIDE, SECRET, SETTINGS, Paths, resolve
from keepwarm.permissions.patterns import Rule, matches, strictest
from keepwarm.permissions.shell import Part, Script, Word
from keepwarm.permissions.touches import TooManyFiles, Touch, spellings
from keepwarm.permissions.tracing import Tracer, folders_of, in_other_repository
from keepwarm.permissions.wrappers import ShellText
from keepwarm.workspace.grants import within_any
from keepwarm.workspace.probe import ProbeTooLong, names_from
from keepwarm.workspace.sandbox.walker import NOT_ENTERED
from keepwarm.workspace.secrets import DEPENDENCY_FOLDERS, is_secret

_MOST_FOLDERS = 16
_MOST_NESTED = 20  # command lines within one command line
_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")


class Concern(Struct, frozen=True):
    """One reason to ask."""

    reason: str
    rule: str = ""  # would settle it for good
    containable: bool = True  # running in the sandbox would settle it
    is_met_on_the_way: bool = False  # it is about a file that the command does not name


class Breach(Struct, frozen=True):
    """A deny or ask rule that the command runs into."""

    rule: Rule
    how: str = ""  # as in "it would read customers/list.csv"


class CommandCheck:
    """What a command line needs: the rule that it runs into, and the concerns that are open.

    `rules` are those about commands. The rules about paths come with `paths`. `arguments` are for $1 and its kin.
    """

    def __init__(
        self,
        command: str,
        folders: Sequence[str],
        paths: Paths,
        rules: Sequence[Rule],
        nested: list[str] | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        self.breach: Breach | None = None
        self.concerns: list[Concern] = []
        self.read_only = True
        self.matched = False  # some part was named by an allow rule
        self._command = command
        self._paths = paths
        self._allow = [rule for rule in rules if not rule.restricts]
        self._restricting = [rule for rule in rules if rule.restricts]
        self._allows_all = any(not rule.pattern for rule in self._allow)
        self._has_path_rules = bool(paths.restrictions("edit") or paths.restrictions("read"))
        self._restricted = {"read": paths.restricted("read"), "edit": paths.restricted("edit")}
        self._nested = [] if nested is None else nested  # shared with the checks of inner command lines
        # A cd may fail or end with its subshell, so later parts are judged in every folder they could run in.
        self._folders = list(folders)
        self._made: set[str] = set()  # by mkdir, earlier in the line
        self._left: list[str] = []  # the folders that `cd -` or popd may return to
        self._outputs: dict[tuple[str, str], list[str]] = {}  # by command line and folder
        script = Script(command)
        for name in "012@*" if arguments else "":
            script.variables[name] = [Word(each) for each in arguments]
        self._last_part = script.parts[-1] if script.parts else None
        self._guesses = Guesses(script.variables, paths.home, self._output_of)
        self._tracer = Tracer(paths, self._has_path_rules, self._output_of, self._check_inner_line)
        self._check_whole_line()
        for part in script.parts:
            self._judge(part)
        for text in script.unparsed:
            self._check_touches(self._tracer.mentioned(text, self._folders))
        if not script.understood:
            self._not_understood()

    @property
    def meets_secret(self) -> bool:
        """On its way through a folder or a patch."""
        return any(concern.is_met_on_the_way for concern in self.concerns)

    def _not_understood(self) -> None:
        self.read_only = False
        self._scan(self._command)
        self._check_text([self._command])
        if self._restricting or not self._allows_all:
            self.concerns.append(
                Concern("its shell syntax is too involved to check", containable=not self._restricting)
            )

    def _judge(self, part: Part) -> None:
        expanded = [expand(word, self._folders, self._paths.home) for word in part.words]
        argv: list[str] = []
        for word, texts in zip(part.words, expanded, strict=True):
            argv += texts or [word.text]
        known = None not in expanded and not (part.words and part.words[0].glob)
        settings = [each for each in part.assignments if not programs.is_harmless(each)]
        reads = known and not settings and (not argv or self._only_reads(argv))
        self.read_only &= reads
        text = " ".join([*settings, *map(_quote, part.words)])
        rules = [rule for rule in self._allow if rule.matches(text) or rule.pattern == part.source]
        self.matched |= bool(rules)
        exact = f"shell({text})" if known and _can_be_a_rule(text) else ""
        concerns_before = len(self.concerns)
        if argv:
            self._check_command_rules(part, argv, known)
            takes_text = reads and argv[0] in programs.TAKES_TEXT
            # A line that does other work and then steps out of the project reads nothing there.
            only_leaves = argv[0] == "cd" and part is self._last_part and not self.read_only
            if not takes_text or any(word.glob for word in part.words):
                self._check_arguments(argv, reads and not only_leaves, rules, exact)
            self._trace(part, argv, known)
        if not reads and not rules:
            prefix = programs.routine_prefix(text) if len(self.concerns) == concerns_before else ""
            reason = f"`{_brief(part.source)}` is not known to be read-only"
            self.concerns.append(Concern(reason, f"shell({prefix} *)" if prefix else exact))
        for word in part.reads:
            self._check_redirection("read", word)
        for word in part.writes:
            self._check_redirection("edit", word)
        if argv[:1] == ["mkdir"] and known:
            self._note_made(CommandOptions(argv[1:], "m").operands)
        if argv[:1] == ["popd"] or argv in (["cd", "-"], ["cd", "$OLDPWD"]):
            self._enter(self._left, certain=False)
        elif argv[:1] in (["cd"], ["pushd"]):
            targets = self._guessed(part.words[-1:]) if argv[1:] else [self._paths.home]
            # Without &&, a later part also runs after a cd that failed, as into a folder that it may not enter.
            cannot_fail = all(os.access(path, os.X_OK) for path in self._in_each_folder(targets) if "\0" not in path)
            worked = part.gates_the_rest or (part.comes_first and cannot_fail)
            self._enter(targets, worked and known and len(argv) == 2)

    def _trace(self, part: Part, argv: list[str], known: bool) -> None:
        if known and programs.only_lists(argv):
            # `du -sh *` shows no more than `du -a .` does, so a wildcard is not held against it.
            words = [Word(word.text, home=word.home) for word in part.words]
            argv = self._guessed(words)
        elif not known and self._has_path_rules:
            argv = self._guessed(part.words)
            if argv[:1] == ["cp"]:  # in a loop, each value of its last word is a target
                self._check_touches(self._tracer.touches(["tee", *self._guessed(part.words[-1:])], part, self._folders))
        self._check_touches(self._tracer.touches(argv, part, self._folders))

    def _guessed(self, words: Sequence[Word]) -> list[str]:
        try:
            return [text for word in words for text in self._guesses.of(word, self._folders)]
        except ProbeTooLong:
            self._cannot_check_paths()
            return [word.text for word in words]

    def _only_reads(self, argv: list[str]) -> bool:
        if not programs.only_reads(argv) or self._is_shadowed(argv[0]):
            return False
        if argv[0] != "git":
            return True
        return not any(in_other_repository(folder, self._paths.root) for folder in folders_of(argv, self._folders))

    def _is_shadowed(self, name: str) -> bool:
        """Whether PATH leads to a program of this name in the project, where the model can write one."""
        places = [os.path.join(folder, entry, name) for entry in os.get_exec_path() for folder in self._folders]
        return any(os.path.isfile(place) and self._paths.is_inside(resolve(place)) for place in places)

    def _note_made(self, names: list[str]) -> None:
        for path in map(resolve, self._in_each_folder(names)):
            while not os.path.lexists(path):
                self._made.add(path)
                path = os.path.dirname(path)

    def _enter(self, targets: list[str], certain: bool) -> None:
        """If the cd is `certain` to have worked whenever a later part runs, those run nowhere else."""
        reached = [each for path in self._in_each_folder(targets) for each in spellings(path)]
        present = [each for each in reached if os.path.isdir(each) or each in self._made]
        left_behind = [] if certain and present == reached else self._folders
        self._left = list(dict.fromkeys([*self._left, *self._folders]))
        folders = list(dict.fromkeys([*left_behind, *present]))
        if len(folders) > _MOST_FOLDERS:
            self._not_understood()
        self._folders = folders[-_MOST_FOLDERS:]

    def _run_into(self, rule: Rule | None, how: str = "") -> None:
        if not rule:
            return
        if self.breach is None or (self.breach.rule.effect == "ask" and rule.effect == "deny"):
            self.breach = Breach(rule, how)

    # Rules about commands

    def _check_whole_line(self) -> None:
        """A rule such as shell(curl * | sh) spans several parts."""
        line = _tight(self._command)
        for rule in self._restricting:
            if re.search("[|;&>]", rule.pattern) and matches(f"*{_tight(rule.pattern)}*", line):
                self._run_into(rule)

    def _check_command_rules(self, part: Part, argv: list[str], known: bool) -> None:
        if not self._restricting:
            return
        name = programs.name_of(argv)
        forms = [part.source, " ".join(argv), " ".join([name, *argv[1:]])]
        if name == "git":
            forms.append(" ".join([name, *programs.split_git(argv[1:]).command]))
        self._run_into(strictest(rule for rule in self._restricting if any(map(rule.matches, forms))))
        self._run_into(strictest(rule for rule in self._restricting if reordering.covers(rule, argv)))
        wraps = programs.runs_others(argv)
        runs_text = wraps and any(programs.name_of([each]) in programs.SHELLS - {"."} for each in argv)
        if wraps:
            self._scan(self._command if runs_text else " ".join(argv))  # a shell may be fed by a pipe
        named = any(rule.pattern.startswith((name, "*")) for rule in self._restricting)
        vague_name = not part.words[0].known or bool(part.words[0].glob)
        vague_arguments = not known and (wraps or named)
        if runs_text or vague_name or name == "xargs" or vague_arguments:
            reason = f"`{_brief(part.source)}` cannot be checked against the deny rules"
            self.concerns.append(Concern(reason, containable=False))

    def _scan(self, text: str) -> None:
        """Look for a restricted command anywhere in text whose structure is not known."""
        bare = re.sub(r"\\\n|['\"\\]", "", text)
        pieces = [" " + " ".join(piece.split()) for piece in re.split(r"[;&|()`\n]", bare)]
        for rule in self._restricting:
            patterns = [f"*{edge}{spelling}" for spelling in rule.spellings() for edge in " /"]
            if any(matches(pattern, piece) for pattern in patterns for piece in pieces):
                self._run_into(rule)
            if any(reordering.covers_within(rule, piece.split()) for piece in pieces):
                self._run_into(rule)

    # The files that it reaches

    def _check_touches(self, touches: Iterable[Touch]) -> None:
        disclosure: Concern | None = None
        try:
            for touch in touches:
                is_restricted = self._restricted[touch.use](touch.path)
                if is_restricted and (rule := self._paths.restriction(touch.use, touch.path, follow=False)):
                    self._run_into(rule, self._would(touch.use, touch.path))
                    if rule.effect == "deny":
                        break
                elif touch.printed and (disclosure is None or disclosure.containable):
                    disclosure = self._disclosure(touch) or disclosure
                elif touch.use == "edit" and touch.named:
                    self._check_grant(touch.path)
                if disclosure and not disclosure.containable and not self._has_path_rules:
                    break
        except (TooManyFiles, ProbeTooLong):
            self._cannot_check_paths()
        if disclosure:
            self.concerns.append(disclosure)

    def _would(self, use: Use, path: str) -> str:
        verb = "read" if use == "read" else "change"
        return f"it would {verb} {self._paths.show(path)}"

    def _disclosure(self, touch: Touch) -> Concern | None:
        path = touch.path
        if self._paths.holds_secret(path):
            shown = self._paths.show(path)
            if not DEPENDENCY_FOLDERS.isdisjoint(shown.split("/")) and self._paths.is_inside(path):
                return None
            is_hidden_there = within_any(path, self._paths.folders) and NOT_ENTERED.isdisjoint(shown.split("/"))
            reason = f"it would also read {shown}, which {SECRET}"
            return Concern(reason, containable=is_hidden_there and not touch.from_git, is_met_on_the_way=True)
        is_own_link = os.path.islink(path) and self._paths.is_inside(path)
        if is_own_link and not self._paths.is_inside(resolve(path)):
            reason = f"it may follow {self._paths.show(path)} out of the project"
            return Concern(reason, containable=False, is_met_on_the_way=True)
        return None

    def _check_grant(self, path: str) -> None:
        guard = self._paths.guard(path, "edit")
        if guard in (GRANTS, SETTINGS) and not self._paths.allows("edit", path):
            self.concerns.append(Concern(f"{self._paths.show(path)} {guard}"))

    def _cannot_check_paths(self) -> None:
        """What cannot be checked is not let through: --yes would answer a mere question."""
        reason = "it reaches too many files to check"
        self._run_into(strictest(self._paths.restrictions("edit")), reason)
        self.concerns.append(Concern(reason, containable=False))

    def _inner_check(self, text: ShellText, folders: Sequence[str]) -> "CommandCheck | None":
        if len(self._nested) >= _MOST_NESTED:
            return None
        self._nested.append(text.line)
        return CommandCheck(text.line, folders, self._paths, self._restricting, self._nested, text.arguments)

    def _check_inner_line(self, text: ShellText) -> None:
        inner = self._inner_check(text, self._folders)
        if inner is None:
            self._check_touches(self._tracer.mentioned(text.line, self._folders))
        elif inner.breach:
            self._run_into(inner.breach.rule, inner.breach.how)

    def _output_of(self, command: str) -> list[str]:
        """The names that a command prints, in any of the folders."""
        names: list[str] = []
        for folder in self._folders if self._has_path_rules else ():
            if (command, folder) not in self._outputs:
                self._outputs[command, folder] = self._output_in(folder, command)
            names += self._outputs[command, folder]
        return names

    def _output_in(self, folder: str, command: str) -> list[str]:
        """It is run to find out, but only if it changes nothing and names nothing that is guarded."""
        inner = self._inner_check(ShellText(command), [folder])
        if inner is None or inner.breach:
            return []
        if not inner.read_only or not all(concern.is_met_on_the_way for concern in inner.concerns):
            # The end of a pipeline usually picks from what it is fed, so all of that counts.
            supplier = inner._last_part.fed_by if inner._last_part else ""
            return self._output_in(folder, supplier) if supplier else []
        pieces = names_from(["bash", "--norc", "-c", command], folder, self._paths.home, fine=range(256))
        lines = "\n".join(pieces or []).splitlines()
        return [name for line in lines for name in dict.fromkeys([line, *line.split()])]

    # The files that it names

    def _check_arguments(self, argv: list[str], reads: bool, rules: list[Rule], exact: str) -> None:
        name, arguments = argv[0], file_arguments(argv)
        folders = folders_of(argv, self._folders)
        spelled = [word for rule in rules for word in re.sub("['\"]", "", rule.pattern).split()]
        spelled += [self._paths.home + word[1:] for word in spelled if word.startswith("~")]
        allowed_exactly = any(rule.text == exact for rule in rules)
        for argument in arguments:
            if argument in spelled or allowed_exactly:
                continue
            found = named_paths(argument, folders, is_plain(argument) and name not in programs.TAKES_PATTERNS)
            tracked = argument.partition(":")[2]
            if name == "git" and is_plain(argument) and is_secret(tracked):
                found.append(os.path.join(folders[-1], tracked))
            for path in found:
                self._check_path(path, reads, exact)
        if not reads and not rules:
            self._check_text(arguments)
        if reads and name != "cd":
            self._check_path(self._folders[0], reads, "")

    def _check_text(self, arguments: list[str]) -> None:
        """Notice a secret that is named inside a script or a nested command."""
        for name in dict.fromkeys(re.findall(r"[\w./~-]+", " ".join(arguments))):
            if not is_secret(name):
                continue
            if "/" in name or any(os.path.lexists(f"{folder}/{name}") for folder in self._folders):
                self.concerns.append(Concern(f"{name} {SECRET}", containable=False))

    def _check_path(self, path: str, reads: bool, exact: str) -> None:
        guard = self._paths.guard(path)
        shown = self._paths.show(path)
        if not reads and (rule := self._paths.restriction("edit", path)):
            self.concerns.append(Concern(f"it may change {shown}, against the rule {rule.text}", containable=False))
        if not guard or self._paths.allows("read" if reads else "edit", path):
            return
        if guard == OUTSIDE and self._allows_all:
            return
        discloses = guard == SECRET or (reads and os.path.lexists(path))
        lasting = guard != SECRET and (reads or guard != SETTINGS)
        self.concerns.append(Concern(f"{shown} {guard}", exact if lasting else "", containable=not discloses))

    def _check_redirection(self, use: Use, word: Word) -> None:
        if word.text in _STREAMS:
            return
        targets = expand(word, self._folders, self._paths.home)
        self.read_only &= use == "read" and targets is not None and not word.text.startswith("/dev/")
        for path in self._in_each_folder(targets or self._guessed([word])):
            self._run_into(self._paths.restriction(use, path), self._would(use, path))
        if targets is None:
            self.concerns.append(Concern(f"it redirects to or from {word.text}", containable=not is_secret(word.text)))
            return
        for path in self._in_each_folder(targets):
            guard = self._paths.guard(path, use)
            is_free = not guard and (use == "read" or self._allows_all)
            if self._paths.allows(use, path) or is_free:
                continue
            shown = self._paths.show(path)
            reason = f"{shown} {guard}" if guard else f"it writes to {shown}"
            discloses = guard == SECRET or (use == "read" and os.path.lexists(path))
            self.concerns.append(Concern(reason, self._paths.rule_for(use, path), containable=not discloses))

    def _in_each_folder(self, names: list[str]) -> list[str]:
        return [os.path.join(folder, name) for folder in self._folders for name in names]


def _quote(word: Word) -> str:
    """One spelling for a word, however it was quoted, so that rules can match it."""
    return word.text if word.glob or word.home or not word.known else shlex.quote(word.text)


def _can_be_a_rule(command: str) -> bool:
    """Whether a rule of these very words would match nothing else: no wildcard, and no range such as {1..9}."""
    braced = command.partition("{")[2].rpartition("}")[0]
    return "*" not in command and "\n" not in command and ".." not in braced


def _tight(command: str) -> str:
    """A command line with single spaces, and none around its operators."""
    return re.sub(r" ?([|;&>]) ?", r"\1", " ".join(command.split()))


def _brief(source: str) -> str:
    line = source.partition("\n")[0][:80]
    return line if line == source else line + "…"
