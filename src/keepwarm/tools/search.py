"""Finding text and files."""

import os
from typing import Literal

from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import LONGEST_FOR_SCRIPT, Arguments, BaseTool, Context, Output, Workspace
from keepwarm.workspace import search_glob


class _Search(Arguments, frozen=True):
    pattern: str = ""
    path: str = "."
    glob: str = ""
    context: int = 0
    before: int | None = None
    after: int | None = None
    show: Literal["lines", "files", "counts", "folder"] = "lines"
    multiline: bool = False
    skip: int = 0
    limit: int = 0


class Search(BaseTool[_Search]):
    name = "search"
    description = "Find a regex, with context lines each side; without a pattern, list files. Honours .gitignore."
    arguments = _Search
    undeclared = ("before", "after", "show", "multiline", "skip", "limit")
    declared = concurrent = reversible = True

    def completed(self, given: Json, workspace: Workspace) -> Json:
        """A folder in the glob becomes the path, and a glob in the path the glob, before the path is judged."""
        path, glob = given.get("path") or ".", given.get("glob") or ""
        if not (isinstance(path, str) and isinstance(glob, str)):
            return given
        if not glob and search_glob.has_wildcard(path) and not os.path.lexists(workspace.path(path)):
            scope = search_glob.split(path)
        elif glob.startswith("../"):
            scope = search_glob.split(os.path.join(path, glob))
        elif glob.startswith(("/", "~/")) and _is_absolute(glob, workspace):
            scope = search_glob.split(glob)
        else:
            return given
        return given | {"path": scope.path, "glob": scope.glob}

    def access(self, args: _Search, workspace: Workspace) -> Access:
        return Access("read", self.name, str(workspace.path(args.path or ".")))

    async def run(self, args: _Search, context: Context) -> Output:
        from keepwarm.workspace.search import SearchView, search

        workspace = context.workspace
        where = context.workspace.path(args.path or ".")
        wanted = SearchView(
            show=args.show,
            before=args.context if args.before is None else args.before,
            after=args.context if args.after is None else args.after,
            multiline=args.multiline,
            skip=max(args.skip, 0),
            limit=max(args.limit, 0),
            whole=LONGEST_FOR_SCRIPT if context.nested else 0,
        )
        hides = workspace.policy.hider()
        # A file that was named has just been judged; only those met on the way need hiding.
        found = await search(
            workspace.root,
            where,
            args.pattern or None,
            args.glob or None,
            workspace.env,
            lambda path: path != where and hides(path),
            wanted,
        )
        return Output(found.text, for_user=found.for_user)


def _is_absolute(glob: str, workspace: Workspace) -> bool:
    """A slash may also stand for the project's root, as it does in .gitignore: `/src/*.py`."""
    folder = search_glob.split(glob).path
    return os.path.exists(workspace.path(folder)) and not os.path.exists(workspace.root / folder.lstrip("/"))
