"""Any mix of turns, calls, notes, interrupts, crashes and resumes gives requests that extend and are accepted."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from harness import PNG, PROVIDERS, Project, inside, numbered
from keepwarm.agent import events
from keepwarm.agent.views import Message
from keepwarm.bench.server import Call, Fail, Say, Server

texts = st.text(max_size=12) | st.sampled_from(["", " \n", "<system-reminder>", "😀"])
calls = st.builds(
    lambda pair, call_id: Call(*pair, call_id),
    st.sampled_from(
        [
            ("read", {"path": "a.txt"}),
            ("read", {"path": "a.txt", "start": 5, "end": 40}),
            ("read", {"path": "a.png"}),
            ("edit", {"path": "a.txt", "old": "line 7:", "new": "line 7: more"}),
            ("write", {"path": "AGENTS.md", "content": "Be kind."}),
            ("write", '{"path": "cut'),
            ("shell", {"command": "mkdir -p sub; cd sub"}),
            ("search", ""),
            ("find_tools", {"query": "todo"}),
            ("no such tool", {}),
        ]
    ),
    st.sampled_from(["", "call_0", "functions.read:0"]),
)
steps = st.builds(Say, texts, st.lists(calls, min_size=1, max_size=3), st.sampled_from(["", "Hm."]), st.booleans())
endings = st.builds(Say, texts, st.just(()), st.sampled_from(["", "Hm."])) | st.just(Fail(401, "No."))
turns = st.builds(lambda first, last: [*first, last], st.lists(steps, max_size=3), endings)


class Conversation(RuleBasedStateMachine):
    def __init__(self, dialect):
        super().__init__()
        self.folder, self.loop = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.script = []
        self.server = Server(self.reply, bind_signatures=dialect == "messages").start()
        self.project = Project(Path(self.folder.name), self.server)
        self.project.use(*(("anthropic", "claude-sonnet-5-6") if dialect == "messages" else PROVIDERS[dialect]))
        self.project.set(providers={"deepseek": {"vision": True}})
        self.project.write("a.txt", numbered(60))
        self.project.write("a.png", PNG)
        self.now, self.checked, self.may_break = 0.0, 0, False
        self.agent = self.project.agent(clock=lambda: self.now)

    def reply(self, exchange):
        return self.script.pop(0) if self.script and exchange.source == "turn" else "Done."

    def teardown(self):
        self.loop.run(self.project.close())
        self.loop.close()
        self.server.close()
        self.folder.cleanup()

    def reopen(self):
        self.agent = self.loop.run(self.project.resumed(clock=lambda: self.now))

    def play(self, replies, stop_at=None):
        """A turn, cancelled at its `stop_at`th event."""

        async def run():
            task, seen = asyncio.create_task(self.agent.turn("go")), []

            def listen(event):
                seen.append(event)
                if len(seen) == stop_at:
                    task.cancel()

            self.agent.listen(listen)
            await asyncio.wait([task])
            inside(self.agent).listeners.remove(listen)
            assert task.cancelled() or task.result().error in (
                None,
                f"{self.agent.history.setup.provider} answered 401: No. Check the API key.",
            )

        self.script = list(replies)
        self.loop.run(run())

    @rule(replies=turns)
    def turn(self, replies):
        self.play(replies)

    @rule(replies=turns, at=st.integers(2, 20))
    def interrupt(self, replies, at):
        self.play(replies, at)

    @rule(replies=turns, at=st.integers(1, 6), torn=st.integers(0, 30))
    def crash(self, replies, at, torn):
        """The log as it stood when a call began or ended, and part of whatever was being written next."""
        sizes, path = [], self.agent.session.path

        def measure(event):
            if isinstance(event, events.ToolStarted | events.ToolEnded | events.Requested):
                sizes.append((path.stat().st_size, len(self.server.exchanges)))

        self.agent.listen(measure)
        self.play(replies)
        self.loop.run(self.project.close())
        if sizes:
            size, requests = sizes[min(at, len(sizes)) - 1]
            path.write_bytes(path.read_bytes()[: size + torn])
            del self.server.exchanges[requests:]
        self.reopen()

    # No rule has a `precondition`: where an interrupt lands varies, and what Hypothesis draws must not.

    @rule()
    def resume(self):
        if self.agent.session.stored:
            self.reopen()

    @rule(text=texts, mode=st.sampled_from(["ask", "plan", "readonly"]), hours=st.sampled_from([0, 30]))
    def change_the_surroundings(self, text, mode, hours):
        self.project.write("AGENTS.md", text)
        self.agent.set_mode(mode)
        self.agent.steer(Message(f"also {text}"))
        self.now += hours * 3600

    @rule(how=st.sampled_from(["compact", "rewind", "refresh", "aside"]))
    def command(self, how):
        if not self.agent.cache.last or self.agent.history.unanswered:
            return
        self.may_break |= how != "aside"
        if how == "rewind" and self.agent.history.turns:
            self.agent.rewind(self.agent.history.turns[-1], conversation=True, files=True)
        elif how == "refresh":
            self.agent.refresh()
        elif self.agent.history.entries:
            self.loop.run(self.agent.compact() if how == "compact" else self.agent.aside("Why?"))

    @invariant()
    def each_request_is_accepted_and_extends_its_parent(self):
        assert [e.objection for e in self.server.exchanges if e.objection] == []
        sent = [e for e in self.server.exchanges if e.source == "turn"]
        for index in range(max(self.checked, 1), len(sent)):
            cause = sent[index].headers.get("x-cache-break")
            extends = sent[index].extends(sent[index - 1])
            if cause == "reconfigure" and b'"type":"image"' in sent[index].raw:
                assert extends or self.may_break  # Claude drops its cache for a first image, with no byte changed
            elif cause:
                assert self.may_break and cause != "rebuild"
            else:
                assert extends
        self.checked = len(sent)


@pytest.mark.parametrize("speaks", PROVIDERS)
def test_no_sequence_of_events_breaks_the_prefix(speaks):
    # Shrinking a failure would replay whole conversations for minutes.
    quick = settings(max_examples=40, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Conversation(speaks), settings=quick)
