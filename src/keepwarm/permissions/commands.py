"""Judge each part of a command line against the rules and the project's bounds."""

import os
import shlex
from collections.abc import Sequence

from msgspec import Struct

from keepwarm.permissions import programs
from keepwarm.permissions.access import Use
from keepwarm.permissions.arguments import expand
from keepwarm.permissions.command_rules import CommandRules
from keepwarm.permissions.findings import Concern, Findings, quoted, would
from keepwarm.permissions.guesses import Guesses
from keepwarm.permissions.named import NamedFiles
from keepwarm.permissions.options import CommandOptions
from keepwarm.permissions.paths import Paths, resolve
from keepwarm.permissions.patterns import Rule
from keepwarm.permissions.reached import ReachedFiles
from keepwarm.permissions.shell import Part, Script, Word
from keepwarm.permissions.touches import Touch, spellings
from keepwarm.permissions.tracing import Tracer, folders_of, in_other_repository
from keepwarm.permissions.whereabouts import Whereabouts
from keepwarm.permissions.wrappers import ShellText
from keepwarm.workspace.probe import ProbeTooLong, names_from
from keepwarm.workspace.secrets import is_secret

_MOST_NESTED = 50  # command lines within one command line
_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_POSITIONAL = ("0", "1", "2", "@", "*")


class _Expanded(Struct, frozen=True):
    """One simple command, with its wildcards expanded."""

    part: Part
    argv: list[str]
    known: bool  # `argv` is just what the shell would pass
    reads: bool  # it is known to change nothing and to start nothing else
    text: str  # the one spelling that allow rules are matched against

    @property
    def exact_rule(self) -> str:
        """The rule that would match it and nothing else, if there is one. A range such as {1..9} would match more."""
        braced = self.text.partition("{")[2].rpartition("}")[0]
        is_literal = "*" not in self.text and "\n" not in self.text and ".." not in braced
        return f"shell({self.text})" if self.known and is_literal else ""


class _Saved(Struct, frozen=True):
    """Output that an earlier part of the line puts into a file."""

    name: str
    supplier: str  # a command line that prints the same
    folders: Sequence[str]


class _Nested(Struct):
    """What the check of a command line shares with those of the lines within it."""

    count: int = 0
    outputs: dict[tuple[str, str], list[str]] = {}  # by command line and folder
    saved: list[_Saved] = []


