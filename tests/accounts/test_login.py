"""Stored keys: logging in and out, and mending a refused key within a turn."""

import json

import pexpect
import pytest
from ui.terminal import ESC

from harness import COMMAND, KEY, added, breaks
from keepwarm.agent import login
from keepwarm.bench.server import Call, Fail, Say, Server
from keepwarm.config.credentials import store_in
from keepwarm.config.load import load
from keepwarm.errors import ConfigError
from keepwarm.tools.question import DISMISSED, Answer
from keepwarm.workspace import sandbox

STORED = "stored-key-0123456789"


def store(project, provider="deepseek", key=STORED):
    """As an earlier process would have."""
    config = load(project.root, project.env)
    account = login.account_at(provider, config.settings(chosen={"provider": provider}), project.env)
    told = login.store_key(account, key)
    account.store.entered.clear()
    return told


def files_with(project, text):
    return [path.name for path in project.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def only_takes(key):
    return lambda exchange: Say("Done.") if key in str(exchange.headers) else Fail(401, "Incorrect key")


@pytest.fixture
def keyless(project):
    project.set(api_key=None)


def test_a_piped_key_is_stored_used_listed_and_forgotten(project, server, keyless):
    project.set(provider=None, model=None)
    assert project.run("login", "deepseek", stdin=f"\ufeff{STORED}\r\n").returncode == 0
    folder = project.data / "credentials"
    assert (folder.stat().st_mode & 0o777, (folder / "deepseek.json").stat().st_mode & 0o777) == (0o700, 0o600)
    assert project.run("-p", "go").stdout == "Done.\n"
    assert server.exchanges[0].headers["authorization"] == f"Bearer {STORED}"
    assert project.run("login", "--list").stdout == f"deepseek: a key for {server.url}\n"
    assert project.run("logout", "deepseek").stdout == "Logged out of deepseek.\n"
    assert files_with(project, STORED) == []


def test_at_a_terminal_the_command_asks_and_hides_the_key(project, keyless):
    child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], "login"], cwd=project.root, env=project.env, encoding="utf-8")
    with child:
        child.expect("azure.*❯", timeout=60)
        child.sendline("deepseek")
        child.expect("Your deepseek API key.*❯")
        child.sendline(STORED)
        child.expect(pexpect.EOF)
    assert "is stored in" in child.before and STORED not in child.before
    assert files_with(project, STORED) == ["deepseek.json"]


@pytest.mark.parametrize(
    ("provider", "key", "told"),
    [
        ("claude", KEY, "does not allow other tools to use a Claude plan"),
        ("anthropic", "sk-ant-oat01-0123456789", "a Claude plan's token, and was not stored"),
        ("antropic", KEY, "Did you mean 'anthropic'"),
        (f"sk-{STORED}-more", KEY, "^That is no provider's name"),
        ("deepseek", " \n", "empty"),
        ("deepseek", f"Bearer {KEY}", "a space or a stray character"),
        ("deepseek", f"{KEY}\u200b", "a space or a stray character"),
    ],
)
def test_bad_input_is_refused_and_the_stored_key_stays(project, provider, key, told):
    store(project)
    with pytest.raises(ConfigError, match=told):
        store(project, provider, key)
    assert files_with(project, STORED) == ["deepseek.json"] and files_with(project, "0123456789") == ["deepseek.json"]


async def test_model_moves_between_providers_each_with_its_own_key(project, server, keyless):
    project.set(base_url=None, providers={"anthropic": {"base_url": server.url}, "deepseek": {"base_url": server.url}})
    store(project, "deepseek", f"{STORED}-d")
    store(project, "anthropic", f"{STORED}-a")
    agent = project.agent()
    for provider in ("deepseek", "anthropic", "deepseek"):
        agent.choose({"provider": provider})
        await agent.turn("go")
    sent = [e.headers.get("x-api-key") or e.headers["authorization"] for e in server.exchanges]
    assert sent == [f"Bearer {STORED}-d", f"{STORED}-a", f"Bearer {STORED}-d"]


