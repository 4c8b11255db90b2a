"""The files that a message names: images by their path, and text files by @path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from keepwarm.agent.views import ATTACHMENT, Attached
from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt.admit import disarm
from keepwarm.tools.base import Workspace
from keepwarm.workspace import documents, images

_LONGEST = 16_000  # bytes; the user's words are never folded, so a larger file is better read in parts
# As typed, or as a terminal writes a dropped file: in quotes, or with its spaces escaped.
_WORD = re.compile(r"""(?<![^\s(])(@?)(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\.|[^\s\\(])+))""")


def attached(typed: str, workspace: Workspace) -> Attached:
    added = ""
    pictures = []
    reports = []
    for name, path in _named(typed, workspace):
        try:
            if (
                workspace.policy.hides(path)
                or workspace.policy.judge(Access("read", "read", str(path))).action == "deny"
            ):
                raise ToolError(f"{name} is a likely secret, or denied by a rule.")
            if images.looks_like_image(path):
                picture = images.load(path, name)
                pictures.append(picture.image)
                reports.append(f"Attached the image {name}{picture.remark}")
            elif path.suffix.lower() == ".pdf":
                reports.append(f"{name} is a PDF, so the model will read the pages that it needs")
            elif path.stat().st_size > _LONGEST:
                reports.append(f"{name} is long, so the model will read what it needs")
            else:
                file = documents.load(path, name)
                added += f'{ATTACHMENT}"{name}">\n{disarm(file.text).rstrip()}\n</attached-file>'
                size = "1 line" if len(file.lines) == 1 else f"{len(file.lines):,} lines"
                reports.append(f"Attached {name} ({size})")
        except ToolError as error:
            reports.append(f"Not attached: {error}")
    return Attached(added, tuple(pictures), tuple(reports))


def _named(typed: str, workspace: Workspace) -> Iterator[tuple[str, Path]]:
    """Each file once, with its name as it was typed."""
    seen = set()
    for at, double, single, bare in _WORD.findall(typed):
        name = double or single or re.sub(r"\\(.)", r"\1", bare).rstrip(".,;:!?)")
        if not name or "\0" in name:
            continue
        path = workspace.path(name)
        if path not in seen and os.path.isfile(path) and (at or images.looks_like_image(path)):
            seen.add(path)
            yield name, path
