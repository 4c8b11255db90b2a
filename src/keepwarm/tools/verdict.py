"""The few words of a command's result that its stub keeps."""

import re

from keepwarm import regex
from keepwarm.workspace.text import clip

_LAST_LINES = 15  # that are looked at
_LONGEST = 80
# The likeliest first: a count of tests or errors, and then any word for how things went.
_VERDICTS = (
    regex.lazy(r"\b\d+ (?:tests? )?(?:passed|failed|passing|failing|failures?|errors?|problems?)\b|Tests run: \d"),
    regex.lazy(r"^\W*(?:ok|pass(?:ed)?|fail(?:ed)?|error|fatal|success|build \w+)\b|\w(?:Error|Exception)\b", re.I),
)


def gist(status: int | None, output: str) -> str:
    """As in `exit 1, "2 failed, 41 passed"`. `status` is None after a timeout."""
    ending = "timed out" if status is None else f"exit {status}"
    lines = [line[:1_000].strip("=-_*# \t") for line in output.rstrip().rsplit("\n", _LAST_LINES)[-_LAST_LINES:]]
    newest_first = [line for line in reversed(lines) if line]
    candidates: list[str] = []
    for verdict in _VERDICTS:
        candidates += filter(verdict.search, newest_first)
    if status != 0:
        candidates += newest_first  # a failure's last words are mostly its cause
    if not candidates:
        return ending
    return f'{ending}, "{clip(" ".join(candidates[0].split()), _LONGEST)}"'
