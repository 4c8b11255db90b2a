"""Whether a call runs: deny rules first, then the mode, then allow rules, then a question."""

from collections.abc import Callable
from pathlib import Path

from keepwarm.permissions.access import Access, Mode, Verdict
from keepwarm.permissions.paths import Paths, Use
from keepwarm.permissions.patterns import Rule, matches, parse_rule, rules_for

__all__ = ["Access", "Mode", "Policy", "Verdict"]

_ALLOW = Verdict("allow")


class Policy:
    """Judges each call when it runs, so the mode and the rules can change without touching the prompt."""

    def __init__(
        self,
        root: Path,
        mode: Mode,
        allow: list[str],
        deny: list[str],
        protected: list[Path],
        home: Path,
        sandbox: Callable[[], bool],
        yes: bool = False,
    ) -> None:
        self.mode = mode
        self.allow = allow
        self._deny, self._sandbox, self._yes = deny, sandbox, yes
        self._paths = Paths(root, home, protected, allow, deny)

    def judge(self, access: Access) -> Verdict:
        """Allow, ask about or deny one call."""
        self._paths.allow = self.allow
        verdict = self._judge(access)
        return _ALLOW if self._yes and verdict.action == "ask" else verdict

    def hides(self, path: Path) -> bool:
        """Whether a search must leave this file's content out: a likely secret, or denied for reading."""
        self._paths.allow = self.allow
        return self._paths.hides(str(self._paths.root / path))

    @property
    def _refuses_changes(self) -> bool:
        return self.mode in ("plan", "readonly")

    def _judge(self, access: Access) -> Verdict:
        deny = rules_for(self._deny, access)
        if whole := next((rule for rule in deny if not rule.pattern), None):
            return _denied(whole)
        match access.kind:
            case "read" | "edit":
                return self._judge_path(access.kind, access.subject)
            case "shell":
                return self._judge_command(access, deny)
            case "fetch":
                return self._judge_host(access, deny)
            case "tool":
                return self._judge_tool(access)
            case "free":
                return _ALLOW

    def _judge_path(self, use: Use, path: str) -> Verdict:
        if rule := self._paths.denial(use, path):
            return _denied(rule)
        if use == "edit" and self._refuses_changes:
            return self._refused("files cannot be changed")
        guard = self._paths.guard(path)
        if (not guard and (use == "read" or self.mode == "accept-edits")) or self._paths.allows(use, path):
            return _ALLOW
        shown = self._paths.show(path)
        return _ask([f"{shown} {guard}" if guard else f"it changes {shown}"], [self._paths.rule_for(use, path)])

    def _judge_command(self, access: Access, deny: list[Rule]) -> Verdict:
        # Path rules count too, since they bind a command's arguments.
        if self._yes and self.mode == "ask" and not deny and not any(map(_is_about_paths, self._deny)):
            return _ALLOW
        from keepwarm.permissions.commands import Review  # loads the parser

        review = Review(access.subject, access.cwd, self._paths, rules_for(self.allow, access), deny)
        if review.denial:
            return _denied(review.denial)
        if self._refuses_changes and not review.read_only:
            return self._refused("only simple commands that are known to be read-only can run")
        if not review.questions:
            return _ALLOW
        contained = not access.unsandboxed and all(question.containable for question in review.questions)
        if self.mode == "accept-edits" and contained and self._sandbox():
            return Verdict("allow", sandboxed=True)
        return _ask([each.reason for each in review.questions], [each.rule for each in review.questions])

    def _judge_host(self, access: Access, deny: list[Rule]) -> Verdict:
        host = access.subject.lower()
        name, _, port = host.rpartition(":")
        bare = (name if port.isdigit() else host).rstrip(".")
        if rule := next((rule for rule in deny if matches(rule.pattern, host) or matches(rule.pattern, bare)), None):
            return _denied(rule)
        if any(matches(rule.pattern, host) for rule in rules_for(self.allow, access)):
            return _ALLOW
        return _ask([f"it contacts {host}"], ["" if "*" in host else f"fetch({host})"])

    def _judge_tool(self, access: Access) -> Verdict:
        if self._refuses_changes and not access.read_only:
            return self._refused(f"{access.tool} cannot run, since it may change things")
        if rules_for(self.allow, access):
            return _ALLOW
        plain = access.tool.replace("_", "").replace("-", "").replace(".", "").isalnum()
        return _ask([f"no rule allows {access.tool}"], [access.tool if plain else ""])

    def _refused(self, what: str) -> Verdict:
        instead = "present your plan" if self.mode == "plan" else "describe the change instead"
        return Verdict("deny", f"In {self.mode} mode {what}. Use read and search, and {instead}.")


def _is_about_paths(rule: str) -> bool:
    return parse_rule(rule).name in ("read", "edit")


def _denied(rule: Rule) -> Verdict:
    return Verdict(
        "deny", f"The rule {rule.text} in permissions.deny forbids this. Go on without it, or tell the user."
    )


def _ask(reasons: list[str], rules: list[str]) -> Verdict:
    """Offer rules only if together they settle the whole call."""
    reason = "; ".join(list(dict.fromkeys(reasons))[:3])
    return Verdict("ask", f"This needs approval: {reason}.", tuple(dict.fromkeys(rules)) if all(rules) else ())
