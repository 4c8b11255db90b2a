"""The spellings that take more than a new name. Each changes a call's arguments in place."""

import re
import shlex
from typing import Any, Literal

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json
from keepwarm.tools.spelling.forms import Spelling, put, take
from keepwarm.tools.spelling.values import decoded

_ONE_EDIT = Spelling(
    renamed={
        "old_string": "old",
        "oldString": "old",
        "oldText": "old",
        "new_string": "new",
        "newString": "new",
        "newText": "new",
        "replace_all": "all",
        "replaceAll": "all",
    }
)
_ONE_QUESTION = Spelling(renamed={"multiSelect": "multiple"}, ignored=("header", "id", "custom"))
_ONE_OPTION = Spelling(renamed={"preview": "example"})
_OUTPUT_MODES = {"content": "lines", "files_with_matches": "files", "count": "counts"}
_ENDINGS_OF_TYPE = {  # ripgrep's types, as far as they are common
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h",
    "csharp": "cs",
    "css": "css,scss",
    "go": "go",
    "html": "html,htm",
    "java": "java",
    "js": "js,jsx,mjs,cjs,vue",
    "json": "json",
    "kotlin": "kt,kts",
    "markdown": "md,markdown,mdx",
    "md": "md,markdown,mdx",
    "php": "php",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "sql": "sql",
    "swift": "swift",
    "toml": "toml",
    "ts": "ts,tsx,mts,cts",
    "typescript": "ts,tsx,mts,cts",
    "yaml": "yaml,yml",
}
_SURELY_SECONDS = 1_000  # less would be a timeout of under a second
_SURELY_MILLISECONDS = 10_000  # this or more would be a timeout of hours
_BLOCKING_WAIT = 30_000  # milliseconds, as in Claude Code


class _Step(Struct, frozen=True):
    content: str = ""
    step: str = ""
    status: Literal["pending", "in_progress", "completed", "cancelled"] = "pending"


def read_range(arguments: Json) -> None:
    if arguments.get("end") in (-1, "-1"):  # the last line
        del arguments["end"]
    if pages := take(arguments, "pages", str):
        _page_range(arguments, pages)
    limit = take(arguments, "limit", int)
    if not limit:
        return
    start = take(arguments, "start", int) or 1
    if start < 0 or limit < 0:
        raise ToolError("Not run: lines are counted from the top, from 1. Give start and end.")
    arguments["start"] = start
    put(arguments, "end", start + limit - 1, "limit")


def _page_range(arguments: Json, pages: str) -> None:
    found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", pages.replace(" ", ""))
    if not found or not str(arguments.get("path")).lower().endswith(".pdf"):
        raise ToolError("Not run: `pages` is one page of a PDF, or one range such as 3-5. Give start and end.")
    put(arguments, "start", int(found[1]), "pages")
    put(arguments, "end", int(found[2] or found[1]), "pages")


def edits(arguments: Json) -> None:
    _respell(arguments, _ONE_EDIT)
    _respell_each(arguments, "edits", _ONE_EDIT)


def edit_as_creation(arguments: Json) -> Json | None:
    """The arguments of write, for an edit whose old text is empty: Claude Code and OpenCode create a file so."""
    others = arguments.keys() - {"path", "old", "new", "all", "then"}
    if arguments.get("old") != "" or not arguments.get("new") or others:
        return None
    kept = {key: arguments[key] for key in ("path", "then") if key in arguments}
    return kept | {"content": arguments["new"], "only_new": True}


def command(arguments: Json) -> None:
    if isinstance(arguments.get("command"), list):
        arguments["command"] = _as_script(take(arguments, "command", list[str]) or [])
    milliseconds = take(arguments, "timeout_ms", float)
    if milliseconds is not None:
        put(arguments, "timeout", milliseconds / 1000, "timeout_ms")
    if take(arguments, "tty", bool):
        arguments["tty"] = True
    permissions = take(arguments, "sandbox_permissions", str)
    if permissions == "require_escalated":
        put(arguments, "unsandboxed", True, "sandbox_permissions")
    elif permissions not in (None, "", "use_default"):
        raise ToolError("Not run: a command runs in the sandbox or outside it. For outside, give unsandboxed=true.")


def _as_script(argv: list[str]) -> str:
    match argv:
        case [program, "-c" | "-lc", script] if program.rpartition("/")[2] in ("bash", "sh"):
            return script
        case [only] if " " in only:  # a whole command line, in a list
            return only
    return shlex.join(argv)


