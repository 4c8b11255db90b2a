"""The recording proxy, as a real process in front of a loopback server."""

import gzip
import json
import re
import signal
import socket
import sys
import threading
from contextlib import closing

import httpx2
import pexpect
import pytest
from doctor.logs import SYSTEM, body

from engine import llama_server
from harness import COMMAND, KEY, wait_for
from keepwarm.bench.loopback import Loopback, Response
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.config.settings import Settings
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.proxy import Passed, Proxy
from keepwarm.doctor.recorder import Recorder
from keepwarm.prompt.usage import Usage
from keepwarm.wire.blocks import ROUTES

PATHS = {dialect: f"/v1{route}" for route, dialect in ROUTES.items()}
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}


class Watch:
    def __init__(self, project, upstream):
        self.log = project.root / "log.jsonl"
        self.process = project.spawn("watch", "--upstream", upstream, "--log", "log.jsonl")
        url = re.search(r"http://[\d.:]+", self.process.stderr.readline())[0]
        self.client = httpx2.Client(base_url=url, trust_env=False, timeout=120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            self.told = self.process.communicate(timeout=30)[1]
        finally:
            self.process.kill()

    @property
    def lines(self):
        return [json.loads(line) for line in self.log.read_text(encoding="utf-8").splitlines()]


def test_bytes_pass_unchanged_each_dialects_usage_is_recorded_and_a_miss_is_told_at_once(project, server):
    with Watch(project, server.url) as watch:
        for dialect, path in PATHS.items():
            for stream in (True, False):
                made = body(dialect, 0, dialect, max_tokens=99, stream=stream)
                if stream and dialect == "chat":
                    made["stream_options"] = {"include_usage": True}
                raw = json.dumps(made, indent=3).encode()
                assert watch.client.post(path, content=raw, headers={"x-own": "1"}).status_code == 200
                assert (server.exchanges[-1].raw, server.exchanges[-1].headers["x-own"]) == (raw, "1")
        changed = body("chat", 0, "chat", "Now. " + SYSTEM)
        watch.client.post(PATHS["chat"], json=changed, headers={"x-cache-break": "fold", "x-cache-source": "subagent"})
        assert watch.process.stderr.readline().startswith("declared")
    assert watch.process.returncode == 0
    for line, exchange in zip(watch.lines, server.exchanges, strict=True):
        usage, metered = Usage.parse(line["usage"]), exchange.usage
        assert line["request"] == exchange.body
        assert (usage.prompt, usage.read, usage.output) == (metered.prompt, metered.read, metered.output)
    assert (watch.lines[-1]["break"], watch.lines[-1]["source"]) == ("fold", "subagent")


def test_a_stream_is_not_held_back_and_a_hang_up_at_either_end_reaches_the_other(project, server):
    arrived, stopped, sent = threading.Event(), threading.Event(), []

    def waiting(events):
        sent.extend(events)
        yield events[0]
        assert arrived.wait(30)
        yield from events[1:]

    def endless(events):
        try:
            while True:
                yield ": still here\n\n"
        finally:
            stopped.set()

    def breaking(events):
        yield events[0]
        raise ConnectionError

    server.will(*(Say("Grüß dich", restream=restream) for restream in (waiting, endless, breaking)))
    with Watch(project, server.url) as watch:
        with watch.client.stream("POST", PATHS["chat"], json=HELLO) as response:
            chunks = response.iter_raw()
            first = next(chunks)
            arrived.set()
            assert first + b"".join(chunks) == "".join(sent).encode()
        with watch.client.stream("POST", PATHS["chat"], json=HELLO) as response:
            next(response.iter_raw())
        assert stopped.wait(30)
        with pytest.raises(httpx2.RemoteProtocolError):
            watch.client.post(PATHS["chat"], json=HELLO)
    assert len(watch.lines) == 3


def test_a_hang_up_in_a_burst_of_events_is_noticed_at_once_and_prints_nothing(project, server):
    stopped = threading.Semaphore(0)

    def endless(events):
        try:
            while True:
                yield ": still here\n\n"
        finally:
            stopped.release()

    with Watch(project, server.url) as watch:
        for _ in range(30):  # not every hang-up falls within a burst
            server.will(Say("Hi", restream=endless))
            with watch.client.stream("POST", PATHS["chat"], json=HELLO) as response:
                next(response.iter_raw())
            assert stopped.acquire(timeout=30)
    assert "socket" not in watch.told


def test_no_credential_is_written_even_one_that_the_agent_has_read_and_the_log_is_private(project, server):
    secrets = "header-secret-0123456789", "query-secret-0123456789", "body-secret"
    leaking = HELLO | {"messages": [{"role": "user", "content": f"{secrets[0]} {secrets[1]}"}], "api_key": secrets[2]}
    server.will(Fail(401, f"Wrong key {secrets[0]}"))
    with Watch(project, server.url) as watch:
        headers = {"authorization": f"Bearer {secrets[0]}"}
        response = watch.client.post(PATHS["chat"], params={"key": secrets[1]}, headers=headers, json=leaking)
    assert (response.status_code, watch.lines[0]["status"]) == (401, 401)
    assert secrets[0] in server.exchanges[0].headers["authorization"] and secrets[1] in server.exchanges[0].path
    assert "secret" not in watch.log.read_text() + watch.told
    assert watch.log.stat().st_mode & 0o077 == 0


def test_requests_go_only_below_the_named_upstream_and_redirects_are_not_followed(project, server):
    seen = []

    def redirect(request):
        seen.append(request.path)
        return Response(307, "text/plain", "", {"location": server.url + PATHS["chat"]})

    upstream = Loopback(redirect, 0)
    with Watch(project, f"{upstream.url}/api/v1/") as watch:
        assert watch.client.get("/v1/models?limit=1").status_code == 307
        with httpx2.Client(proxy=str(watch.client.base_url), trust_env=False) as as_proxy:
            assert as_proxy.post(server.url + PATHS["chat"], json=HELLO).status_code == 307
    upstream.close()
    assert (seen[0], len(seen), server.exchanges) == ("/api/v1/models?limit=1", 2, [])


def test_an_upstream_that_is_down_is_a_502_that_says_so(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Watch(project, f"http://127.0.0.1:{deaf.getsockname()[1]}") as watch:
            response = watch.client.post(PATHS["chat"], json=HELLO)
    assert response.status_code == 502 and "no answer from 127.0.0.1" in response.text


def test_keepwarm_itself_runs_through_it_and_keeps_its_prefix_across_two_runs(project, server, dialect):
    project.set(base_url=None)
    project.write("a.txt", KEY)
    server.will(Call("read", {"path": "a.txt"}), "Read.", "Again.")
    for more in ([], ["-c"]):
        done = project.run("watch", "--upstream", server.url, "--log", "log", "--", *COMMAND, *more, "-p", "Go")
    assert (done.returncode, done.stdout) == (0, "Again.\n")
    assert "3 requests in 1 chain" in done.stderr and "No misses" in done.stderr
    assert f"prompt {sum(exchange.usage.prompt for exchange in server.exchanges):,}," in done.stderr


def test_the_commands_exit_status_is_returned_and_sigterm_reaches_it(project, server):
    wrap = "watch", "--upstream", server.url, "--"
    assert project.run(*wrap, "sh", "-c", "exit 7").returncode == 7
    process = project.spawn(*wrap, "sh", "-c", "sleep 0.2; touch up; exec sleep 60")
    wait_for((project.root / "up").exists)
    process.terminate()
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM


def test_nothing_is_printed_over_an_agent_that_has_the_terminal(project, server):
    agent = f"""
import os, time, httpx2
print("BEGIN", end="", flush=True)
for made in {[body("chat", 0, system=f"{n} " + SYSTEM) for n in range(2)]}:
    httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=made)
try:
    time.sleep(0.5)
    print("READY", end="", flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    print("END")
"""
    arguments = [*COMMAND[1:], "watch", "--upstream", server.url, "--", sys.executable, "-c", agent]
    with pexpect.spawn(
        COMMAND[0], arguments, env=project.env, cwd=project.root, encoding="utf-8", timeout=60
    ) as screen:
        screen.expect("BEGINREADY")
        screen.sendintr()
        screen.expect("(?s)END.*The system text changed")
        screen.expect(pexpect.EOF)
    assert screen.exitstatus == 0


def test_wrong_usage_says_what_to_do_and_leaves_other_files_alone(project, server):
    notes = project.write("notes.txt", "mine")
    for arguments, message in (
        (["--upstream", server.url.replace("//", "//me:hunter2@")], "no password"),
        (["--upstream", server.url, "--log", "notes.txt"], "did not write it"),
        (["--upstream", server.url, "--port", server.url.rpartition(":")[2]], "Cannot listen"),
        (["--upstream", server.url, "--", "no-such-agent"], "Cannot run no-such-agent"),
    ):
        done = project.run("watch", *arguments)
        assert done.returncode == 2 and message in done.stderr and "hunter2" not in done.stderr
    assert notes.read_text() == "mine"


@pytest.mark.engine
def test_the_tokens_paid_again_are_those_that_llama_cpp_computed_again(project):
    rules = " ".join(f"Rule {n}: be brief." for n in range(12))
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"This is message number {n}."} for n in range(5)]
    systems = [f"{rules} It is {time}. {rules}" for time in ("10:00", "10:00", "10:01")]
    chats = [[{"role": "system", "content": system}, *turns[: 2 * n + 1]] for n, system in enumerate(systems)]
    with llama_server(threads=1, context=1024) as url, Watch(project, url) as watch:
        replies = [watch.client.post(PATHS["chat"], json={"messages": chat, "max_tokens": 1}).json() for chat in chats]
        prompts = [watch.client.post("/apply-template", json={"messages": chat}).json()["prompt"] for chat in chats]
        tokens = [watch.client.post("/tokenize", json={"content": p, "add_special": True}).json() for p in prompts]
    (miss,) = json.loads(project.run("doctor", "log.jsonl", "--json").stdout)["misses"]
    added = len(tokens[2]["tokens"]) - len(tokens[1]["tokens"])
    assert (miss["request"], miss["culprit"]) == (2, "clock")
    assert miss["tokens"] == replies[2]["timings"]["prompt_n"] - added > 50


