"""Request bodies, as judged by the vendors' own packages."""

import collections.abc
import types
import typing
from itertools import pairwise

import deepseek_recipe as recipe
import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from harness import PNG, numbered
from keepwarm.bench.server import Call, Say
from keepwarm.workspace import images


def fits(value, kind):
    """Whether a JSON value has a type, with no key that the type does not name."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, args[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, arg) for arg in args)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in args
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, args[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        fields = typing_extensions.get_type_hints(kind, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        open_ended = getattr(kind, "__extra_items__", None) is object
        known = isinstance(value, dict) and required <= value.keys() and (open_ended or value.keys() <= fields.keys())
        return known and all(fits(item, fields.get(name, object)) for name, item in value.items())
    return isinstance(value, origin or kind)


async def converse(project, server, reasoning):
    image = images.load(project.write("a.png", PNG), "a.png").image
    project.write("a.txt", numbered(20))
    calls = [Call("read", {"path": "a.png"}), Call("read", {"path": "a.txt"}), Call("read", {"path": "none"})]
    server.will(
        Say("Looking.", calls, reasoning), Say("", [Call("search", {})], reasoning), Say("Seen.", (), reasoning)
    )
    await project.agent({"effort": "low", "cache.ttl": "1h"}).turn("Look.", [image])
    project.write("AGENTS.md", "Be brief.")
    await (await project.resumed()).turn("Again.")
    await (await project.resumed()).turn("Once more.")


@pytest.mark.parametrize(
    ("provider", "model", "reasoning", "kind"),
    [
        ("anthropic", "claude-sonnet-4-5", "Hm.", MessageCreateParamsStreaming),
        ("anthropic", "claude-opus-5-6", "Hm.", MessageCreateParamsStreaming),
        ("openai", "gpt-5.4", "", ResponseCreateParamsStreaming),
        ("openai", "gpt-6.2-sol", "Hm.", ResponseCreateParamsStreaming),
        ("gateway", "any", "", CompletionCreateParamsStreaming),
    ],
)
async def test_bodies_have_the_sdks_types(project, server, provider, model, reasoning, kind):
    project.use(provider, model)
    await converse(project, server, reasoning)
    assert [fits(e.body, kind) for e in server.exchanges] == [True] * 5
    body = server.exchanges[-1].body
    body["input" if "input" in body else "messages"][-1]["unheard_of"] = 1
    assert not fits(body, kind)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("DeepSeek-V4-Pro", recipe.DeepseekV4Encoding), ("DeepSeek-V4.1-Flash", recipe.DeepseekV41Encoding)],
)
async def test_as_deepseek_renders_them_each_prompt_is_a_prefix_of_the_next(project, server, name, encoding):
    await converse(project, server, "A thought.")
    requests = [recipe.ChatCompletionRequest(e.body | {"model": name}) for e in server.exchanges]
    prompts = [
        encoding().render_conversation(r.convert(recipe.ConversionOptions()).conversation).prompt for r in requests
    ]
    assert all(after.startswith(before) for before, after in pairwise(prompts))
    assert prompts[-1].count("A thought.") == 3
