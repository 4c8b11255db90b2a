"""Holding the files that a command touches against the rules about paths, and against the likely secrets."""

import os
from collections.abc import Iterable

from keepwarm.permissions.findings import Concern, Findings, would
from keepwarm.permissions.paths import GRANTS, SECRET, SETTINGS, Paths, resolve
from keepwarm.permissions.patterns import Rule, strictest
from keepwarm.permissions.touches import TooManyFiles, Touch
from keepwarm.workspace.grants import within_any
from keepwarm.workspace.probe import ProbeTooLong
from keepwarm.workspace.sandbox.walker import NOT_ENTERED
from keepwarm.workspace.secrets import DEPENDENCY_FOLDERS


class ReachedFiles:
    def __init__(self, paths: Paths, findings: Findings) -> None:
        self._paths = paths
        self._findings = findings
        self._has_rules = paths.has_restrictions
        self._is_restricted = {"read": paths.restricted("read"), "edit": paths.restricted("edit")}

    def check(self, touches: Iterable[Touch]) -> None:
        """Of the secrets that they would print, one is reported: if there is one, one that the sandbox cannot hide."""
        disclosure: Concern | None = None
        try:
            for touch in touches:
                if rule := self._rule_against(touch):
                    self._findings.run_into(rule, self._how(touch))
                    if rule.effect == "deny":
                        break
                elif touch.printed and (disclosure is None or disclosure.containable):
                    disclosure = self._disclosure(touch) or disclosure
                elif touch.use == "edit" and touch.named:
                    self._check_grant(touch.path)
                if disclosure and not disclosure.containable and not self._has_rules:
                    break  # no other file could change the verdict
        except (TooManyFiles, ProbeTooLong):
            self.give_up()
        if disclosure:
            self._findings.add(disclosure)

    def give_up(self) -> None:
        """What cannot be checked is not let through: --yes would answer a mere question."""
        reason = "it reaches too many files to check"
        self._findings.run_into(strictest(self._paths.restrictions("edit")), reason)
        self._findings.add(Concern(reason, containable=False))

    def _how(self, touch: Touch) -> str:
        shown = self._paths.show(touch.path)
        if touch.presumed_of:
            return f"what {touch.presumed_of} does cannot be checked, and it may reach {shown}"
        return would(touch.use, shown)

    def _rule_against(self, touch: Touch) -> Rule | None:
        if not self._is_restricted[touch.use](touch.path):
            return None
        return self._paths.restriction(touch.use, touch.path, follow=False)

    def _disclosure(self, touch: Touch) -> Concern | None:
        if self._paths.holds_secret(touch.path):
            return self._about_secret(touch)
        is_own_link = os.path.islink(touch.path) and self._paths.is_inside(touch.path)
        if is_own_link and not self._paths.is_inside(resolve(touch.path)):
            reason = f"it may follow {self._paths.show(touch.path)} out of the project"
            return Concern(reason, containable=False, is_met_on_the_way=True)
        return None

    def _about_secret(self, touch: Touch) -> Concern | None:
        shown = self._paths.show(touch.path)
        names = set(shown.split("/"))
        if names & DEPENDENCY_FOLDERS and self._paths.is_inside(touch.path):
            return None
        sandbox_finds_it = within_any(touch.path, self._paths.folders) and not names & NOT_ENTERED
        reason = f"it would also read {shown}, which {SECRET}"
        return Concern(reason, containable=sandbox_finds_it and not touch.from_git, is_met_on_the_way=True)

    def _check_grant(self, path: str) -> None:
        guard = self._paths.guard(path, "edit")
        if guard in (GRANTS, SETTINGS) and not self._paths.allows("edit", path):
            self._findings.add(Concern(f"{self._paths.show(path)} {guard}"))
