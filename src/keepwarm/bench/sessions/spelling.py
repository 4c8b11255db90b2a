"""How each agent names its four basic tools and their arguments."""

from pathlib import Path

from keepwarm.bench.script import Call
from keepwarm.wire.blocks import Json, compact


class CallSpelling:
    """Keepwarm's. Files are named relative to `root`, and a range includes both of its ends."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, file: str, lines: range | None = None) -> Call:
        span = {"start": lines[0], "end": lines[-1]} if lines else {}
        return _call("read", {"path": file, **span})

    def edit(self, file: str, old: str, new: str) -> Call:
        return _call("edit", {"path": file, "old": old, "new": new})

    def write(self, file: str, content: str) -> Call:
        return _call("write", {"path": file, "content": content})

    def shell(self, command: str) -> Call:
        return _call("shell", {"command": command})


class PiSpelling(CallSpelling):
    def read(self, file: str, lines: range | None = None) -> Call:
        return _call("read", {"path": file, **_offset_and_limit(lines)})

    def edit(self, file: str, old: str, new: str) -> Call:
        return _call("edit", {"path": file, "edits": [{"oldText": old, "newText": new}]})

    def shell(self, command: str) -> Call:
        return _call("bash", {"command": command})


class ClaudeCodeSpelling(CallSpelling):
    def read(self, file: str, lines: range | None = None) -> Call:
        return _call("Read", {"file_path": str(self.root / file), **_offset_and_limit(lines)})

    def edit(self, file: str, old: str, new: str) -> Call:
        return _call("Edit", {"file_path": str(self.root / file), "old_string": old, "new_string": new})

    def write(self, file: str, content: str) -> Call:
        return _call("Write", {"file_path": str(self.root / file), "content": content})

    def shell(self, command: str) -> Call:
        return _call("Bash", {"command": command})


def _call(name: str, arguments: Json) -> Call:
    # Some agents parse the arguments and write them again without spaces. A real template would not notice that.
    return Call(name, compact(arguments))


def _offset_and_limit(lines: range | None) -> Json:
    return {"offset": lines[0], "limit": len(lines)} if lines else {}
