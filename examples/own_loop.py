"""A loop of your own on the prompt core. Set KEEPWARM_BASE_URL, KEEPWARM_API_KEY and KEEPWARM_MODEL (Messages API)."""

import json
import os
import time

import httpx2

from keepwarm.core import Gate, Head, History, PrefixError, Result, Rewrite, Setup, ToolSpec

URL = os.environ["KEEPWARM_BASE_URL"] + "/v1/messages"
HEADERS = {
    "x-api-key": os.environ["KEEPWARM_API_KEY"],
    "anthropic-version": "2023-06-01",
    "content-type": "application/json",
}
COUNT = ToolSpec("count", "Count a word's letters.", {"type": "object", "properties": {"word": {"type": "string"}}})

setup = Setup("messages", os.environ["KEEPWARM_MODEL"], markers="four")
gate = Gate()


def turn(history: History, text: str) -> None:
    history.user(text)
    while True:
        response = httpx2.post(URL, content=gate.request(history, max_tokens=1024), headers=HEADERS, timeout=120)
        reply, usage = gate.receive(history, response.raise_for_status().json())
        print(f"{reply.text} [{usage.read} of {usage.prompt} prompt tokens came from the cache]")
        if not reply.calls:
            return
        for call in reply.calls:
            history.result(Result(call.id, str(len(json.loads(call.arguments)["word"]))))


history = History(Head("You answer briefly.", tools=(COUNT,)), setup)
turn(history, "How long is the word 'prefix'?")

# The usual mistake: the prompt is built anew for each turn, with the time in it. Nothing is sent.
clock = f"It is {time.strftime('%H:%M')}."
try:
    turn(History(Head(f"You answer briefly. {clock}", tools=(COUNT,)), setup), "What time is it?")
except PrefixError as error:
    print(f"Refused: {error}")

# A fact that changes belongs at the end, in a note.
history.note(clock)
turn(history, "What time is it?")

# A change that is worth a cold start is declared, and then passes.
history.rewrite(Rewrite("reconfigure", head=Head("You answer in French.", tools=(COUNT,))))
turn(history, "And now?")
