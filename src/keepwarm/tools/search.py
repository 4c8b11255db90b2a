"""Finding text and files."""

from keepwarm.permissions.policy import Access
from keepwarm.tools.base import Arguments, BaseTool, Context, Output, Workspace


class _Search(Arguments, frozen=True):
    pattern: str = ""
    path: str = "."
    glob: str = ""


class Search(BaseTool[_Search]):
    name = "search"
    description = "Find lines that match a regex; without a pattern, list files. Honours .gitignore."
    arguments = _Search
    declared = concurrent = reversible = True

    def access(self, args: _Search, workspace: Workspace) -> Access:
        return Access("read", self.name, str(workspace.path(args.path or ".")))

    async def run(self, args: _Search, context: Context) -> Output:
        from keepwarm.workspace.search import search

        workspace, where = context.workspace, context.workspace.path(args.path or ".")
        # A file that was named has just been judged; only those met on the way need hiding.
        found = await search(
            workspace.root,
            where,
            args.pattern or None,
            args.glob or None,
            workspace.env,
            lambda path: path != where and workspace.policy.hides(path),
        )
        return Output(found.text, for_user=found.for_user)
