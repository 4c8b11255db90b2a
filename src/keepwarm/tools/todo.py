"""The model's to-do list. The newest result is the list, so it needs no store of its own."""

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, Context, FreeTool, Output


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
        lines = [f"[{'x' if index in finished else ' '}] {item}" for index, item in enumerate(args.items)]
        return Output("\n".join(lines) or "The list is empty.", lasting="todo")