def test_compressed_bodies_are_recorded_as_what_they_hold(tmp_path):
    zipped, usage = httpx2.Headers({"content-encoding": "gzip"}), {"prompt_tokens": 9, "completion_tokens": 1}
    request, reply = (gzip.compress(json.dumps(value).encode()) for value in (HELLO, {"usage": usage}))
    with closing(Recorder(tmp_path / "log", Diagnosis(), None, pytest.fail)) as recorder:
        recorder.record(Passed(0, httpx2.URL(PATHS["chat"]), zipped, request, 200, zipped, [reply[:9], reply[9:]]))
    line = json.loads((tmp_path / "log").read_text())
    assert (line["request"], line["usage"]) == (HELLO, usage)


def test_a_mistake_in_the_users_prices_is_named_and_the_request_is_still_recorded(tmp_path):
    diagnosis, told = Diagnosis(settings=Settings(providers={"house": {"price": "low"}})), []
    url = httpx2.URL("http://127.0.0.1/v1/chat/completions")
    with closing(Recorder(tmp_path / "log", diagnosis, None, told.append)) as recorder:
        recorder.record(Passed(0, url, httpx2.Headers(), json.dumps(HELLO).encode(), 200))
    assert "[providers.house]" in told[0]
    assert json.loads((tmp_path / "log").read_text())["request"] == HELLO


