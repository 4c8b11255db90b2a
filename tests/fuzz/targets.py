"""The parsers under the fuzzer.

A target is given any bytes, and returns whether they were taken. Only Keepwarm's own errors count as a refusal.
"""

import asyncio
import json
import tempfile
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from harness import KEY, PROVIDERS
from keepwarm.bench.loopback import Loopback, Response
from keepwarm.config.settings import Settings
from keepwarm.dialects import DIALECTS
from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.files import examine_file
from keepwarm.errors import KeepwarmError
from keepwarm.permissions.policy import Access, Policy
from keepwarm.permissions.rules import check_rule
from keepwarm.prompt.entries import Reply, Result
from keepwarm.prompt.gate import Gate
from keepwarm.prompt.head import Head
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.transport import Http, Post
from keepwarm.store.log import parse
from keepwarm.store.records import VERSION, Header
from keepwarm.store.session import StoredSession
from keepwarm.wire.blocks import blocks, dialect_of
from keepwarm.wire.compare import extends
from keepwarm.wire.objections import objection

CORPUS = Path(__file__).parent / "corpus"
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def seeds(target):
    return sorted((CORPUS / target).iterdir())


class _Provider:
    """Answers the real transport with the fuzzer's bytes, over one loopback connection."""

    def __init__(self, dialect):
        self._server = Loopback(lambda request: self._response, 0)
        self._transport, self._loop = Http(), asyncio.new_event_loop()
        settings = Settings(*PROVIDERS[dialect], api_key=KEY, base_url=self._server.url)
        self.endpoint = resolve(settings, {}, session="session", project="project")

    def answer(self, data):
        kind = "application/json" if data.startswith(b"{") else "text/event-stream"
        self._response = Response(200, kind, data.decode(errors="replace"))
        return self._loop.run_until_complete(self._transport.send(Post(self.endpoint, b"{}", {}, _shown, print, 0)))


_provider = cache(_Provider)


def _shown(kind, text):
    text.encode(errors="replace")  # as the agent does before a front end sees it


def reply(dialect, data):
    """A reply that is taken can be stored, read again, and sent back in the same bytes."""
    try:
        completion = _provider(dialect).answer(data)
    except KeepwarmError:
        return False
    header = Header(VERSION, "id", 0, "/", "id", Head("Be brief."), _provider(dialect).endpoint.setup)
    session = StoredSession(SCRATCH / "reply.jsonl", header)
    try:
        session.history.user("Hello.")
        session.history.reply(completion.parts, "always")
        sent = _next_request(session.history)
    finally:
        session.close()
    assert _next_request(StoredSession.read(session.path).history).body == sent.body
    return bool(json.loads(sent.body))


def _next_request(history):
    for call in history.unanswered:
        history.result(Result(call.id, "A result."))
    if not history.entries or isinstance(history.entries[-1], Reply):
        history.user("Go on.")
    return Gate({**DIALECTS}).request(history, {})


def session(data):
    """A log that opens can be gone on with."""
    path = SCRATCH / "session.jsonl"
    try:
        (header, *records), _ = parse(data, path)
        opened = StoredSession(path, header, records)
    except KeepwarmError:
        return False
    history, gate = opened.history, Gate({**DIALECTS})
    history.journal = lambda change: None
    for exchange in opened.exchanges[-1:]:
        gate.resume(history, exchange.leaf, exchange.known, exchange.hash)
    return bool(_next_request(history))


def permissions(data):
    """The first line is a rule and the rest a command, which is judged and never run. Deny wins over allow."""
    rule, _, subject = data.decode(errors="replace").partition("\n")
    try:
        check_rule(rule)
    except KeepwarmError:
        rule = "shell(rm *)"
    path = str(SCRATCH / subject.replace("\0", ""))
    for access in (Access("shell", "shell", subject, str(SCRATCH)), Access("edit", "edit", path)):
        plain, both = (
            Policy(SCRATCH, "ask", home=SCRATCH / "home", allow=rules, deny=rules).judge(access)
            for rules in ([], [rule])
        )
        assert both.action != "allow" or plain.action == "allow"
        for offered in plain.rules:
            check_rule(offered)
    return True


def request(data):
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        return False
    if isinstance(body, dict):
        with suppress(KeepwarmError):
            dialect = dialect_of(body)
            objection(body, dialect, blocks(body, dialect))
            extends(body, body, dialect)
            return True
    return False


def doctor(data):
    """Request logs, other agents' transcripts and sessions alike."""
    path, diagnosis = SCRATCH / "log.jsonl", Diagnosis()
    path.write_bytes(data)
    with suppress(KeepwarmError):
        examine_file(path, diagnosis)
        summary.as_text(diagnosis).encode()
        return bool(json.loads(summary.as_json(diagnosis)))
    return False


TARGETS = {dialect: partial(reply, dialect) for dialect in PROVIDERS} | {
    target.__name__: target for target in (session, permissions, request, doctor)
}