def timeout_of_either_unit(arguments: Json) -> None:
    """pi's `bash` counts seconds, and OpenCode's milliseconds. Only OpenCode's has a description or a workdir."""
    timeout = take(arguments, "timeout", float)
    if timeout is None:
        return
    is_opencodes = "description" in arguments or "workdir" in arguments
    if timeout < _SURELY_SECONDS:
        arguments["timeout"] = timeout
    elif is_opencodes or timeout >= _SURELY_MILLISECONDS:
        put(arguments, "timeout_ms", timeout, "timeout")
    else:
        raise ToolError(
            f"Not run: a timeout of {timeout:g} could be seconds or milliseconds. Call shell, which takes seconds."
        )


def search_options(arguments: Json) -> None:
    is_literal = take(arguments, "literal", bool)
    ignores_case = take(arguments, "ignoreCase", bool)
    pattern = arguments.get("pattern")
    if pattern and is_literal:
        pattern = arguments["pattern"] = re.sub(r"[][(){}.*+?|^$\\]", r"\\\g<0>", str(pattern))
    if pattern and ignores_case:
        arguments["pattern"] = f"(?i){pattern}"
    if mode := take(arguments, "output_mode", str):
        put(arguments, "show", _OUTPUT_MODES.get(mode, mode), "output_mode")
    if kind := take(arguments, "type", str):
        if kind not in _ENDINGS_OF_TYPE or arguments.get("glob"):
            raise ToolError(f"Not run: the type {kind!r} cannot be honoured here. Choose the files with one glob.")
        endings = _ENDINGS_OF_TYPE[kind]
        arguments["glob"] = f"*.{{{endings}}}" if "," in endings else f"*.{endings}"


def pattern_as_glob(arguments: Json) -> None:
    if pattern := take(arguments, "pattern", str):
        put(arguments, "glob", pattern, "pattern")


def one_folder(arguments: Json) -> None:
    arguments["show"] = "folder"
    if ignored := take(arguments, "ignore", list[str]):
        excluded = ",".join(f"!{glob}" for glob in ignored)
        put(arguments, "glob", f"{{{excluded}}}" if len(ignored) > 1 else excluded, "ignore")


def todos(arguments: Json) -> None:
    if "todos" not in arguments:
        return
    arguments["todos"] = decoded(arguments["todos"])
    steps = take(arguments, "todos", list[_Step]) or []
    items = []
    ticked = []
    for index, step in enumerate(steps):
        text = step.content or step.step
        if not text:
            raise ToolError(f"Not run: item {index + 1} has no text. Give items, a list of strings, and done.")
        items.append(f"{text} (cancelled)" if step.status == "cancelled" else text)
        if step.status in ("completed", "cancelled"):
            ticked.append(index)
    put(arguments, "items", items, "todos")
    if ticked == list(range(len(ticked))):
        put(arguments, "done", len(ticked), "todos")
    else:
        arguments["ticked"] = ticked


def blocks_by_default(arguments: Json) -> None:
    arguments.setdefault("block", True)


def job_wait(arguments: Json) -> None:
    milliseconds = take(arguments, "yield_time_ms", float)
    if "block" in arguments:
        timeout = take(arguments, "timeout", float)
        if take(arguments, "block", bool):
            milliseconds = _BLOCKING_WAIT if timeout is None else timeout
    if milliseconds:
        put(arguments, "wait", milliseconds / 1000, "timeout")


def job_stop(arguments: Json) -> None:
    put(arguments, "stop", True, "the tool's name")


def questions(arguments: Json) -> None:
    _respell(arguments, _ONE_QUESTION)
    _respell_each(arguments, "options", _ONE_OPTION)
    for question in _respell_each(arguments, "questions", _ONE_QUESTION):
        _respell_each(question, "options", _ONE_OPTION)


def selected_tools(arguments: Json) -> None:
    if isinstance(arguments.get("query"), str):
        arguments["query"] = arguments["query"].removeprefix("select:")


def _respell(arguments: Json, spelling: Spelling) -> None:
    respelled = spelling.applied(arguments)
    arguments.clear()
    arguments.update(respelled)


def _respell_each(arguments: Json, key: str, spelling: Spelling) -> list[Json]:
    """Respell the objects in a list, and give them. Anything else is left for the tool to explain."""
    items: Any = decoded(arguments.get(key))
    if isinstance(items, dict):
        items = [items]
    if not isinstance(items, list):
        return []
    arguments[key] = [spelling.applied(item) if isinstance(item, dict) else item for item in items]
    return [item for item in arguments[key] if isinstance(item, dict)]