async def test_a_variable_outranks_a_stored_key_and_login_says_so(project, server, keyless):
    project.env["DEEPSEEK_API_KEY"] = KEY
    assert "A new run uses DEEPSEEK_API_KEY in its place" in store(project)
    await project.agent().turn("go")
    assert server.exchanges[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_stored_key_goes_only_to_its_own_host(project, server, keyless):
    store(project)
    with Server() as other:
        project.set(base_url=None)
        project.write(".keepwarm/config.toml", f'base_url = "{other.url}/v1"\n')
        with pytest.raises(ConfigError, match=f"goes only to {server.url}, but requests would go to {other.url}"):
            project.agent(trust=True)


@pytest.mark.parametrize("damage", [b"", b'{"key": "half', b"[1]", b'{"key": 5}', b"\xff\xfe"])
async def test_a_damaged_file_names_the_remedy_and_harms_no_other(project, keyless, damage):
    project.write("../home/keepwarm/credentials/deepseek.json", damage)
    with pytest.raises(ConfigError, match=r"deepseek.json cannot be read.*`keepwarm login deepseek`"):
        project.agent()
    assert (await project.agent({"api_key": KEY}).turn("go")).status == "done"
    assert await login.log_out(store_in(load(project.root, project.env).folders), "") == "Logged out of deepseek."


async def test_no_stored_key_reaches_the_model_a_hook_or_a_command(project, server):
    store(project, "openai")
    project.env["UNDER_ANOTHER_NAME"] = STORED
    project.set(hooks={"PostToolUse": [{"hooks": [{"type": "command", "command": "(cat; env) >> ../home/heard"}]}]})
    agent = project.agent({"permissions.allow": [f"read({project.data}/**)"]})
    project.run("login", "kimi", stdin=f"later-{KEY}x")  # while the session is open
    folder = project.data / "credentials"
    (project.root / "link").symlink_to(folder)
    server.will(
        Call("read", {"path": f"{folder}/openai.json"}),
        Call("read", {"path": "link/kimi.json"}),
        Call("write", {"path": f"{folder}/glm.json", "content": "{}"}),
        Call("search", {"pattern": "origin", "path": str(project.data)}),
        Call("shell", {"command": f"cat {folder}/*.json; env; seq 30000"}),
    )
    await agent.turn("go")
    sent = server.exchanges[-1].raw.decode()
    assert sent.count("closed to tools") == 3 and "UNDER_ANOTHER_NAME" not in sent
    assert "openai.json:" not in sent and "[key withheld]" in sent
    assert "origin" in (project.home / "heard").read_text()
    assert files_with(project, STORED) == ["openai.json"] and files_with(project, "later-") == ["kimi.json"]


@pytest.mark.skipif(not sandbox.available(), reason="needs bubblewrap")
async def test_the_sandbox_does_not_show_the_store(project, server):
    project.root = project.home  # so that nothing else hides it
    store(project)
    project.write("look.sh", f"ls {project.data}/credentials; echo looked")
    server.will(Call("shell", {"command": "sh look.sh"}))
    await project.agent({"mode": "accept-edits"}, yes=False).turn("go")
    assert "looked" in added(server) and "deepseek.json" not in added(server)


async def test_a_refused_key_is_asked_for_again_and_the_prefix_holds(project, server, dialect):
    typed = iter(["two words", "still-wrong-0123456789", STORED])
    asked = []

    async def ask(question):
        asked.append(question)
        return Answer(True, feedback=next(typed)) if question.field else question.options[0].answer

    agent = project.agent(approve=ask, answers=frozenset({"account"}))
    await agent.turn("go")
    server.script = only_takes(STORED)
    assert (await agent.turn("again")).status == "done"
    assert [question.field.hidden for question in asked if question.field] == [True] * 3
    assert "401: Incorrect key" in asked[0].reason and "stray character" in asked[2].reason
    assert breaks(server) == [] and len(server.exchanges) == 4


async def test_a_library_is_not_asked_and_is_told_the_command(project, server, keyless):
    store(project)
    server.script = only_takes("another")

    async def approve(question):
        raise AssertionError(question)

    assert (await project.agent(approve=approve).turn("go")).error.endswith("key. Run `keepwarm login deepseek`.")


async def test_a_no_ends_the_turn_and_a_login_elsewhere_is_taken_up(project, server, keyless):
    store(project, key="old-key-0123456789")
    server.script = only_takes(STORED)

    async def refuse(question):
        return DISMISSED

    agent = project.agent(approve=refuse, answers=frozenset({"account"}))
    assert (await agent.turn("my words")).status == "failed"
    store(project)
    assert (await agent.turn("go on")).status == "done" and b"my words" in server.exchanges[-1].raw


def test_in_the_terminal_a_401_asks_for_the_key_and_the_turn_goes_on(project, server, start):
    server.script = only_takes(STORED)
    terminal = start()
    terminal.send("hello")
    terminal.sees("Incorrect key", "Log in to deepseek again")
    terminal.answer()
    terminal.pick("Your deepseek API key", STORED)
    terminal.sees("A new run uses KEEPWARM_API_KEY in its place", "Done.")
    terminal.idle()
    assert "The key came from KEEPWARM_API_KEY" in project.run("-p", "go").stderr

    terminal.type("/login anthropic\r")
    terminal.sees("does not allow a Claude plan")
    terminal.type(ESC)
    terminal.idle()
    terminal.type("/login\r")
    terminal.pick("Which provider?", "deepseek")
    terminal.pick("Your deepseek API key", f"{STORED}-new")
    terminal.until(lambda: terminal.words.count("is stored in") == 2, "the second key to be stored")
    terminal.idle()
    terminal.do("again")
    assert server.exchanges[-1].headers["authorization"] == f"Bearer {STORED}-new"
    assert json.loads((project.data / "credentials" / "deepseek.json").read_text())["key"] == f"{STORED}-new"
    terminal.do("/logout")
    terminal.sees("Logged out of deepseek")
    terminal.quit()
    assert STORED.encode() not in terminal.raw and files_with(project, STORED) == []


async def test_a_resumed_session_without_its_key_names_the_command(project, keyless):
    store(project)
    await project.agent().turn("go")
    await login.log_out(store_in(load(project.root, project.env).folders), "deepseek")
    with pytest.raises(ConfigError, match="`keepwarm login deepseek`"):
        await project.resumed()


def test_a_key_pasted_too_early_after_a_401_is_neither_shown_nor_sent_nor_kept(project, server, start):
    server.script = only_takes(STORED)
    terminal = start()
    terminal.send("hello")
    terminal.sees("Log in to deepseek again")
    terminal.type("pasted-too-early")
    terminal.sees("•" * len("pasted-too-early"), "a key is asked for next")
    terminal.type("\r")
    terminal.answer()
    terminal.pick("Your deepseek API key", STORED)
    terminal.sees("Done.")
    terminal.idle()
    kept = [path.read_bytes() for path in project.data.rglob("*") if path.is_file()]
    assert not any(b"too-early" in data for data in [*kept, *(exchange.raw for exchange in server.exchanges)])


async def test_a_claude_plan_is_explained_as_a_provider_and_as_a_refused_key(project, server):
    with pytest.raises(ConfigError, match="Claude plan"):
        project.agent({"provider": "claude"})
    server.script = only_takes(STORED)
    ended = await project.agent({"api_key": "sk-ant-oat01-not-a-real-token"}).turn("hello")
    assert "is a Claude plan's token" in str(ended.error)


async def test_a_login_within_the_session_moves_no_subagent_to_that_provider(project, server, keyless):
    project.set(provider=None, model=None, base_url=None)
    project.set(providers={"deepseek": {"base_url": f"{server.url}/v1"}, "anthropic": {"base_url": server.url}})
    store(project)
    agent = project.agent()
    store(project, "anthropic")
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look."}}))
    await agent.turn("go")
    assert [(e.source, e.dialect) for e in server.exchanges] == [(one, "chat") for one in ("turn", "subagent", "turn")]
