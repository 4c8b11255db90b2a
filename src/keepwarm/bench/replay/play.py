"""Playing a stored session again: its entries and its times, under today's fold rule, gate and a simulated cache."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.options import Options
from keepwarm.agent.playback import Playback
from keepwarm.assembly import blueprint
from keepwarm.bench.caches import simulator
from keepwarm.bench.caches.base import ReceivedPrompt, Simulator, size
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import NOWHERE, Clock, simulator_for
from keepwarm.bench.replay.reads import Reads
from keepwarm.bench.workloads.acting import SUMMARY_WORDS
from keepwarm.bench.workloads.filler import prose
from keepwarm.config.folders import project_key
from keepwarm.config.load import Config, Layer
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion
from keepwarm.prompt.entries import Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Gate
from keepwarm.prompt.head import Dialect, Setup
from keepwarm.prompt.history import Change, Rewind, Rewrite
from keepwarm.prompt.usage import Usage
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.transport import Post
from keepwarm.store.records import Exchange
from keepwarm.store.session import StoredSession
from keepwarm.wire.blocks import Block, blocks, history_key

_SAMPLES = 8  # requests from which the provider's tokens for each of the simulator's are worked out


class Scenario(Struct, frozen=True):
    """What differs from the recording. Empty values do not."""

    policy: str = ""
    ttl: str = ""
    provider: str = ""
    model: str = ""
    cache: str | None = None
    assumed: dict[str, str] = {}

    @property
    def swaps_model(self) -> bool:
        return bool(self.provider or self.model)


def own_requests(session: StoredSession) -> list[Exchange]:
    """Without a subagent's, whose conversation is in another log, and without those that reported nothing."""
    return [e for e in session.exchanges if not (e.agent or e.interrupted)]


