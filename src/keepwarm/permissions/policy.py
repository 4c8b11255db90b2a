"""Whether a call runs: deny rules first, then the mode, then ask rules, then allow rules, then a question."""

import os
from collections.abc import Callable, Iterable
from copy import copy
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keepwarm.permissions.access import Access, Mode, Use, Verdict
from keepwarm.permissions.paths import Paths, resolve
from keepwarm.permissions.patterns import Effect, Rule, parse_rule, rules_for, strictest
from keepwarm.workspace.grants import within
from keepwarm.workspace.sandbox.scratch import Scratch

if TYPE_CHECKING:
    from keepwarm.permissions.commands import CommandCheck

__all__ = ["Access", "Effect", "Mode", "Policy", "Rule", "Verdict", "parse_rule"]

_ALLOW = Verdict("allow")
_CONFINED = Verdict("allow", sandboxed=True)
_NARROW = "Narrow the command to other paths, or use search, which skips such files."


class Policy:
    """Judges each call when it runs, so the mode and the rules can change without touching the prompt."""

    def __init__(
        self,
        root: Path,
        mode: Mode,
        *,
        home: Path,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        protected: Iterable[Path] = (),
        sandbox: Callable[[], bool] = lambda: False,
        yes: bool = False,
    ) -> None:
        self.mode = mode
        self._sandbox = sandbox
        self._yes = yes
        self._rules = [parse_rule(text) for text in allow] + [parse_rule(text, "deny") for text in deny]
        self.paths = Paths(root, home, list(protected), self._rules)
        self._scratch: Scratch | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(self._rules)

    def add(self, *rules: Rule) -> None:
        """They hold from the next call on."""
        self._rules += [rule for rule in dict.fromkeys(rules) if rule not in self._rules]

    def remove(self, *rules: Rule) -> None:
        self._rules[:] = [rule for rule in self._rules if rule not in rules]

    @property
    def allow(self) -> tuple[str, ...]:
        """The text of each allow rule."""
        return tuple(rule.text for rule in self._rules if not rule.restricts)

    @allow.setter
    def allow(self, texts: Iterable[str]) -> None:
        wanted, present = list(texts), self.allow
        self.remove(*(rule for rule in self._rules if not rule.restricts and rule.text not in wanted))
        self.add(*(parse_rule(text) for text in wanted if text not in present))

    def add_folder(self, folder: Path) -> None:
        """Let the model work in a further folder as it does in the project."""
        real = os.path.realpath(folder)
        if real not in self.paths.folders:
            self.paths.folders.append(real)

    def seal(self, folder: Path) -> None:
        """Keep the file tools out of the stored credentials, in every mode and whatever is approved."""
        self.paths.sealed = os.path.realpath(folder)

    def guard(self, paths: Iterable[str | Path]) -> None:
        """These can grant or start something, so changing them needs approval and the sandbox cannot."""
        for real in map(os.path.realpath, paths):
            if real not in self.paths.granting and not within(self.paths.root, real):
                self.paths.granting.append(real)

    def use_scratch(self, scratch: Scratch) -> None:
        """The sandbox's temporary files are the model's own, so it may work on them as on the project's."""
        self._scratch = scratch
        self.paths.scratch = scratch.folder

    def judge(self, access: Access) -> Verdict:
        """Allow, ask about or deny one call."""
        verdict = self._judge(access)
        return _ALLOW if self._yes and verdict.action == "ask" else verdict

    def accept_edits_would_allow(self, access: Access) -> bool:
        """Whether this is an edit that needs no question in that mode."""
        in_that_mode = copy(self)
        in_that_mode.mode = "accept-edits"
        return access.kind == "edit" and in_that_mode.judge(access).action == "allow"

    def hides(self, path: Path) -> bool:
        """Whether a search must leave this file's content out: a likely secret, or one that a rule withholds."""
        return self.paths.hides(os.path.join(self.paths.root, path))

    def hider(self) -> Callable[[Path], bool]:
        """`hides` for the many files of one search: it follows the links to each folder only once."""
        resolve_folder = cache(resolve)
        return lambda path: self.paths.hides(os.path.join(self.paths.root, path), resolve_folder)

    def withholds(self, path: Path) -> bool:
        """Whether a deny or ask rule stands against reading this file."""
        absolute = os.path.join(self.paths.root, path)
        return self.paths.is_sealed(absolute) or self.paths.restriction("read", absolute) is not None

    def withholds_by_path(self, path: Path) -> bool:
        """As `withholds`, but a bare `read` does not count: it is about the model's tool, and names no file."""
        absolute = os.path.join(self.paths.root, path)
        return self.paths.is_sealed(absolute) or self.paths.is_singled_out(absolute)

    @property
    def _refuses_changes(self) -> bool:
        return self.mode in ("plan", "readonly")

    def _judge(self, access: Access) -> Verdict:
        rules = rules_for(self._rules, access)
        on_whole_tool = strictest(rule for rule in rules if not rule.pattern)
        if on_whole_tool and on_whole_tool.effect == "deny":
            return _restricted(on_whole_tool)
        verdict = self._judge_subject(access, [rule for rule in rules if rule.pattern or not rule.restricts])
        if on_whole_tool and verdict.action != "deny":
            return _restricted(on_whole_tool)
        return verdict

    def _judge_subject(self, access: Access, rules: list[Rule]) -> Verdict:
        match access.kind:
            case "read" | "edit":
                return self._judge_path(access.kind, access.subject)
            case "shell":
                return self._judge_command(access, rules)
            case "fetch":
                return self._judge_host(access.subject.lower(), rules)
            case "tool":
                return self._judge_tool(access, rules)
            case "free":
                return _ALLOW

    def _judge_path(self, use: Use, path: str) -> Verdict:
        if self.paths.is_sealed(path):
            return Verdict(
                "deny", "Stored keys and sign-ins are closed to tools.", cause="rule", advice="Go on without."
            )
        rule = self.paths.restriction(use, path)
        if rule and rule.effect == "deny":
            return _restricted(rule)
        if use == "edit" and self._refuses_changes:
            return self._refused("files cannot be changed")
        if rule:
            return _restricted(rule)
        if self._yes or self.paths.allows(use, path):
            return _ALLOW
        guard = self.paths.guard(path, use)
        shown = self.paths.show(path)
        if (target := self.paths.show(resolve(path))) != shown:
            shown = f"{shown} (which leads to {target})"
        if not guard and (use == "read" or self.mode == "accept-edits"):
            return _ALLOW
        reason = f"{shown} {guard}" if guard else f"it changes {shown}"
        return _ask([reason], [self.paths.rule_for(use, path)])

    def _judge_command(self, access: Access, rules: list[Rule]) -> Verdict:
        could_be_denied = strictest(rules) or self.paths.has_restrictions
        if self._yes and self.mode == "ask" and not could_be_denied:
            return _ALLOW
        check = self._checked(access.subject, access, rules)
        breach, concerns = check.findings.breach, check.findings.concerns
        is_allowed_by_rule = not concerns and not check.read_only
        if not breach and not is_allowed_by_rule and self._belongs_with_scratch(access, rules):
            return _CONFINED
        if breach and breach.rule.effect == "deny":
            return _restricted(breach.rule, breach.how)
        if self._refuses_changes and not check.read_only:
            return self._refused("only simple commands that are known to be read-only can run")
        if breach:
            return _restricted(breach.rule, breach.how)
        if not concerns:
            return _ALLOW
        if self._may_confine(access) and check.findings.are_containable and self._sandbox():
            return _CONFINED
        gravest_first = sorted(concerns, key=lambda concern: concern.containable)  # only a few are shown
        verdict = _ask([concern.reason for concern in gravest_first], [concern.rule for concern in concerns])
        if access.cwd and resolve(access.cwd) != self.paths.root:
            verdict = replace(verdict, reason=f"{verdict.reason} The shell is in {self.paths.show(access.cwd)}.")
        if self.mode == "accept-edits" and self._sandbox():
            verdict = replace(verdict, reason=f"{verdict.reason} It would run outside the sandbox.")
        return replace(verdict, advice=_NARROW) if check.findings.meets_secret else verdict

    def _checked(self, command: str, access: Access, rules: list[Rule]) -> "CommandCheck":
        from keepwarm.permissions.commands import CommandCheck  # loads the parser

        return CommandCheck(command, [access.cwd or self.paths.root], self.paths, rules)

    def _may_confine(self, access: Access) -> bool:
        return self.mode == "accept-edits" and not access.unsandboxed

    def _belongs_with_scratch(self, access: Access, rules: list[Rule]) -> bool:
        """Whether it names /tmp and can run in the sandbox, where alone it finds the files of sandboxed commands."""
        if not self._scratch or not self._may_confine(access):
            return False
        respelled = self._scratch.respelled(access.subject)
        if respelled == access.subject:
            return False
        return self._checked(respelled, access, rules).findings.are_containable and self._sandbox()

    def _judge_host(self, host: str, rules: list[Rule]) -> Verdict:
        name, _, port = host.rpartition(":")
        bare = (name if port.isdigit() else host).rstrip(".")
        if rule := strictest(rule for rule in rules if rule.matches(host) or rule.matches(bare)):
            return _restricted(rule)
        if any(rule.matches(host) for rule in rules):
            return _ALLOW
        return _ask([f"it contacts {host}"], [f"fetch({host})" if _is_plain(host, "_-.:[]") else ""])

    def _judge_tool(self, access: Access, rules: list[Rule]) -> Verdict:
        if self._refuses_changes and not access.read_only:
            return self._refused(f"{access.tool} cannot run, since it may change things")
        if rules:
            return _ALLOW
        return _ask([f"no rule allows {access.tool}"], [access.tool if _is_plain(access.tool, "_-.") else ""])

    def _refused(self, what: str) -> Verdict:
        instead = "present your plan" if self.mode == "plan" else "describe the change instead"
        advice = f"Use read and search, and {instead}."
        return Verdict("deny", f"In {self.mode} mode {what}.", cause="mode", advice=advice)


def _is_plain(name: str, signs: str) -> bool:
    """Whether a rule made of this name would match nothing else."""
    return bool(name) and all(character.isalnum() or character in signs for character in name)


def _restricted(rule: Rule, how: str = "") -> Verdict:
    detail = f": {how}" if how else ""
    why = f' Its reason: "{rule.justification}"' if rule.justification else ""
    if rule.effect == "ask":
        return Verdict("ask", f"The rule {rule.label} says that this needs approval{detail}.{why}")
    advice = "Go on without it, or tell the user."
    if how:
        advice = f"{_NARROW} Otherwise tell the user."
    return Verdict("deny", f"The rule {rule.label} forbids this{detail}.{why}", cause="rule", advice=advice)


def _ask(reasons: list[str], rules: list[str]) -> Verdict:
    """Offer rules only if together they settle the whole call."""
    reason = "; ".join(list(dict.fromkeys(reasons))[:3])
    offered = tuple(dict.fromkeys(rules)) if all(rules) else ()
    return Verdict("ask", f"This needs approval: {reason}.", offered)
