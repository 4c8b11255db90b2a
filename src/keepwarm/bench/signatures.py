"""Signatures on reasoning. They are hashes, so that a run is repeatable and a restarted server still knows them."""

import hashlib

from keepwarm.bench.script import Exchange
from keepwarm.wire.blocks import Block

_WIDTH = 16
_WORDING = {"messages": "Invalid `signature` in `thinking` block", "responses": "Invalid encrypted content"}


def sign(exchange: Exchange, thought: str) -> str:
    """Seal the model, the prompt and, where it is replayed in the clear, the thought."""
    prompt = hashlib.sha256(b"".join(block.digest for block in exchange.blocks))
    origin = _hash(exchange.body["model"]) + prompt.hexdigest()[:_WIDTH]
    return origin + _seal(exchange, origin, thought)


def forgery(exchange: Exchange, *, bound: bool) -> str | None:
    """Why the request's replayed reasoning is refused, if it is. `bound` ties reasoning to all that came before it."""
    if exchange.dialect == "chat":
        return None
    prompt = hashlib.sha256()
    for block in exchange.blocks:
        if block.kind == "reasoning":
            fault = _fault(exchange, block, prompt.hexdigest() if bound else "")
            if fault:
                return f"{block.path}: {_WORDING[exchange.dialect]}: {fault}"
        prompt.update(block.digest)
    return None


def _fault(exchange: Exchange, block: Block, prompt: str) -> str | None:
    origin, seal = block.signature[: 2 * _WIDTH], block.signature[2 * _WIDTH :]
    if seal != _seal(exchange, origin, block.text):
        return "it could not be verified"
    if origin[:_WIDTH] != _hash(exchange.body["model"]):
        return "it was issued for another model"
    if prompt and origin[_WIDTH:] != prompt[:_WIDTH]:
        return "it is bound to a different conversation"
    return None


def _seal(exchange: Exchange, origin: str, thought: str) -> str:
    return _hash(exchange.dialect + origin + (thought if exchange.dialect == "messages" else ""))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_WIDTH]
