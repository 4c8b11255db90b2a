"""Signing in with a ChatGPT plan, and working on one."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from accounts.stand_ins import CLIENT_ID, RESOURCE, SCOPES, as_json, pasting, redirect_of, visit
from ui.terminal import CTRL_C

from harness import breaks, wait_for
from keepwarm.agent import login
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call, Fail
from keepwarm.config.load import load
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.tools.question import DISMISSED, Answer


async def sign_in(project, ask=None):
    account = login.account_at("chatgpt", load(project.root, project.env).settings(), project.env)
    return await login.log_in(account, ask or pasting())


def stored(project):
    path = project.data / "credentials" / "chatgpt.json"
    return json.loads(path.read_text())["sign_in"] if path.exists() else {}


def files_with(project, text):
    return [path.name for path in project.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def link_in(terminal, openai):
    """It must have been written in one piece, or it could not be copied."""
    return openai.url + terminal.raw.decode().partition(openai.url)[2].split()[0].partition("\x1b")[0]


def link_shown_by(process):
    return next(line.strip() for line in process.stderr if line.startswith("http://"))


def test_the_command_signs_in_through_the_browser_and_a_run_uses_the_plan(project, server, openai):
    process = project.spawn("login", "chatgpt")
    link = link_shown_by(process)
    assert visit(redirect_of(link).partition("/auth")[0] + "/favicon.ico").status_code == 404
    assert "close this tab" in visit(link).text
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 0 and "Signed in to ChatGPT as me@example.com" in out

    asked = openai.authorizations[0]
    fixed = {"client_id": "dynamic_agent_client", "agent_name_hint": "Keepwarm", "scope": SCOPES, "resource": RESOURCE}
    assert asked.items() >= (fixed | {"response_type": "code", "code_challenge_method": "S256"}).items()
    assert asked["ext_agent_host_id"].startswith("urn:uuid:") and asked["redirect_uri"].endswith("/auth/callback")
    assert (project.data / "credentials" / "chatgpt.json").stat().st_mode & 0o777 == 0o600

    project.set(provider=None, model=None)
    server.will(Call("search", {}))
    ran = project.run("-p", "go")
    assert ran.stdout == "Done.\n" and "at API prices" in ran.stderr and "tokens in" in ran.stderr
    assert breaks(server) == []
    assert files_with(project, "plan-access-token") == files_with(project, "plan-refresh-token") == ["chatgpt.json"]


async def test_a_browser_is_opened_where_there_is_one(project, openai):
    opened = project.home / "opened"
    browser = project.write(
        "../browser", f'#!/bin/sh\necho "$1 $OPENAI_API_KEY" > {opened}.new; mv {opened}.new {opened}\n'
    )
    browser.chmod(0o755)
    project.env |= {"BROWSER": str(browser), "OPENAI_API_KEY": "not-for-the-browser"}

    async def ask(question):
        await asyncio.to_thread(wait_for, opened.exists)
        assert opened.read_text().split() == [question.link]
        await asyncio.to_thread(visit, question.link)
        await asyncio.Future()

    assert "Signed in" in await sign_in(project, ask)


async def test_a_paste_may_be_broken_into_lines_and_a_wrong_one_is_asked_for_again(project, openai):
    links = []

    async def ask(question):
        if question.link:
            links.append(question.link)
            return Answer(True, feedback=question.link)
        assert "no answer in it" in question.title
        address = redirect_of(links[0])
        return Answer(True, feedback=f" {address[:50]}\n{address[50:]} ")

    assert "Signed in" in await sign_in(project, ask)


async def test_a_second_sign_in_keeps_the_registration_and_the_host(project, openai):
    await sign_in(project)
    await sign_in(project)
    first, second = openai.authorizations
    assert second["client_id"] == CLIENT_ID and "agent_name_hint" not in second
    assert second["ext_agent_host_id"] == first["ext_agent_host_id"] and second["state"] != first["state"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"answer": {"error": "access_denied", "code": None}}, "refused in the browser"),
        ({"answer": {"error": "server_error", "code": None}}, "server_error"),
        ({"answer": {"state": "anöther"}}, "its state is not"),
        ({"answer": {"state": None}}, "its state is not"),
        ({"answer": {"client_id": None}}, "no client_id"),
        ({"answer": {"code": "stale"}}, "invalid_grant.*may have expired"),
        ({"signer": "forger"}, "could not be verified .Signature"),
        ({"signer": "nobody"}, "could not be verified"),
        ({"claims": {"aud": "oaiapp_other"}}, "could not be verified .Audience"),
        ({"claims": {"iss": "https://example.com"}}, "could not be verified .Invalid issuer"),
        ({"claims": {"exp": 1000}}, "could not be verified .Signature has expired"),
        ({"claims": {"nonce": "replayed"}}, "its nonce"),
        ({"grant": {"id_token": ""}}, "could not be verified"),
        ({"grant": {"scope": "openid profile"}}, "did not let Keepwarm use the plan"),
        ({"grant": {"access_token": None}}, "without a token"),
        ({"token_failure": as_json({}, 503)}, "answered 503"),
    ],
)
async def test_a_bad_sign_in_gives_its_cause_and_stores_no_token(project, openai, fault, cause):
    vars(openai).update(fault)
    with pytest.raises(KeepwarmError, match=f"{cause}.*`keepwarm login chatgpt`"):
        await sign_in(project)
    assert files_with(project, "-token-") == []
    with pytest.raises(ConfigError, match=r"not signed in.*`keepwarm login chatgpt`"):
        project.agent()


async def test_a_sign_in_that_fails_or_is_left_keeps_the_one_before(project, openai, monkeypatch):
    await sign_in(project)
    before = stored(project)
    openai.signer = "forger"
    with pytest.raises(KeepwarmError):
        await sign_in(project)

    async def leave(question):
        return DISMISSED

    assert await sign_in(project, leave) == ""
    monkeypatch.setattr(login, "PATIENCE", 0.01)
    with pytest.raises(KeepwarmError, match="not finished within"):
        await sign_in(project, lambda question: asyncio.Future())
    assert stored(project) == before


async def test_a_refresh_keeps_the_prefix_and_the_new_tokens_out_of_the_session(project, server, openai):
    openai.expires_in = 10  # so that each request renews it
    await sign_in(project)
    show = Call("shell", {"command": f"cat {project.data}/credentials/chatgpt.json"})
    server.will(show, show)
    agent = project.agent()
    assert (await agent.turn("go")).on_plan
    assert (await (await project.resumed()).turn("again")).status == "done"
    assert len(openai.refreshes) == 4 and len({e.headers["authorization"] for e in server.exchanges}) == 4
    assert breaks(server) == [] and server.exchanges[-1].usage.read > 0
    assert CLIENT_ID.encode() in server.exchanges[-1].raw and b"-token-" not in server.exchanges[-1].raw
    assert files_with(project, "-token-") == ["chatgpt.json"]
    assert "what the API would have cost" in project.said(Notice)[0].message
    assert "what the API would have cost" in project.run("doctor").stdout


async def test_a_token_that_is_refused_early_is_renewed(project, server, openai):
    await sign_in(project)
    openai.valid.clear()
    assert (await project.agent().turn("go")).status == "done"
    assert len(openai.refreshes) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="watches the processes through /proc")
async def test_two_processes_refresh_once(project, server, openai):
    openai.expires_in = 10
    await sign_in(project)
    openai.expires_in = 3600
    lock = project.data / "credentials" / "chatgpt.lock"
    processes = [project.spawn("-p", "go") for _ in range(2)]

    def both_are_at_the_lock():
        descriptors = (link for process in processes for link in Path(f"/proc/{process.pid}/fd").iterdir())
        return sum(link.resolve() == lock for link in descriptors) == 2

    openai.before_refresh = lambda: wait_for(both_are_at_the_lock, 15)
    assert [process.communicate(timeout=120)[0] for process in processes] == ["Done.\n"] * 2
    assert len(openai.refreshes) == 1
    assert [e.headers["authorization"] for e in server.exchanges] == [f"Bearer {stored(project)['access_token']}"] * 2


async def test_an_interrupt_during_a_refresh_does_not_lose_the_new_token(project, openai):
    openai.expires_in = 10
    await sign_in(project)
    interrupted = threading.Event()
    openai.before_refresh = lambda: interrupted.wait(30)
    turn = asyncio.create_task(project.agent().turn("go"))
    await asyncio.to_thread(wait_for, lambda: openai.refreshes)
    turn.cancel()
    await asyncio.wait([turn])
    interrupted.set()
    wait_for(lambda: stored(project)["refresh_token"] == "plan-refresh-token-2-x")


@pytest.mark.parametrize("status", [503, 403])
async def test_an_outage_of_the_sign_in_costs_neither_the_turn_nor_the_tokens(project, openai, status):
    openai.expires_in = 200
    await sign_in(project)
    before = stored(project)
    openai.token_failure = as_json({}, status)
    assert (await project.agent().turn("go")).status == "done"
    assert stored(project) == before and len(openai.refreshes) == 1


async def test_an_ended_sign_in_names_the_command_and_the_message_is_kept(project, server, openai):
    await sign_in(project)
    agent = project.agent()
    openai.valid.clear()
    openai.refresh_token = "another"
    ended = await agent.turn("my words")
    assert "has ended (refresh_token_reused). Run `keepwarm login chatgpt`." in ended.error
    assert stored(project).keys() == {"issuer", "client_id"}
    await sign_in(project)
    assert (await agent.turn("go on")).status == "done" and b"my words" in server.exchanges[-1].raw


async def test_an_ended_sign_in_can_be_made_again_within_the_turn(project, server, openai):
    await sign_in(project)
    agent = project.agent(approve=pasting(), answers=frozenset({"account"}))
    await agent.turn("go")
    openai.valid.clear()
    openai.refresh_token = "another"
    assert (await agent.turn("again")).status == "done"
    assert len(openai.authorizations) == 2 and breaks(server) == []


@pytest.mark.parametrize(
    ("status", "code", "told"),
    [
        (429, "usage_limit_exceeded", "https://chatgpt.com/settings/usage"),
        (403, "user_not_eligible", "Plus or Pro"),
        (400, "unsupported_capability", "(the field tools). A plan does not offer this"),
    ],
)
async def test_a_plans_refusal_is_final_and_says_why(project, server, openai, status, code, told):
    await sign_in(project)
    error = {"code": f"subscription_sharing_{code}", "message": "No", "param": "tools"}
    server.will(Fail(status, body=json.dumps({"error": error})))
    assert told in (await project.agent().turn("go")).error
    assert len(server.exchanges) == 1


@pytest.mark.parametrize(("provider", "renews"), [("chatgpt", False), ("openai", True)])
async def test_a_plan_is_sent_no_renewals(project, server, openai, provider, renews):
    await sign_in(project)
    if provider == "openai":
        project.use("openai", "gpt-6.2-sol")
        project.set(api_key="dummy")
    server.will(Call("shell", {"command": "sleep 0.7"}))
    await project.agent({"cache.lifetime": 0.5, "cache.ttl": "5m", "providers": {provider: {"least_cached": 1}}}).turn(
        "go"
    )
    assert any(exchange.source == "keepalive" for exchange in server.exchanges) == renews


async def test_what_a_fallback_charges_does_not_pass_for_the_plans(project, server, openai):
    await sign_in(project)
    project.env["OPENAI_API_KEY"] = "dummy"
    project.set(fallback=["openai:sol"], providers={"openai": {"base_url": f"{server.url}/v1"}})
    server.will(Call("search", {}), Fail(429, "No more", "insufficient_quota"))
    agent = project.agent()
    ended = await agent.turn("go")
    on_plan, with_key = agent.session.exchanges
    assert (ended.charged_usd, ended.cost_usd) == (with_key.cost, on_plan.cost + with_key.cost)
    assert f"${with_key.cost:.4f} charged, plan ${on_plan.cost:.4f} at API prices" in project.run("sessions").stdout


async def test_a_session_moves_to_the_plan_with_its_calls(project, server, openai):
    await sign_in(project)
    project.use("deepseek", "deepseek-v4-pro")
    project.set(api_key="dummy", providers={"chatgpt": {"base_url": f"{openai.url}/v1"}}, network_stream=False)
    server.will(Call("search", {}))
    agent = project.agent()
    await agent.turn("go")
    agent.choose({"provider": "chatgpt"})
    assert (await agent.turn("again")).status == "done" and len(openai.bodies) == 1


async def test_no_setting_moves_the_sign_in_or_its_token(project, server, openai):
    await sign_in(project)
    project.set(base_url=None)
    project.write(".keepwarm/config.toml", f'base_url = "{server.url}/v1"\n')
    with pytest.raises(ConfigError, match=f"goes only to {openai.url}"):
        project.agent(trust=True)
    project.write(".keepwarm/config.toml", f'[providers.chatgpt]\nissuer = "{server.url}"\n')
    with pytest.raises(ConfigError, match="unknown field `issuer`"):
        project.agent(trust=True)
    project.set(chatgpt_issuer="https://sign-in.invalid")
    with pytest.raises(ConfigError, match=r"only a server at 127.0.0.1"):
        await sign_in(project)
    assert server.exchanges == []


@pytest.mark.parametrize("is_down", [False, True])
async def test_logging_out_revokes_and_forgets(project, openai, is_down):
    await sign_in(project)
    agent = project.agent()
    openai.token_failure = as_json({}, 503) if is_down else None
    told = project.run("logout").stdout
    assert told.startswith("Logged out of chatgpt.") and ("did not confirm" in told) == is_down
    assert (openai.revoked[0]["token"], openai.revoked[0]["client_id"]) == ("plan-refresh-token-1-x", CLIENT_ID)
    assert files_with(project, "-token-") == []
    assert "you were signed out" in (await agent.turn("go")).error


def test_signing_in_from_the_terminal_by_pasting(project, server, openai, start):
    project.set(provider=None, model=None)
    terminal = start(ready=False)
    terminal.pick("Which provider?", "chatgpt")
    terminal.sees("Waiting for the browser")
    terminal.paste(redirect_of(link_in(terminal, openai)))
    terminal.pick("code=")
    terminal.pick("❯ gpt-6.2-sol")
    terminal.idle()
    terminal.do("hello")
    terminal.until(lambda: "at API prices" in terminal.meter and " in, " in terminal.meter)
    assert b"-token-" not in terminal.raw


def test_the_browsers_answer_withdraws_the_question_in_a_session(project, openai, start):
    project.use("deepseek", "deepseek-v4-pro")
    project.set(api_key="dummy")
    terminal = start()
    terminal.type("/login chatgpt\r")
    terminal.sees("Waiting for the browser")
    visit(link_in(terminal, openai))
    terminal.sees("/model chatgpt changes to it")
    terminal.idle()
    assert "Waiting for the browser" not in terminal.visible


@pytest.mark.parametrize(("ending", "status"), [("browser", 0), ("paste", 0), ("interrupt", 1)])
def test_the_command_gives_the_terminal_back_however_it_ends(project, openai, start, ending, status):
    terminal = start("login", "chatgpt", ready=False)
    terminal.sees("Waiting for the browser", "❯")
    if ending == "browser":
        visit(link_in(terminal, openai))
    else:
        terminal.type(CTRL_C if ending == "interrupt" else redirect_of(link_in(terminal, openai)) + "\r")
    assert terminal.ended() == status and terminal.is_sane
    assert ("access_token" in stored(project)) == (status == 0)
