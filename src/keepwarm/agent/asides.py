"""Side requests for the user. They read the cache, and stay out of the conversation."""

from keepwarm.agent.client import ModelClient

_ASIDE = "The user has a side question. Answer it briefly from what you know, and call no tool:\n"
_SUGGEST = "Call no tool. Write only the message that the user is most likely to send next, in under twelve words."


async def aside(client: ModelClient, question: str) -> str:
    completion = await client.fork("aside", _ASIDE + question)
    return client.session.history.clean(completion.text)


async def suggest(client: ModelClient) -> str:
    completion = await client.fork("suggestion", _SUGGEST)
    return client.session.history.clean(completion.text).partition("\n")[0]