class CommandCheck:
    """What a command line needs: its `findings` are the rule that it runs into, and the concerns that are open.

    `rules` are those about commands. The rules about paths come with `paths`. `arguments` are for $1 and its kin.
    """

    def __init__(
        self,
        command: str,
        folders: Sequence[str],
        paths: Paths,
        rules: Sequence[Rule],
        nested: _Nested | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        self.findings = Findings()
        self.read_only = True
        self.matched = False  # some part was named by an allow rule
        self._paths = paths
        self._allowing = [rule for rule in rules if not rule.restricts]
        self._restricting = [rule for rule in rules if rule.restricts]
        self._allows_all = any(not rule.pattern for rule in self._allowing)
        self._nested = nested or _Nested()
        self._being_guessed: set[str] = set()

        self._command = command
        self._script = Script(command)
        if arguments:
            self._script.variables |= {name: [Word(each) for each in arguments] for name in _POSITIONAL}
        self._where = Whereabouts(folders)
        self._guesses = Guesses(self._script.variables, paths.home, self._output_of)
        self._tracer = Tracer(paths, paths.has_restrictions, self._output_of, self._check_inner_line)
        self._command_rules = CommandRules(command, self._restricting, self.findings)
        self._named = NamedFiles(paths, self._where, self.findings, allows_all=self._allows_all)
        self._reached = ReachedFiles(paths, self.findings)
        self._check_line()

    def _check_line(self) -> None:
        self._command_rules.check_whole_line()
        for part in self._script.parts:
            command = self._expanded(part)
            self._check_command(command)
            for word in part.reads:
                self._check_redirection("read", word)
            for word in part.writes:
                self._check_redirection("edit", word)
            self._note_saved(command)
            self._follow(command)
        for text in self._script.unparsed:
            self._reached.check(self._tracer.mentioned(text, self._where.folders))
        if not self._script.understood:
            self._not_understood()

    def _not_understood(self) -> None:
        self.read_only = False
        self._command_rules.scan(self._command)
        self._named.check_text(self._command)
        if self._restricting or not self._allows_all:
            self.findings.add(Concern("its shell syntax is too involved to check", containable=not self._restricting))

    # What a part is

    def _expanded(self, part: Part) -> _Expanded:
        argv: list[str] = []
        known = not (part.words and part.words[0].glob)
        for word in part.words:
            texts = expand(word, self._where.folders, self._paths.home)
            if texts is None:
                known = False
            argv += texts or [word.text]
        settings = [each for each in part.assignments if not programs.is_harmless(each)]
        reads = known and not settings and self._only_reads(argv)
        text = " ".join([*settings, *map(_quote, part.words)])
        return _Expanded(part, argv, known, reads, text)

    def _only_reads(self, argv: list[str]) -> bool:
        if not argv:
            return True
        if not programs.only_reads(argv) or self._is_shadowed(argv[0]):
            return False
        if argv[0] != "git":
            return True
        folders = folders_of(argv, self._where.folders)
        return not any(in_other_repository(folder, self._paths.root) for folder in folders)

    def _is_shadowed(self, name: str) -> bool:
        """Whether PATH leads to a program of this name in the project, where the model can write one."""
        places = self._where.paths([os.path.join(entry, name) for entry in os.get_exec_path()])
        return any(os.path.isfile(place) and self._paths.is_inside(resolve(place)) for place in places)

    def _guessed(self, words: Sequence[Word]) -> list[str]:
        try:
            return [text for word in words for text in self._guesses.of(word, self._where.folders)]
        except ProbeTooLong:
            self._reached.give_up()
            return [word.text for word in words]

    # What stands against it

    def _check_command(self, command: _Expanded) -> None:
        source = command.part.source
        allowing = [rule for rule in self._allowing if rule.matches(command.text) or rule.pattern == source]
        if allowing:
            self.matched = True
        if not command.reads:
            self.read_only = False
        concerns_before = len(self.findings.concerns)
        if command.argv:
            self._command_rules.check_part(command.part, command.argv, known=command.known)
            self._check_arguments(command, allowing)
            self._trace(command)
        if command.reads or allowing:
            return
        is_otherwise_fine = len(self.findings.concerns) == concerns_before
        prefix = programs.routine_prefix(command.text) if is_otherwise_fine else ""
        offered = f"shell({prefix} *)" if prefix else command.exact_rule
        self.findings.add(Concern(f"{quoted(source)} is not known to be read-only", offered))

    def _check_arguments(self, command: _Expanded, allowing: list[Rule]) -> None:
        name = command.argv[0]
        has_wildcard = any(word.glob for word in command.part.words)
        if command.reads and name in programs.TAKES_TEXT and not has_wildcard:
            return
        # A line that does other work and then steps out of the project reads nothing there.
        only_leaves = name == "cd" and command.part is self._script.parts[-1] and not self.read_only
        reads = command.reads and not only_leaves
        self._named.check_arguments(command.argv, allowing, command.exact_rule, reads=reads)

    def _trace(self, command: _Expanded) -> None:
        argv, words = command.argv, command.part.words
        if command.known and programs.only_lists(argv):
            # `du -sh *` shows no more than `du -a .` does, so a wildcard is not held against it.
            argv = self._guessed([Word(word.text, home=word.home) for word in words])
        elif not command.known and self._paths.has_restrictions:
            argv = self._guessed(words)
            if argv[:1] == ["cp"]:  # in a loop, each value of its last word is a target
                targets = self._where.paths(self._guessed(words[-1:]))
                self._reached.check(Touch("edit", each, named=True) for path in targets for each in spellings(path))
        self._reached.check(self._tracer.touches(argv, command.part, self._where.folders))

    def _check_redirection(self, use: Use, word: Word) -> None:
        if word.text in _STREAMS:
            return
        targets = expand(word, self._where.folders, self._paths.home)
        if use == "edit" or targets is None or word.text.startswith("/dev/"):
            self.read_only = False
        for path in self._where.paths(targets or self._guessed([word])):
            self.findings.run_into(self._paths.restriction(use, path), would(use, self._paths.show(path)))
        if targets is None:
            self.findings.add(Concern(f"it redirects to or from {word.text}", containable=not is_secret(word.text)))
            return
        for path in self._where.paths(targets):
            self._named.check_redirection(use, path)

    def _note_saved(self, command: _Expanded) -> None:
        part = command.part
        files = [word.text for word in part.writes]
        supplier = f"{part.fed_by} | {part.source}" if part.fed_by else part.source
        if command.argv[:1] == ["tee"]:
            files += CommandOptions(command.argv[1:]).operands
            supplier = part.fed_by
        if part.input:
            supplier = f"echo {shlex.quote(part.input)}"
        for file in files:
            if supplier and file not in _STREAMS:
                self._nested.saved.append(_Saved(os.path.normpath(file), supplier, self._where.folders))

    # Where the next part runs

    def _follow(self, command: _Expanded) -> None:
        match command.argv:
            case ["mkdir", *arguments] if command.known:
                self._where.note_made(CommandOptions(arguments, "m").operands)
            case ["popd", *_] | ["cd", "-" | "$OLDPWD"]:
                self._enter(self._where.left, certain=False)
            case ["cd" | "pushd", *arguments]:
                part = command.part
                targets = self._guessed(part.words[-1:]) if arguments else [self._paths.home]
                # Without &&, a later part also runs after a cd that failed, as into a folder that it may not enter.
                worked = part.gates_the_rest or (part.comes_first and self._where.may_enter(targets))
                self._enter(targets, certain=worked and command.known and len(arguments) == 1)

    def _enter(self, targets: list[str], *, certain: bool) -> None:
        if not self._where.enter(targets, certain=certain):
            self._not_understood()

    # Command lines within this one

    def _inner_check(self, text: ShellText, folders: Sequence[str]) -> "CommandCheck | None":
        if self._nested.count >= _MOST_NESTED:
            return None
        self._nested.count += 1
        return CommandCheck(text.line, folders, self._paths, self._restricting, self._nested, text.arguments)

    def _check_inner_line(self, text: ShellText) -> None:
        inner = self._inner_check(text, self._where.folders)
        if inner is None:
            self._reached.check(self._tracer.mentioned(text.line, self._where.folders))
        elif breach := inner.findings.breach:
            self.findings.run_into(breach.rule, breach.how)

    def _output_of(self, command: str) -> list[str]:
        """The names that a command prints, in any of the folders. Without rules about paths, none are needed."""
        if not self._paths.has_restrictions:
            return []
        names = self._output_across(self._where.folders, command)
        # If it reads a file that this line has yet to write, all that will be written there counts too.
        words = _words_of(command) if self._nested.saved else set()
        for saved in self._nested.saved[::-1]:
            if saved.name in words:
                names += self._output_across(saved.folders, saved.supplier)
                words |= _words_of(saved.supplier)
        return names

    def _output_across(self, folders: Sequence[str], command: str) -> list[str]:
        literal = self._with_guesses(command)
        return [name for folder in folders for name in self._output_in(folder, literal)]

    def _with_guesses(self, command: str) -> str:
        """A command line with each unknown word spelled out, so that `find "$dir"` can be checked and run."""
        if command in self._being_guessed:
            return ""  # as in a=$(ls $a)
        self._being_guessed.add(command)
        unknown = {word.source: word for part in Script(command).parts for word in part.words if not word.known}
        literal = command
        for source in sorted(unknown, key=len, reverse=True):
            if source in literal:
                literal = literal.replace(source, shlex.join(self._guessed([unknown[source]])))
        self._being_guessed.remove(command)
        return literal

    def _output_in(self, folder: str, command: str) -> list[str]:
        outputs = self._nested.outputs
        if (command, folder) not in outputs:
            outputs[command, folder] = self._run_beforehand(folder, command)
        return outputs[command, folder]

    def _run_beforehand(self, folder: str, command: str) -> list[str]:
        """It is run to find out, but only if it changes nothing and names nothing that is guarded."""
        inner = self._inner_check(ShellText(command), [folder])
        if inner is None:
            raise ProbeTooLong
        if breach := inner.findings.breach:
            self.findings.run_into(breach.rule, breach.how)
            return []
        if inner.read_only and all(concern.is_met_on_the_way for concern in inner.findings.concerns):
            return _names_printed(command, folder, self._paths.home)
        # The end of a pipeline usually picks from what it is fed, so all of that counts.
        parts = inner._script.parts
        supplier = parts[-1].fed_by if parts else ""
        return self._output_in(folder, supplier) if supplier else []


def _names_printed(command: str, folder: str, home: str) -> list[str]:
    """Each line counts as a name, and so does each of its words."""
    pieces = names_from(["bash", "--norc", "-c", command], folder, home, fine=range(256))
    lines = "\n".join(pieces or []).splitlines()
    return [name for line in lines for name in dict.fromkeys([line, *line.split()])]


def _words_of(command: str) -> set[str]:
    return {os.path.normpath(word.text) for part in Script(command).parts for word in (*part.words, *part.reads)}


def _quote(word: Word) -> str:
    """One spelling for a word, however it was quoted, so that rules can match it."""
    return word.text if word.glob or word.home or not word.known else shlex.quote(word.text)
