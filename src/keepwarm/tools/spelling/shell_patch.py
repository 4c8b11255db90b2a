"""`apply_patch` as a shell command, which is how Codex's models often call it. There is no such program."""

import re
import shlex

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json

_NAME = r"apply_?patch"
_CD = r"""(?:cd[ \t]+(?P<cd>'[^'\n]+'|"[^"$`\\\n]+"|[\w./@+][\w./@+-]*)[ \t]*&&\s*)?"""
_HERE = r"""<<[ \t]*(?P<quote>['"]?)(?P<end>\w+)(?P=quote)"""
_THEN = r"[ \t]*(?:&&(?P<then>[^\n]+))?\n"
_OPENINGS = (
    regex.lazy(rf"\s*{_CD}{_NAME}[ \t]*{_HERE}{_THEN}"),
    regex.lazy(rf"\s*{_CD}cat[ \t]*{_HERE}[ \t]*\|[ \t]*{_NAME}{_THEN}"),
)
_AS_ARGUMENT = regex.lazy(rf"\s*{_CD}{_NAME}[ \t]+(?P<patch>['\"]\s*\*\*\* Begin Patch.*)", re.DOTALL)
_AMONG_OTHERS = regex.lazy(rf"(?:^|[;&|(])[ \t]*{_NAME}[ \t]*\Z", re.MULTILINE)


def as_patch(arguments: Json) -> Json | None:
    """The arguments of apply_patch, if those of shell stand for such a call."""
    command = arguments.get("command")
    if not isinstance(command, str) or "*** Begin Patch" not in command:
        return None
    patch = _here_document(command) or _quoted(command)
    if patch is None:
        if _AMONG_OTHERS.search(command.partition("<<")[0]):
            raise ToolError("Not run: apply_patch must begin its command, after one cd at most. Call it on its own.")
        return None
    options = {key: value for key, value in arguments.items() if value and key not in ("command", "tty")}
    if "workdir" in options:
        patch["workdir"] = options.pop("workdir")
    if "then" not in patch:
        return patch
    if "timeout" in options:
        patch["timeout"] = options.pop("timeout")
    if options:
        raise ToolError(f"Not run: `{min(options)}` cannot reach a command after apply_patch. Make two calls.")
    return patch


def _here_document(command: str) -> Json | None:
    """Its text is taken as it stands, even where bash would expand it."""
    opening = next(filter(None, (pattern.match(command) for pattern in _OPENINGS)), None)
    if opening is None:
        return None
    rest = command[opening.end() :]
    text, *after = re.split(rf"^{opening['end']}[ \t]*$", rest, maxsplit=1, flags=re.MULTILINE)
    patch = {"input": text, "cd": _folder(opening)}
    if then := "\n".join([opening["then"] or "", *after]).strip():
        patch["then"] = then
    return patch


def _quoted(command: str) -> Json | None:
    found = _AS_ARGUMENT.fullmatch(command)
    if found is None:
        return None
    try:
        (text,) = shlex.split(found["patch"])
    except ValueError:
        raise ToolError("Not run: the patch is not one quoted word. Give it in a here-document.") from None
    return {"input": text, "cd": _folder(found)}


def _folder(found: re.Match[str]) -> str:
    return shlex.split(found["cd"])[0] if found["cd"] else "."
