"""Caches that store an entry only at a marker, and bill the writing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from keepwarm.bench.caches.automatic import OPENAI_KEY, QwenImplicit
from keepwarm.bench.caches.base import EFFORT, LIFETIMES, MINUTE, Positive, ReceivedPrompt, TokenCounts, size
from keepwarm.bench.caches.tree import StoredBlock, Tree
from keepwarm.wire.blocks import Block

Points = dict[int, str]  # the index of a block, and the ttl asked for there


class Marked(Struct, kw_only=True):
    """Reads the longest live entry among the places checked, and writes from there to the last point."""

    minimum: int = 1024  # a shorter prefix is silently not stored
    lifetime: float = 5 * MINUTE  # of the short entry
    _tree: Tree = field(default_factory=Tree)

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        blocks = self._keyed(prompt)
        hit = self._hit(prompt, self._tree.find(self._namespace(prompt), blocks))
        read = hit.end if hit else 0
        written = written_long = 0
        for index, ttl in self._points(prompt).items():
            end = size(blocks[: index + 1])
            if end < self.minimum:
                continue
            written = max(written, end - read)
            if _is_long(ttl):
                written_long = max(written_long, end - read)
        return TokenCounts(size(blocks), read, written, written_long)

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        path = self._tree.add(self._namespace(prompt), self._keyed(prompt))
        hit = self._hit(prompt, path)
        if hit and self._renews_hit():
            hit.keep(prompt.time, hit.lifetime)
        for index, ttl in self._points(prompt).items():
            if path[index].end >= self.minimum:
                path[index].keep(prompt.time, LIFETIMES[ttl] if _is_long(ttl) else self.lifetime)

    def _hit(self, prompt: ReceivedPrompt, path: Sequence[StoredBlock]) -> StoredBlock | None:
        found = [path[index] for index in self._checked(prompt) if index < len(path)]
        return max(self._usable(prompt, found), key=lambda node: node.end, default=None)

    def _usable(self, prompt: ReceivedPrompt, found: list[StoredBlock]) -> list[StoredBlock]:
        return [node for node in found if node.expires > prompt.time]

    def _renews_hit(self) -> bool:
        return True

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key("model")

    def _keyed(self, prompt: ReceivedPrompt) -> Sequence[Block]:
        return prompt.blocks

    def _points(self, prompt: ReceivedPrompt) -> Points:
        """Where this request stores entries."""
        return _last(4, _markers(prompt))

    def _checked(self, prompt: ReceivedPrompt) -> Iterable[int]:
        """Where this request looks for entries."""
        raise NotImplementedError


class Anthropic(Marked, kw_only=True):
    lookback: Positive = 20  # positions, the marker's own included
    runs_count_once: bool = True  # a run of calls, or of results, is one position
    keyed_by_effort: bool = True  # effort and thinking reset everything; otherwise only the messages
    keyed_by_images: bool = True  # the first image resets the messages

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key("model", *(EFFORT if self.keyed_by_effort else ()))

    def _keyed(self, prompt: ReceivedPrompt) -> Sequence[Block]:
        """Mix into the first block of a section the settings that reset the cache from there on."""
        images = self.keyed_by_images and any(block.kind == "image" for block in prompt.blocks)
        blocks = list(prompt.blocks)
        salts = {"system": prompt.key("speed"), "messages": f"{prompt.key('speed', 'tool_choice', *EFFORT)}{images}"}
        for section, salt in salts.items():
            first = next((index for index, block in enumerate(blocks) if block.section == section), None)
            if first is not None:
                blocks[first] = replace(blocks[first], digest=blocks[first].digest + salt.encode(errors="replace"))
        return blocks

    def _checked(self, prompt: ReceivedPrompt) -> Iterator[int]:
        blocks = prompt.blocks
        for index in self._points(prompt):
            positions = 0
            while index >= 0 and positions < self.lookback:
                yield index
                if not self._continues(blocks[index], blocks[index - 1]):
                    positions += 1
                index -= 1

    def _continues(self, block: Block, before: Block) -> bool:
        """Whether `block` shares a position with the one before it."""
        if block.call_id and block.kind not in ("call", "result"):
            return True
        in_run = block.call_id and before.call_id and (block.kind == "call") == (before.kind == "call")
        return self.runs_count_once and bool(in_run)


class Qwen(Marked, kw_only=True):
    """Explicit caching for a request with markers, and a separate implicit cache for one without."""

    lookback: Positive = 20
    _implicit: QwenImplicit = field(default_factory=QwenImplicit)

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        return super().read(prompt) if self._points(prompt) else self._implicit.read(prompt)

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        if self._points(prompt):
            super().store(prompt, reply)
        else:
            self._implicit.store(prompt, reply)

    def _points(self, prompt: ReceivedPrompt) -> Points:
        points = _markers(prompt)
        if prompt.setting("prompt_cache_options.mode") == "implicit":
            points.setdefault(len(prompt.blocks) - 1, "5m")
        return _last(4, points)

    def _checked(self, prompt: ReceivedPrompt) -> Iterator[int]:
        for index in self._points(prompt):
            yield from range(max(index + 1 - self.lookback, 0), index + 1)

    def _usable(self, prompt: ReceivedPrompt, found: list[StoredBlock]) -> list[StoredBlock]:
        """A request for an hour writes again what it finds in a five-minute entry."""
        wants_long = any(map(_is_long, self._points(prompt).values()))
        live = super()._usable(prompt, found)
        if wants_long:
            return [node for node in live if node.lifetime >= LIFETIMES["1h"]]
        return live

    def _renews_hit(self) -> bool:
        return False


class OpenAI(Marked, kw_only=True):
    """GPT-5.6 and later."""

    lifetime: float = 30 * MINUTE
    markers_checked: Positive = 50  # the latest ones, besides the first two
    lookback: int = 20  # earlier ends of eligible messages, in implicit mode

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key(*OPENAI_KEY)

    def _points(self, prompt: ReceivedPrompt) -> Points:
        markers = _markers(prompt, "prompt_cache_breakpoint")
        if _explicit(prompt):
            points = _last(4, markers)
        else:
            latest_end = islice(_eligible_ends(prompt.blocks), 1)
            points = dict.fromkeys(latest_end, "30m") | _last(3, markers)
        if prompt.setting("prompt_cache_options.ttl") == "12h":
            return dict.fromkeys(points, "12h")
        return points

    def _checked(self, prompt: ReceivedPrompt) -> Iterator[int]:
        markers = list(_markers(prompt, "prompt_cache_breakpoint"))
        yield from markers[:2] + markers[-self.markers_checked :]
        if not _explicit(prompt):
            yield from islice(_eligible_ends(prompt.blocks), 1 + self.lookback)
            yield from [index for index, block in enumerate(prompt.blocks) if _opening_message(block)][-1:]


def _markers(prompt: ReceivedPrompt, style: str = "") -> Points:
    return {i: block.ttl for i, block in enumerate(prompt.blocks) if block.marker and style in ("", block.marker)}


def _last(count: int, points: Points) -> Points:
    return dict(list(points.items())[-count:])


def _is_long(ttl: str) -> bool:
    return ttl in ("1h", "12h")


def _explicit(prompt: ReceivedPrompt) -> bool:
    return bool(prompt.setting("prompt_cache_options.mode") == "explicit")


def _opening_message(block: Block) -> bool:
    """Part of the opening developer messages; `instructions` is not a message."""
    return block.section == "system" and block.message >= 0


def _eligible_ends(blocks: Sequence[Block]) -> Iterator[int]:
    """Latest first: the ends of user messages, of runs of results, and of the opening developer messages."""
    following: Block | None = None
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        if block.role == "user":
            ends = following is None or following.opens
        elif block.role == "tool":
            ends = following is None or following.role != "tool"
        else:
            ends = _opening_message(block) and (following is None or following.section != "system")
        if ends:
            yield index
        following = block
