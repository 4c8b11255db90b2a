"""The real engine follows the rules that its simulator assumes."""

import httpx2
import pytest

from engine import llama_server
from keepwarm.bench.caches import simulator
from keepwarm.bench.server import Server

TOOL = {
    "name": "read",
    "description": "Read a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def ask(url, content, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": 1}
    response = httpx2.post(f"{url}/v1/chat/completions", json=body | fields, timeout=120, trust_env=False)
    return response.raise_for_status().json()


def recomputed(url, content):
    usage = ask(url, content)["usage"]
    return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.engine
def test_llama_cpp_recomputes_one_token_of_a_repeat_and_forgets_what_it_replaced():
    with llama_server(threads=1, context=1024) as real, Server(cache=simulator("llamacpp")) as simulated:
        for url in (real, simulated.url):
            prompts = ["word " * 20, "word " * 20, "Something else.", "word " * 20]
            _, repeated, _, replaced = (recomputed(url, prompt) for prompt in prompts)
            assert repeated == 1
            assert replaced >= 20

        reply = ask(real, "Read the file notes.txt", tools=[{"type": "function", "function": TOOL}], max_tokens=40)
        (call,) = reply["choices"][0]["message"]["tool_calls"]
        assert "notes.txt" in call["function"]["arguments"]
