"""Taking all content out of a case, so that its page can be shared."""

import re
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from keepwarm.doctor.case import Case
from keepwarm.doctor.findings import Row
from keepwarm.doctor.prompts import SETTINGS
from keepwarm.prompt.history import Cause
from keepwarm.store.records import Source

# A path is kept as far as the dialects name its keys. Any other key may be the user's own.
_ENVELOPE = {"model", "instructions", "system", "messages", "content", "output", "summary", "tool_calls", "tools"}
_ENVELOPE |= {"function", "name", "description", "role", "id", "call_id", "text", "reasoning_content", "signature"}
_ENVELOPE |= {"input", "input_schema", "parameters", "arguments"}
_ENVELOPE |= {key for paths in SETTINGS.values() for path in paths for key in path.split(".")}
_FREE = re.compile(r"(\.input|input_schema|parameters|chat_template_kwargs|format)$")  # all below these is theirs


def redact(case: Case, rows: Sequence[Row]) -> list[Row]:
    """Changes the case, and returns the rows. Figures, times, causes and the names of models stay."""
    for index, miss in enumerate(case.misses):
        path = miss.path and _without_own_keys(miss.path)
        detail = "" if miss.cause == "declared" and miss.detail not in get_args(Cause) else miss.detail
        case.misses[index] = replace(miss, path=path, detail=detail, lead="", before="", after="")
    for tenant in (*case.context.largest(), *case.context.repeated()):
        tenant.about = tenant.path
    projects = dict.fromkeys(row.project for row in rows if row.project)
    names = {project: f"project {number}" for number, project in enumerate(projects, 1)}
    known = get_args(Source)
    return [
        replace(row, project=names.get(row.project, ""), source=row.source if row.source in known else "other")
        for row in rows
    ]


def _without_own_keys(path: str) -> str:
    kept = ""
    for step in re.findall(r"\[\d+]|\.?[^.\[]+|.", path):
        if _FREE.search(kept) or not (re.fullmatch(r"\[\d+]", step) or step.removeprefix(".") in _ENVELOPE):
            return f"{kept}…"
        kept += step
    return kept
