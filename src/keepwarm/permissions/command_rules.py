"""Holding a command line against the deny and ask rules about commands, however it spells or wraps one."""

import re
from collections.abc import Sequence

from keepwarm.permissions import programs, reordering
from keepwarm.permissions.findings import Concern, Findings, quoted
from keepwarm.permissions.patterns import Rule, matches, strictest
from keepwarm.permissions.shell import Part


class CommandRules:
    def __init__(self, line: str, restricting: Sequence[Rule], findings: Findings) -> None:
        self._line = line
        self._rules = restricting
        self._findings = findings

    def check_whole_line(self) -> None:
        """A rule such as shell(curl * | sh) spans several parts."""
        line = _tight(self._line)
        for rule in self._rules:
            has_operator = re.search("[|;&>]", rule.pattern)
            if has_operator and matches(f"*{_tight(rule.pattern)}*", line):
                self._findings.run_into(rule)

    def check_part(self, part: Part, argv: list[str], *, known: bool) -> None:
        """`known` says that `argv` is just what the shell would pass."""
        if not self._rules:
            return
        forms = _forms(part, argv)
        self._findings.run_into(strictest(rule for rule in self._rules if any(map(rule.matches, forms))))
        self._findings.run_into(strictest(rule for rule in self._rules if reordering.covers(rule, argv)))
        if _starts_a_shell(argv):
            self.scan(self._line)  # it may be fed by a pipe
        elif programs.runs_others(argv):
            self.scan(" ".join(argv))
        if not self._can_be_checked(part, argv, known):
            reason = f"{quoted(part.source)} cannot be checked against the deny rules"
            self._findings.add(Concern(reason, containable=False))

    def scan(self, text: str) -> None:
        """Look for a restricted command anywhere in text whose structure is not known."""
        bare = re.sub(r"\\\n|['\"\\]", "", text)
        pieces = [" " + " ".join(piece.split()) for piece in re.split(r"[;&|()`\n]", bare)]
        for rule in self._rules:
            if any(_occurs_in(piece, rule) for piece in pieces):
                self._findings.run_into(rule)

    def _can_be_checked(self, part: Part, argv: list[str], known: bool) -> bool:
        program = part.words[0]
        name = programs.name_of(argv)
        if not program.known or program.glob or name == "xargs" or _starts_a_shell(argv):
            return False
        if known:
            return True
        has_a_rule = any(rule.pattern.startswith((name, "*")) for rule in self._rules)
        return not has_a_rule and not programs.runs_others(argv)


def _forms(part: Part, argv: list[str]) -> list[str]:
    """As it was written, without its quotes, without the program's folder, and without git's own options."""
    name = programs.name_of(argv)
    forms = [part.source, " ".join(argv), " ".join([name, *argv[1:]])]
    if name == "git":
        forms.append(" ".join([name, *programs.split_git(argv[1:]).command]))
    return forms


def _starts_a_shell(argv: list[str]) -> bool:
    shells = programs.SHELLS - {"."}  # as an argument, that is a folder
    return programs.runs_others(argv) and any(programs.name_of([each]) in shells for each in argv)


def _occurs_in(piece: str, rule: Rule) -> bool:
    for spelling in rule.spellings():
        if matches(f"* {spelling}", piece) or matches(f"*/{spelling}", piece):
            return True
    return reordering.covers_within(rule, piece.split())


def _tight(command: str) -> str:
    """A command line with single spaces, and none around its operators."""
    return re.sub(r" ?([|;&>]) ?", r"\1", " ".join(command.split()))
