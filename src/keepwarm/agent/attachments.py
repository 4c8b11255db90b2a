"""What a message names: `@file`, `@file:10-40`, `@folder/`, and an image by its path alone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from keepwarm import regex
from keepwarm.agent.views import ATTACHMENT, Attached, Message, moved_down
from keepwarm.display import counted
from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access, Policy
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Seen, Shown
from keepwarm.tools.base import Workspace
from keepwarm.tools.outcome import cause_of
from keepwarm.workspace import images, text

_LONGEST = 16_000  # bytes; the user's words are never folded, so a larger file is better read in parts
_FIRST_ROW = ATTACHMENT.count("\n") + 1  # of a file's lines, which follow its opening tag
_MOST_ENTRIES = 200  # of a folder
# As typed, or as a terminal writes a dropped file: in quotes, or with its spaces escaped.
_WORD = regex.lazy(
    r"""(?<![^\s(])(?P<at>@?)(?:"(?P<double>[^"\n]+)"|'(?P<single>[^'\n]+)'|(?P<bare>(?:\\.|[^\s\\(])+))"""
    r"(?P<after>[:#][-L\d]+)?"
)
_WITH_LINES = regex.lazy(r"(?P<name>.+?)[:#]L?(?P<start>\d{1,9})(?:-L?(?P<end>\d{1,9}))?")  # as in :10-40 or #L10-L40


class _Mention(Struct, frozen=True):
    name: str  # as it was typed, without the lines
    path: Path
    start: int | None = None  # None for all of it
    end: int | None = None


def attached(typed: str, workspace: Workspace) -> Attached:
    so_far = Attached("", (), ())
    for mention in _mentions(typed, workspace):
        try:
            one = _attach(mention, workspace)
        except ToolError as error:
            one = _left_out(f"Not attached: {cause_of(error)}")
        so_far = Attached(
            text=so_far.text + one.text,
            images=so_far.images + one.images,
            reports=so_far.reports + one.reports,
            files=so_far.files + moved_down(one.files, so_far.text),
        )
    return so_far


def touch(message: Message, workspace: Workspace) -> None:
    """An attached file brings the instructions that are about it, as one that the model reads does."""
    for seen in message.files:
        workspace.touched.add(Path(seen.path))
        workspace.entered.add(Path(seen.path).parent)


def _mentions(typed: str, workspace: Workspace) -> Iterator[_Mention]:
    """Each once, in the order in which they were typed."""
    seen = set()
    for word in _WORD.finditer(typed):
        name = word["double"] or word["single"] or re.sub(r"\\(.)", r"\1", word["bare"]).rstrip(".,;:!?)")
        if not name or "\0" in name:
            continue
        mention = _marked(name + (word["after"] or ""), workspace) if word["at"] else _image(name, workspace)
        if mention and (mention.path, mention.start, mention.end) not in seen:
            seen.add((mention.path, mention.start, mention.end))
            yield mention


def _image(name: str, workspace: Workspace) -> _Mention | None:
    path = workspace.path(name)
    return _Mention(name, path) if os.path.isfile(path) and images.looks_like_image(path) else None


def _marked(name: str, workspace: Workspace) -> _Mention | None:
    """What follows an @. None if that names nothing and does not look like a path, as with a person or a decorator."""
    path = workspace.path(name)
    if os.path.exists(path):
        return _Mention(name, path)
    lines = _WITH_LINES.fullmatch(name)
    if lines:
        start = int(lines["start"])
        return _Mention(lines["name"], workspace.path(lines["name"]), start, int(lines["end"] or start))
    return _Mention(name, path) if "/" in name else None


def _attach(mention: _Mention, workspace: Workspace) -> Attached:
    from keepwarm.workspace import documents

    if _is_withheld(mention.path, workspace.policy):
        raise ToolError(f"{mention.name} is a likely secret, or denied by a rule.")
    if not os.path.exists(mention.path):
        raise ToolError(f"{mention.name} does not exist.")
    if os.path.isdir(mention.path):
        return _folder(mention, workspace)
    if images.looks_like_image(mention.path):
        picture = images.load(mention.path, mention.name)
        return Attached("", (picture.image,), (f"Attached the image {mention.name}{picture.remark}",))
    if documents.is_pdf(mention.path):
        return _left_out(f"{mention.name} is a PDF, so the model will read the pages that it needs")
    return _file(mention)


def _is_withheld(path: Path, policy: Policy) -> bool:
    return policy.hides(path) or policy.judge(Access("read", "read", str(path))).action == "deny"


def _file(mention: _Mention) -> Attached:
    from keepwarm.workspace import documents

    name = mention.name
    too_long = _left_out(f"{name} is long, so the model will read what it needs")
    try:
        file = documents.load(mention.path, name)
    except text.TooLarge:
        return too_long
    if mention.start is None:
        lines = file.lines
        span = ""
        size = counted(len(lines), "line")
    else:
        end = min(mention.end or 0, len(file.lines))
        if not 1 <= mention.start <= (mention.end or 0):
            raise ToolError(f"{name} has no lines {mention.start}-{mention.end}. Count from 1, the lower line first.")
        if mention.start > end:
            raise ToolError(f"{name} has no lines {mention.start}-{mention.end}, as its last is {len(file.lines)}.")
        lines = file.lines[mention.start - 1 : end]
        span = f"{mention.start}-{end}"
        size = f"lines {span}"
    shown = "\n".join(lines)
    if len(shown.encode()) > _LONGEST:
        return too_long
    runs = (Shown(_FIRST_ROW, mention.start or 1, len(lines)),) if lines else ()
    seen = Seen(os.path.realpath(mention.path), file.digest, len(file.lines), runs)
    return Attached(_wrapped(name, shown, span), (), (f"Attached {name} ({size})",), (seen,))


def _folder(mention: _Mention, workspace: Workspace) -> Attached:
    """The names of what it holds, less what git ignores or a rule withholds."""
    from keepwarm.workspace import tree

    rules = tree.inherited_rules(workspace.root, mention.path)
    listing = tree.scan(os.path.join(mention.path, ""), rules)
    names = [f"{name}/" for name in listing.folders] + list(listing.files)
    names = [text.printable(name) for name in names if not workspace.policy.withholds(mention.path / name)]
    shown = names[:_MOST_ENTRIES]
    if len(names) > len(shown):
        shown.append(f"[and {len(names) - len(shown):,} more]")
    name = os.path.join(mention.name, "")
    count = counted(len(names), "name")
    return Attached(_wrapped(name, "\n".join(shown)), (), (f"Attached a listing of {name} ({count})",))


def _wrapped(name: str, content: str, lines: str = "") -> str:
    attributes = msgspec.json.encode(text.printable(name)).decode()
    if lines:
        attributes += f' lines="{lines}"'
    return f"{ATTACHMENT}{attributes}>\n{disarm(content)}\n</attached-file>"


def _left_out(report: str) -> Attached:
    return Attached("", (), (report,))
