"""Whether a change has brought a syntax error into a file. An error that was there before is no news."""

import ast
import json
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from msgspec import Struct

from keepwarm.sequences import compare
from keepwarm.workspace import outline
from keepwarm.workspace.outline import Grammar

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST = 1_000_000  # characters; a larger file is not checked
_MOST_OLD_ERRORS = 3  # past this, a parser's recovery says nothing reliable about one more
_SHELL = Grammar("bash", "", "")
_GRAMMARS = outline.GRAMMARS | {".sh": _SHELL, ".bash": _SHELL}
# Macros mislead the grammar here, so a file must once have passed it to be judged by it.
_WITH_MACROS = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx")


class Fault(Struct, frozen=True):
    line: int
    what: str
    last_line: int = 0  # of the part that could not be parsed, where a parser gives one


def new_fault(name: str, before: str | None, after: str) -> Fault | None:
    """`before` is None for a new file. None also for a kind of file that is not known."""
    suffix = PurePath(name).suffix.lower()
    if len(after) > _LONGEST or (before is None and suffix in _WITH_MACROS):
        return None
    if suffix in (".json", ".toml", ".yaml", ".yml"):
        fault = _data_fault(suffix, after)
        return fault if fault and not (before and _data_fault(suffix, before)) else None
    if suffix in (".py", ".pyi"):
        return _new_python_fault(before or "", after)
    if suffix in _GRAMMARS:
        return _new_grammar_fault(_GRAMMARS[suffix], before or "", after)
    return None


def _new_python_fault(before: str, after: str) -> Fault | None:
    error = _python_error(after)
    if error is None:
        return None
    grammar = _GRAMMARS[".py"]
    if _python_error(before):
        return _new_grammar_fault(grammar, before, after)
    # The project's Python may be newer than ours. The grammar knows the new forms, but is lax about indentation.
    if isinstance(error, IndentationError) or _grammar_faults(grammar, after):
        return Fault(error.lineno or 1, error.msg)
    return None


def _python_error(source: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


def _new_grammar_fault(grammar: Grammar, before: str, after: str) -> Fault | None:
    faults = _grammar_faults(grammar, after)
    if not faults:
        return None
    old = _grammar_faults(grammar, before)
    if not old:
        return faults[0]
    if len(old) > _MOST_OLD_ERRORS or len(faults) <= len(old):
        return None
    changed = [run.new for run in compare(before.split("\n"), after.split("\n")) if not run.same]
    for fault in faults:
        if any(lines.start <= fault.last_line and fault.line <= lines.stop + 1 for lines in changed):
            return fault
    return None


def _grammar_faults(grammar: Grammar, source: str) -> list[Fault]:
    from tree_sitter import Parser

    tree = Parser(outline.language(grammar)).parse(source.encode())
    return [_as_fault(node) for node in _broken(tree.root_node)]


def _broken(root: "Node") -> Iterator["Node"]:
    """The innermost nodes that could not be parsed, in order."""
    waiting = [root] if root.has_error else []
    while waiting:
        node = waiting.pop()
        inner = [child for child in node.children if child.has_error]
        if inner:
            waiting += reversed(inner)
        else:
            yield node


def _as_fault(node: "Node") -> Fault:
    first = node.start_point.row + 1
    last = node.end_point.row + 1
    if node.is_missing:
        return Fault(first, f"{node.type!r} is missing", last)
    return Fault(first, f"lines {first}-{last} cannot be parsed" if last > first else "it cannot be parsed", last)


def _data_fault(suffix: str, source: str) -> Fault | None:
    if not source.strip():
        return None
    try:
        if suffix == ".json":
            return _json_fault(source)
        return _toml_fault(source) if suffix == ".toml" else _yaml_fault(source)
    except (RecursionError, ValueError):
        return None


def _json_fault(source: str) -> Fault | None:
    try:
        json.loads(source)
    except json.JSONDecodeError as error:
        is_comment = source.startswith(("//", "/*"), error.pos)  # many tools allow those
        return None if is_comment else Fault(error.lineno, error.msg)
    return None


def _toml_fault(source: str) -> Fault | None:
    try:
        tomllib.loads(source)
    except tomllib.TOMLDecodeError as error:
        what, _, place = str(error).rpartition(" (at ")
        line = place.removeprefix("line ").partition(",")[0]
        return Fault(int(line) if line.isdecimal() else source.rstrip("\n").count("\n") + 1, what)
    return None


def _yaml_fault(source: str) -> Fault | None:
    import yaml

    if "{{" in source.replace("${{", "") or "{%" in source:  # a template is YAML only once it is filled in
        return None
    try:
        list(yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.MarkedYAMLError as error:
        return Fault(error.problem_mark.line + 1 if error.problem_mark else 1, error.problem or "it cannot be parsed")
    except yaml.YAMLError:
        pass
    return None