def test_a_websocket_is_refused_with_the_status_on_which_codex_goes_on_over_http(project, server):
    with Watch(project, server.url) as watch:
        response = watch.client.get(PATHS["responses"], headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert (response.status_code, server.exchanges, watch.lines) == (426, [], [])


def test_claude_code_keeps_its_tool_search_in_front_of_anthropic_unless_the_user_chose(project, server):
    def variables(upstream, env):
        proxy = Proxy(upstream, 0)
        with proxy.serving(pytest.fail):  # no request is made
            return proxy.variables(env)

    direct = variables("https://api.anthropic.com", {})
    assert (direct["ENABLE_TOOL_SEARCH"], direct["CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"]) == ("true", "1")
    assert "ENABLE_TOOL_SEARCH" not in variables("https://api.anthropic.com", {"ENABLE_TOOL_SEARCH": "false"})
    assert "ENABLE_TOOL_SEARCH" not in variables(server.url, {})


def test_codex_is_given_the_address_as_a_setting_and_sends_plain_bodies(project, server):
    codex = project.write("codex", '#!/bin/sh\necho "$@"\n')
    codex.chmod(0o755)
    done = project.run("watch", "--upstream", server.url, "--", "./codex", "exec", "Hi")
    flags = r'-c features.enable_request_compression=false -c openai_base_url="http://127\.0\.0\.1:\d+/v1"'
    assert re.fullmatch(flags + " exec Hi\n", done.stdout)


def test_a_request_that_cannot_be_recorded_is_told_with_its_remedy_and_not_as_no_request(project, server):
    sending = (
        "import httpx2, os; "
        "httpx2.post(os.environ['OPENAI_BASE_URL'] + '/responses', content=b'?', headers={'content-encoding': 'zstd'})"
    )
    done = project.run("watch", "--upstream", server.url, "--", sys.executable, "-c", sending)
    assert "enable_request_compression=false" in done.stderr and "No request came" not in done.stderr
