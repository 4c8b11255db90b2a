"""Side requests for the user. They read the cache, and stay out of the conversation."""

from keepwarm.agent.link import Link

_ASIDE = "The user has a side question. Answer it briefly from what you know, and call no tool:\n"
_SUGGEST = "Call no tool. Write only the message that the user is most likely to send next, in under twelve words."


async def aside(link: Link, question: str) -> str:
    return link.session.history.clean((await link.fork("aside", _ASIDE + question)).text)


async def suggest(link: Link) -> str:
    return link.session.history.clean((await link.fork("suggestion", _SUGGEST)).text).partition("\n")[0]
