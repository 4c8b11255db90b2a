"""The files that a message names: images by their path, and text files by @path."""

import os
import re
from collections.abc import Callable

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Image
from keepwarm.tools.base import Workplace
from keepwarm.ui.rows import counted
from keepwarm.workspace import images, text

_LONGEST = 16_000  # bytes; the user's words are never folded, so a larger file is better read in parts
_OPENING = "\n\n<attached-file path="
# As typed, or as a terminal writes a dropped file: in quotes, or with its spaces escaped.
_WORD = re.compile(r"""(?<![^\s(])(@?)(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\.|[^\s\\(])+))""")


def attached(typed: str, place: Workplace, report: Callable[[str], None]) -> tuple[str, tuple[Image, ...]]:
    """The text to add to a message, and its images. `report` is told of each file."""
    added, pictures, seen = "", [], set()
    for at, double, single, bare in _WORD.findall(typed):
        name = double or single or re.sub(r"\\(.)", r"\1", bare).rstrip(".,;:!?)")
        if not name or "\0" in name or not os.path.isfile(path := place.path(name)) or path in seen:
            continue
        is_image = images.looks_like_image(path)
        if not (at or is_image):
            continue
        seen.add(path)
        try:
            if place.policy.hides(path) or place.policy.judge(Access("read", "read", str(path))).action == "deny":
                raise ToolError(f"{name} is a likely secret, or denied by a rule.")
            if is_image:
                pictures.append(Image(*images.load_image(path, name)))
                report(f"Attached the image {name}")
            elif path.stat().st_size > _LONGEST:
                report(f"{name} is long, so the model will read what it needs")
            else:
                file = text.load(path, name)
                added += f'{_OPENING}"{name}">\n{disarm(file.text).rstrip()}\n</attached-file>'
                report(f"Attached {name} ({counted(len(file.lines), 'line')})")
        except ToolError as error:
            report(f"Not attached: {error}")
    return added, tuple(pictures)


def as_typed(message: str) -> str:
    return message.partition(_OPENING)[0]
