"""The model's to-do list. The newest result is the list, so it needs no store of its own."""

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, Context, FreeTool, Output

_DONE = "[x] "
_OPEN = "[ ] "


class TodoItem(Struct, frozen=True):
    """One line of the list. A session stores only the result's text, so front ends read the items back from that."""

    text: str
    done: bool

    @property
    def line(self) -> str:
        mark = _DONE if self.done else _OPEN
        return mark + self.text

    @classmethod
    def of(cls, line: str) -> "TodoItem | None":
        """None for a line that begins no item."""
        for mark in _DONE, _OPEN:
            if line.startswith(mark):
                return cls(line.removeprefix(mark), done=mark == _DONE)
        return None


class _Todo(Arguments, frozen=True):
    items: list[str]
    done: int = 0
    ticked: list[int] | None = None  # the indexes of finished items, where those are not all at the top


class Todo(FreeTool[_Todo]):
    name = "todo"
    description = "Show the user your steps in a long task, and how many are done."
    guidance = "items is the whole list, in order; it replaces the last."
    arguments = _Todo
    undeclared = ("ticked",)
    listed = True

    async def run(self, args: _Todo, context: Context) -> Output:
        if not 0 <= args.done <= len(args.items):
            raise ToolError(f"done counts the finished items at the top of the list: from 0 to {len(args.items)}.")
        finished = args.ticked or range(args.done)
        lines = [TodoItem(text, done=index in finished).line for index, text in enumerate(args.items)]
        return Output("\n".join(lines) or "The list is empty.", lasting="todo")
