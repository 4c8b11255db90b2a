"""Holding the files that a command names, as arguments or in redirections, against the guarded paths."""

import os
import re
from collections.abc import Sequence

from keepwarm.permissions import programs
from keepwarm.permissions.access import Use
from keepwarm.permissions.arguments import file_arguments, is_plain, named_paths
from keepwarm.permissions.findings import Concern, Findings
from keepwarm.permissions.paths import OUTSIDE, SECRET, SETTINGS, Paths
from keepwarm.permissions.patterns import Rule
from keepwarm.permissions.tracing import folders_of
from keepwarm.permissions.whereabouts import Whereabouts
from keepwarm.workspace.secrets import is_secret


class NamedFiles:
    """`allows_all` says that a rule allows every command."""

    def __init__(self, paths: Paths, where: Whereabouts, findings: Findings, *, allows_all: bool) -> None:
        self._paths = paths
        self._where = where
        self._findings = findings
        self._allows_all = allows_all

    def check_arguments(self, argv: list[str], allowing: Sequence[Rule], exact_rule: str, *, reads: bool) -> None:
        """`allowing` are the allow rules that match the command, and `exact_rule` would match it and no other."""
        arguments = file_arguments(argv)
        if not any(rule.text == exact_rule for rule in allowing):
            approved = self._spelled_out_by(allowing)
            for argument in arguments:
                if argument not in approved:
                    for path in self._paths_in(argument, argv):
                        self._check_path(path, exact_rule, reads=reads)
        if not reads and not allowing:
            self.check_text(" ".join(arguments))
        if reads and argv[0] != "cd":
            self._check_path(self._where.folders[0], "", reads=True)  # as `ls` reads it without naming it

    def check_text(self, text: str) -> None:
        """Notice a secret that is named inside a script or a nested command."""
        names = dict.fromkeys(re.findall(r"[\w./~-]+", text))
        for name in filter(is_secret, names):
            is_a_path = "/" in name or any(map(os.path.lexists, self._where.paths([name])))
            if is_a_path:
                self._findings.add(Concern(f"{name} {SECRET}", containable=False))

    def check_redirection(self, use: Use, path: str) -> None:
        guard = self._paths.guard(path, use)
        is_free = not guard and (use == "read" or self._allows_all)
        if is_free or self._paths.allows(use, path):
            return
        shown = self._paths.show(path)
        reason = f"{shown} {guard}" if guard else f"it writes to {shown}"
        discloses = guard == SECRET or (use == "read" and os.path.lexists(path))
        self._findings.add(Concern(reason, self._paths.rule_for(use, path), containable=not discloses))

    def _spelled_out_by(self, rules: Sequence[Rule]) -> list[str]:
        words = [word for rule in rules for word in re.sub("['\"]", "", rule.pattern).split()]
        return words + [self._paths.home + word[1:] for word in words if word.startswith("~")]

    def _paths_in(self, argument: str, argv: list[str]) -> list[str]:
        folders = folders_of(argv, self._where.folders)
        found = named_paths(argument, folders, is_plain(argument) and argv[0] not in programs.TAKES_PATTERNS)
        in_history = argument.partition(":")[2]  # HEAD:.env need not be on the disk
        if argv[0] == "git" and is_plain(argument) and is_secret(in_history):
            found.append(os.path.join(folders[-1], in_history))
        return found

    def _check_path(self, path: str, exact_rule: str, *, reads: bool) -> None:
        shown = self._paths.show(path)
        if not reads and (rule := self._paths.restriction("edit", path)):
            self._findings.add(Concern(f"it may change {shown}, against the rule {rule.text}", containable=False))
        guard = self._paths.guard(path)
        if not guard or self._paths.allows("read" if reads else "edit", path):
            return
        if guard == OUTSIDE and self._allows_all:
            return
        discloses = guard == SECRET or (reads and os.path.lexists(path))
        is_asked_each_time = guard == SECRET or (guard == SETTINGS and not reads)
        offered = "" if is_asked_each_time else exact_rule
        self._findings.add(Concern(f"{shown} {guard}", offered, containable=not discloses))
