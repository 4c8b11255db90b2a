"""Whether a change has brought a syntax error into a file. An error that was there before is no news."""

import ast
import json
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from msgspec import Struct

from keepwarm import regex
from keepwarm.sequences import compare
from keepwarm.workspace import outline
from keepwarm.workspace.outline import Grammar

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST = 1_000_000  # characters; a larger file is not checked
_MOST_OLD_ERRORS = 3  # past this, a parser's recovery says nothing reliable about one more
_MOST_LINES_AMONG_MACROS = 3  # a longer fault in a file with old ones may be one of those, grown
_SHELL = Grammar("bash", "", "")
_GRAMMARS = outline.GRAMMARS | {".sh": _SHELL, ".bash": _SHELL}
# Macros mislead the grammar here, so a new file is not judged by it.
_WITH_MACROS = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx")
_CONDITIONAL = regex.lazy(r"\s*#\s*(?:if|el|endif)")
# A macro may stand for a loop's head or a whole statement, and so need no semicolon.
_MACRO_STATEMENT = regex.lazy(
    r"\s*(?:[A-Z][A-Z\d_]+\b(?!\s*\*)|\w*(?i:for_?each)\w*\s*\(|(?!if|for|while|switch)\w+\s*\(.*\)\s*\{)"
)


class Fault(Struct, frozen=True):
    line: int
    what: str
    last_line: int = 0  # of the part that could not be parsed, where a parser gives one
    is_in_block: bool = False  # of C statements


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
    if suffix in _WITH_MACROS:
        return _new_fault_among_macros(_GRAMMARS[suffix], before or "", after)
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
        if any(_touches(fault, lines) for lines in changed):
            return fault
    return None


def _new_fault_among_macros(grammar: Grammar, before: str, after: str) -> Fault | None:
    """Sound C often has places that the grammar cannot parse. So each change is judged by its own surroundings."""
    faults = _grammar_faults(grammar, after)
    if not faults:
        return None
    old = _grammar_faults(grammar, before)
    lines = after.split("\n")
    changes = [run for run in compare(before.split("\n"), lines) if not run.same]
    if any(_CONDITIONAL.match(lines[index]) for run in changes for index in run.new):
        return None  # its branches may each hold half of a statement
    faults = [fault for fault in faults if not _may_be_a_macro(fault, lines)]
    if not old:
        return faults[0] if faults else None
    for run in changes:
        if any(_touches(fault, run.old) for fault in old):
            continue
        for fault in faults:
            # Outside of functions, macros stand for attributes and whole declarations.
            is_plain = fault.is_in_block and fault.last_line - fault.line <= _MOST_LINES_AMONG_MACROS
            if is_plain and _touches(fault, run.new):
                return fault
    return None


def _may_be_a_macro(fault: Fault, lines: list[str]) -> bool:
    return any(map(_MACRO_STATEMENT.match, lines[fault.line - 1 : fault.line]))


def _touches(fault: Fault, indexes: range) -> bool:
    """Whether it is in these lines, which count from 0, or in one next to them."""
    return indexes.start <= fault.last_line and fault.line <= indexes.stop + 1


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
        what = f"{node.type!r} is missing"
    else:
        what = f"lines {first}-{last} cannot be parsed" if last > first else "it cannot be parsed"
    block = node.parent
    while block and block.type != "compound_statement":
        block = block.parent
    return Fault(first, what, last, is_in_block=block is not None)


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
