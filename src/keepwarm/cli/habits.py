"""What to tell someone who types another agent's flag or command."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from keepwarm import regex

_OURS = {
    "--output-format": "--json, whose last line is the result",
    "--output-last-message": "> FILE",
    "-o": "> FILE",
    "--json-schema": "--output-schema FILE",
    "--input-format": "--input jsonl",
    "--fallback-model": "KEEPWARM_FALLBACK=PROVIDER:MODEL",
    "--system-prompt-file": '--system-prompt "$(cat FILE)"',
    "--append-system-prompt-file": '--append-system-prompt "$(cat FILE)"',
    "--allowedTools": "--allow RULE",
    "--allowed-tools": "--allow RULE",
    "--disallowedTools": "--deny RULE",
    "--disallowed-tools": "--deny RULE",
    "--permission-mode": "--mode",
    "--sandbox": "--mode readonly or --mode accept-edits",
    "--ask-for-approval": "--mode or --yes",
    "--full-auto": "--mode accept-edits",
    "--dangerously-skip-permissions": "--yes",
    "--dangerously-bypass-approvals-and-sandbox": "--yes",
    "--yolo": "--yes",
    "--last": "--continue",
    "--no-session-persistence": "--no-session",
    "--ephemeral": "--no-session",
    "--max-turns": "--max-steps N",
    "--max-budget-usd": "--max-cost USD",
    "--image": "the image's path in the prompt",
    "-i": "the image's path in the prompt",
    "--verbose": "--json, which prints every event",
    "--cd": "cd FOLDER before the command",
    "-C": "cd FOLDER before the command",
    "-s": "--mode readonly or --mode accept-edits",
    "-a": "--mode or --yes",
    "--mcp-config": "a .mcp.json, or `keepwarm mcp add`",
    "--settings": "a KEEPWARM_* variable",
    "--config": "a KEEPWARM_* variable",
}
_TOOL = "Bash|Read|Edit|MultiEdit|NotebookEdit|Write|Grep|Glob|WebFetch|WebSearch|Task|Agent|Skill"
_RULE = rf"(?:(?i:{_TOOL}|shell|fetch|search)\(.*\)|{_TOOL}|shell|edit|fetch|mcp__[\w*-]+)"
_RULES = rf"{_RULE}(?:,{_RULE})*+"
_CODEX_SETTING = regex.lazy(r"(?:model|sandbox|approval_policy|features\.|mcp_servers\.)[\w.-]*=\S+")


def advice_on_flags(unknown: Sequence[str]) -> list[str]:
    """A sentence for each flag that has another name here."""
    flags = dict.fromkeys(word.partition("=")[0] for word in unknown)
    return [f"In place of {flag}, use {_OURS[flag]}." for flag in flags if flag in _OURS]


def mistaken_for_a_prompt(argv: Sequence[str]) -> str:
    """Advice on words that another agent would act on, and that would be sent to the model. Empty if none are."""
    if list(argv) == ["resume"]:
        return "There is no command resume. Use --resume to pick a session, or --continue for the latest."
    has_quoted_prompt = any(" " in word for word in argv[1:])
    if has_quoted_prompt and argv[0] == "exec":
        return 'There is no command exec. Use -p for one turn: keepwarm -p "explain this project".'
    for flag, value in pairwise(argv):
        if flag == "-c" and _CODEX_SETTING.fullmatch(value):
            return f"Here -c means --continue, so it cannot set {value}. Use a flag or a KEEPWARM_* variable."
    for flag, after_value in zip(argv, argv[2:], strict=False):
        if _is_a_further_value(flag, after_value):
            return f"{flag} takes one value, so {after_value} would be part of the prompt. Repeat {flag} before it."
    return ""


def _is_a_further_value(flag: str, word: str) -> bool:
    """Claude Code's flags for rules and folders take several values."""
    if flag in ("--allow", "--deny"):
        return re.fullmatch(_RULES, word) is not None
    return flag == "--add-dir" and "/" in word and os.path.isdir(word)
