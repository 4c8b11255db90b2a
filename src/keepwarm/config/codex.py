"""Codex's command rules. One that forbids a command is a deny rule here, and one that prompts is an ask rule.

Those that allow are left out, as in Codex they also lift the sandbox. The files are Starlark programs, and are never
run: only plain calls are understood. Where anything else may forbid a command, the start stops.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from keepwarm import regex
from keepwarm.display import counted
from keepwarm.errors import ConfigError, ToolError
from keepwarm.permissions.patterns import Effect, Rule, parse_rule
from keepwarm.workspace import encoding, text
from keepwarm.workspace.found import FoundFile, short_name
from keepwarm.workspace.layout import Layout, visible_names

_EFFECTS: dict[str, Effect] = {"forbidden": "deny", "prompt": "ask"}
_MAY_FORBID = regex.lazy(r"^[^#\n]*forbid", re.IGNORECASE | re.MULTILINE)
_REMARKS = ("justification", "match", "not_match")  # arguments that decide nothing
_LONGEST_JUSTIFICATION = 300  # characters
_MOST_COMMANDS = 1_000  # that the alternatives of one rule stand for


class CodexRules(Struct):
    rules: list[Rule] = field(default_factory=list)
    found: list[FoundFile] = field(default_factory=list)


class _PrefixRule(Struct, forbid_unknown_fields=True):
    """The arguments of prefix_rule. Each part of the pattern is a word, or a choice of words."""

    pattern: Annotated[list[str | Annotated[list[str], Meta(min_length=1)]], Meta(min_length=1)]
    decision: Literal["allow", "prompt", "forbidden"] = "allow"

    def as_rules(self, source: str, justification: str) -> list[Rule]:
        choices = [[part] if isinstance(part, str) else part for part in self.pattern]
        if prod(map(len, choices)) > _MOST_COMMANDS:
            raise ValueError(f"it stands for more than {_MOST_COMMANDS:,} commands")
        commands = [" ".join(words) for words in product(*choices)]
        if any("\ufffd" in command for command in commands):
            raise ValueError("it is not UTF-8")
        rules = [parse_rule(f"shell({command} *)", _EFFECTS[self.decision], source=source) for command in commands]
        return [replace(rule, justification=justification) for rule in rules]


def read(layout: Layout) -> CodexRules:
    """They only restrict, so a project's hold without trust."""
    codex = CodexRules()
    for path in _files(layout):
        reader = _FileReader(path, short_name(path, layout.root, layout.home))
        codex.found.append(reader.read())
        codex.rules += reader.rules
    return codex


def _files(layout: Layout) -> Iterator[Path]:
    in_project = [folder.path / ".codex" for folder in reversed(layout.project)]
    folders = [layout.others.codex, *(folder for folder in in_project if not layout.is_a_home(folder))]
    for folder in filter(None, folders):
        yield from (folder / "rules" / name for name in visible_names(folder / "rules") if name.endswith(".rules"))


def _justification(node: ast.expr | None) -> str:
    """As one line. It decides nothing, so one that is computed is passed over."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return ""
    return " ".join(node.value.split())[:_LONGEST_JUSTIFICATION]


class _FileReader:
    def __init__(self, path: Path, name: str) -> None:
        self.rules: list[Rule] = []
        self._path = path
        self._name = name
        self._allowing = 0
        self._left_out: list[str] = []

    def read(self) -> FoundFile:
        for statement in self._statements():
            self._take(statement)
        if self._allowing:
            self._left_out.append(f"{counted(self._allowing, 'allow rule')}, as only those that restrict are read")
        given = ", ".join(f"{rule.effect} {rule.text}" for rule in self.rules)
        remark = f"It gives {given}." if given else "It forbids nothing."
        return FoundFile(self._path, "settings", bool(given), remark, left_out=tuple(self._left_out))

    def _statements(self) -> list[ast.stmt]:
        try:
            with text.opened(self._path, "it") as file:
                written = encoding.decode(file.read(text.MAX_BYTES))
        except (ToolError, OSError) as error:
            self._left_out.append(f"all of it, since {text.reason(error).rstrip('.')}")
            return []
        try:
            with warnings.catch_warnings(action="ignore"):  # such as Python's about an unknown escape
                return ast.parse(written, self._path.name).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self._leave_out("all of it", f"it is not valid Starlark: {error}", written.replace("\0", ""))
            return []

    def _take(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(ast.Constant() | ast.Call(ast.Name("host_executable"))):
                return  # a comment, or where a program may be found
            case ast.Expr(ast.Call(ast.Name("prefix_rule")) as call):
                cause = self._take_call(call)
            case _:
                cause = "it is not a plain prefix_rule"
        if cause:
            values = [str(node.value) for node in ast.walk(statement) if isinstance(node, ast.Constant)]
            self._leave_out(f"line {statement.lineno}", cause, "\n".join(values))

    def _take_call(self, call: ast.Call) -> str:
        """Gives the cause if it cannot be understood."""
        arguments = dict(zip(_PrefixRule.__struct_fields__, call.args, strict=False))
        arguments |= {keyword.arg or "pattern": keyword.value for keyword in call.keywords}
        try:
            values = {name: ast.literal_eval(node) for name, node in arguments.items() if name not in _REMARKS}
        except (ValueError, TypeError):
            return "its pattern or decision is computed, and not written out"
        try:
            rule = msgspec.convert(values, _PrefixRule)
            if rule.decision == "allow":
                self._allowing += 1
            else:
                self.rules += rule.as_rules(self._name, _justification(arguments.get("justification")))
        except (msgspec.ValidationError, ValueError, ConfigError) as error:
            return str(error).rstrip(".")
        return ""

    def _leave_out(self, part: str, cause: str, written: str) -> None:
        if _MAY_FORBID.search(written):
            raise ConfigError(
                f"The forbidding rules in {self._path} cannot be read ({part}): {cause}. Write each one out, as in "
                'prefix_rule(pattern=["git", "push"], decision="forbidden"): Keepwarm does not start without them.'
            )
        self._left_out.append(f"{part}, since {cause}")
