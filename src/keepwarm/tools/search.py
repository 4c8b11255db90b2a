"""Finding text and files."""

from keepwarm.permissions.policy import Access
from keepwarm.tools.base import Arguments, Context, Tool, Workplace


class _Search(Arguments, frozen=True):
    pattern: str = ""
    path: str = "."
    glob: str = ""


class Search(Tool[_Search]):
    name = "search"
    description = "Find lines that match a regex; without a pattern, list files. Honours .gitignore."
    arguments = _Search
    declared = concurrent = reversible = True

    def access(self, args: _Search, place: Workplace) -> Access:
        return Access("read", self.name, str(place.path(args.path or ".")))

    async def run(self, args: _Search, context: Context) -> str:
        from keepwarm.workspace.search import search

        place, where = context.place, context.place.path(args.path or ".")
        # A file that was named has just been judged; only those met on the way need hiding.
        return await search(
            place.root,
            where,
            args.pattern or None,
            args.glob or None,
            place.env,
            lambda path: path != where and place.policy.hides(path),
        )