def calibration(session: StoredSession) -> float:
    """The provider's tokens for each one that the simulators count."""
    counted = [e for e in own_requests(session) if e.usage.prompt and not e.side]
    reported = simulated = 0
    for exchange in counted[:: len(counted) // _SAMPLES + 1]:
        history = session.history.at(exchange.leaf)
        body = json.loads(Gate({**DIALECTS}).request(history, {}).body)
        reported += exchange.usage.prompt or 0
        simulated += size(blocks(body, history.setup.dialect))
    return reported / simulated if simulated else 1


async def replay(recorded: StoredSession, user: Config, scenario: Scenario, scale: float) -> list[Exchange]:
    """The requests that the session would have made."""
    with TemporaryDirectory(prefix="keepwarm-") as folder:
        player = _Player(recorded, user, scenario, scale, Path(folder))
        try:
            return await player.play()
        finally:
            player.agent.close()


class _SimulatedProvider:
    """A transport that meters each request and answers with what it was given. No signature is checked."""

    def __init__(self, scenario: Scenario, scale: float, clock: Clock) -> None:
        self.reply = Reply(())
        self.output: int | None = None  # as recorded, which includes reasoning that was never stored
        self.summary = prose("summary", SUMMARY_WORDS)
        self._scenario = scenario
        self._scale = scale
        self._clock = clock
        self._caches: dict[str, Simulator] = {}

    async def send(self, post: Post) -> Completion:
        setup = post.endpoint.setup
        request = json.loads(post.body)
        headers = post.endpoint.headers | post.headers
        prompt = ReceivedPrompt(setup.dialect, request, blocks(request, setup.dialect), self._clock(), headers)
        summarising = headers["x-cache-source"] == "compaction"
        reply = Reply((Text(self.summary),)) if summarising else self.reply
        said = _blocks_of(reply, setup)

        cache = self._cache(self._scenario.cache or simulator_for(post.endpoint))
        counts = cache.read(prompt)
        cache.store(prompt, said)

        output = self._scaled(size(said)) if summarising or self.output is None else self.output
        usage = Usage(self._scaled(counts.prompt), self._scaled(counts.read), self._scaled(counts.written), output)
        return Completion(reply.parts, usage)

    def _cache(self, name: str) -> Simulator:
        """A session may have moved between providers."""
        if name not in self._caches:
            self._caches[name] = simulator(name, **self._scenario.assumed)
        return self._caches[name]

    def _scaled(self, tokens: int) -> int:
        return round(tokens * self._scale)

    async def close(self) -> None:
        pass


class _Player:
    def __init__(self, recorded: StoredSession, user: Config, scenario: Scenario, scale: float, folder: Path) -> None:
        self._recorded = recorded
        self._scenario = scenario
        self._clock = Clock(recorded.header.time)
        self._provider = _SimulatedProvider(scenario, scale, self._clock)
        self._recorded_setup = recorded.header.setup
        self._ids = {0: 0}  # each recorded node, and the node that stands for it here
        self._reads = Reads(recorded)
        config = isolated(folder, folder / "home", _settings(scenario, recorded.header.setup), user)
        affinity = recorded.header.affinity
        endpoint = resolve(config.settings(), config.env, session=affinity, project=project_key(config.root))
        session = StoredSession(folder / "replay.jsonl", replace(recorded.header, setup=endpoint.setup))
        self.agent = Playback(blueprint(config, Options(transport=self._provider, clock=self._clock), session))

    async def play(self) -> list[Exchange]:
        inherited = 0  # requests that warm the cache, at another session's cost
        for exchange in own_requests(self._recorded):
            await self._enter_up_to(exchange.known)
            self._clock.now = exchange.time
            if exchange.side:
                await self._aside(exchange)
            else:
                await self._step(exchange)
            if exchange.inherited:
                inherited = len(self.agent.exchanges)
        await self._enter_up_to(self._recorded.history.next_id - 1)
        return list(self.agent.exchanges[inherited:])

    async def _step(self, exchange: Exchange) -> None:
        reply = self._recorded.history.node(exchange.known + 1)
        self._provider.reply = Reply(tuple(self._parts(reply)) if isinstance(reply, Reply) else ())
        self._provider.output = exchange.usage.output
        await self.agent.step(exchange.turn, long=None if self._scenario.ttl else exchange.long)

    async def _aside(self, exchange: Exchange) -> None:
        if exchange.source != "compaction":  # a summary is asked for where the replay needs one
            self._provider.reply = Reply(())
            self._provider.output = exchange.usage.output
            await self.agent.side_request(exchange.source)

    async def _enter_up_to(self, last: int) -> None:
        for number in range(len(self._ids), last + 1):
            if change := self._recorded.history.node(number):
                await self._enter(change)
            self._ids[number] = self.agent.history.leaf

    async def _enter(self, change: Change) -> None:
        history = self.agent.history
        match change:
            case User():
                history.user(change.text, change.images, files=change.files, automatic=change.automatic)
            case Note():
                history.note(replace(change, native=None) if self._foreign else change)
            case Reply():
                history.reply(self._parts(change), self.agent.profile.replay)
            case Result():
                history.result(self._reads.decided(change, history, self._ids))
            case Rewind():
                history.rewind(self._ids[change.to])
            case Rewrite():
                await self._rewrite(change)

    async def _rewrite(self, rewrite: Rewrite) -> None:
        """Repeat what the user asked for. What the window or the fold rule caused is decided anew."""
        agent, entries = self.agent, self.agent.history.entries
        self._reads.lost(rewrite)
        if rewrite.cause == "compact" and rewrite.summary and rewrite.summary.topic:
            self._provider.summary = rewrite.summary.text.partition("\n\n")[2]
            if entries and isinstance(entries[-1], Reply):  # between turns, so by the user's command
                await agent.compact()
        if rewrite.head:
            agent.history.rewrite(Rewrite(rewrite.cause, head=rewrite.head))
        if rewrite.setup:
            self._recorded_setup = rewrite.setup
            if not self._scenario.swaps_model:
                agent.choose(NOWHERE | _choice(rewrite.setup))

    @property
    def _foreign(self) -> bool:
        return self._recorded_setup.dialect != self.agent.history.setup.dialect

    def _parts(self, reply: Reply) -> Iterator[Part]:
        """Another model is taken to think as much, in its own dialect's form."""
        for part in reply.parts:
            if not self._foreign:
                yield part
            elif isinstance(part, Thought):
                yield Thought(part.text, _thought(self.agent.history.setup.dialect, part.text))
            else:
                yield replace(part, native=None)


def _settings(scenario: Scenario, first: Setup) -> Layer:
    settings = NOWHERE | _choice(first) | {"mode": "readonly"}
    if scenario.swaps_model:
        settings |= {"provider": scenario.provider or first.provider, "model": scenario.model, "effort": ""}
    if scenario.policy:
        settings["context.policy"] = scenario.policy
    if scenario.ttl:
        settings["cache.ttl"] = scenario.ttl
    return settings


def _blocks_of(reply: Reply, setup: Setup) -> list[Block]:
    items = json.loads(msgspec.json.encode(DIALECTS[setup.dialect].replied(reply, setup)))
    return blocks({history_key(setup.dialect): items}, setup.dialect)


def _choice(setup: Setup) -> Layer:
    return {"provider": setup.provider, "model": setup.model, "effort": setup.effort}


def _thought(dialect: Dialect, text: str) -> Json:
    forms: dict[Dialect, Json] = {
        "chat": {"reasoning_content": text},
        "messages": {"type": "thinking", "thinking": text},
        "responses": {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},
    }
    return forms[dialect]
