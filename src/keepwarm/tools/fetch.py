"""Reading a web page."""

from keepwarm.permissions.policy import Access
from keepwarm.tools.base import Arguments, Context, FreeTool


class _Fetch(Arguments, frozen=True):
    url: str


class Fetch(FreeTool[_Fetch]):
    """Each host is judged as it comes up, since a redirect can lead anywhere."""

    name = "fetch"
    description = "Get a web page as text."
    arguments = _Fetch
    listed = concurrent = True

    async def run(self, args: _Fetch, context: Context) -> str:
        from keepwarm.workspace.web import fetch

        return await fetch(
            args.url, lambda host: context.permit(Access("fetch", self.name, host)), whole=context.nested
        )
