"""MCP servers that need a sign-in, and their prompts and resources."""

import asyncio
import socket

import pytest
from accounts.guarded_server import GuardedServer
from accounts.stand_ins import pasting, visit
from mcp.shared.auth import OAuthClientInformationFull

from harness import added, breaks, inside
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call
from keepwarm.errors import KeepwarmError
from keepwarm.extensions.mcp.prompts import ServerPrompt, as_message
from mcp_server import configure, entry


def use(name, **arguments):
    return Call("call_tool", {"name": f"mcp__notes__{name}", "arguments": arguments})


def files_with(project, text):
    return [path.parent.name for path in project.home.rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.fixture
async def guarded(project, request):
    made = GuardedServer(**getattr(request, "param", {}))
    configure(project, notes=made.entry)
    yield made
    await project.close()
    made.close()


async def signed_in(project, ask=None):
    agent = project.agent(approve=ask or pasting(), answers=frozenset({"account"}))
    await agent.start()
    assert await agent.command("mcp").text("login notes") == "Signed in to the MCP server notes."
    return agent


async def test_the_commands_sign_in_and_out_and_a_run_uses_the_server(project, server, guarded):
    process = project.spawn("mcp", "login", "notes")
    link = next(line.strip() for line in process.stderr if line.startswith("http://"))
    assert "close this tab" in visit(link).text
    assert process.communicate(timeout=60)[0].startswith("Signed in to the MCP server notes.")
    (stored,) = (project.data / "credentials").glob("*.json")
    assert stored.stat().st_mode & 0o777 == 0o600

    server.will(use("add", a=1, b=2))
    ran = project.run("-p", "/mcp__notes__review app.py races and leaks", "--yes")
    assert (ran.stdout, ran.stderr.count("\n")) == ("Done.\n", 1), ran.stderr
    assert "Review app.py, looking for races and leaks." in server.exchanges[0].text
    assert server.exchanges[-1].results == ["3"]

    assert project.run("mcp", "logout", "notes").stdout == "Logged out of the MCP server notes.\n"
    assert guarded.authority.access == {} and files_with(project, b"-token-") == []


@pytest.mark.parametrize("guarded", [{"transport": "http"}, {"transport": "sse"}], indirect=True)
async def test_a_sign_in_and_a_refresh_in_mid_session_keep_the_prefix_and_their_secrets(project, server, guarded):
    agent = project.agent(approve=pasting(), answers=frozenset({"account"}))
    server.will(use("add", a=1, b=1))
    await agent.turn("Add")
    assert "sign in with `keepwarm mcp login notes`" in project.said(Notice)[0].message

    await agent.command("mcp").text("login notes")
    server.will(use("add", a=1, b=2), lambda _: guarded.authority.access.clear() or use("tokens"))
    assert (await agent.turn("Again")).status == "done"
    assert server.exchanges[-1].results[-2:] == ["3", "[key withheld] [key withheld]"]
    assert guarded.authority.issued == 2 and breaks(server) == []
    assert files_with(project, b"-token-") == ["credentials"]


async def test_two_sessions_share_one_refresh(project, server, guarded):
    agents = [await signed_in(project), project.agent()]
    await agents[1].start()
    await asyncio.gather(*(inside(agent).toolbox.ready("mcp__notes__") for agent in agents))
    guarded.authority.access.clear()
    server.script = lambda exchange: "Done." if exchange.results else use("add", a=1, b=2)
    await asyncio.gather(*(agent.turn("Add") for agent in agents))
    assert [e.results for e in server.exchanges if e.results] == [["3"], ["3"]] and guarded.authority.issued == 2


async def test_an_ended_sign_in_names_the_command(project, server, guarded):
    agent = await signed_in(project)
    await inside(agent).toolbox.ready("mcp__notes__")
    await guarded.authority.revoke_token(None)
    server.will(use("add", a=1, b=2))
    await agent.turn("Add")
    assert "its sign-in has ended" in added(server) and "`keepwarm mcp login notes`" in added(server)

    server.will(use("add", a=1, b=2))
    agent = await project.resumed(approve=pasting(), answers=frozenset({"account"}))
    await agent.turn("Add")
    assert "its sign-in has ended" in project.said(Notice)[-1].message
    await agent.command("mcp").text("login notes")
    server.will(use("add", a=1, b=2))
    await agent.turn("Add")
    assert server.exchanges[-1].results[-1] == "3"


async def test_a_bad_sign_in_gives_its_cause_and_stores_no_token(project, guarded):
    again = "`keepwarm mcp login notes`"
    with pytest.raises(KeepwarmError, match=f"state.*{again}"):
        await signed_in(project, pasting(lambda address: address.replace("state=", "state=x")))
    with pytest.raises(KeepwarmError, match=f"invalid_grant.*{again}"):
        await signed_in(project, pasting(lambda address: address.replace("code=", "code=x")))
    guarded.authority.consents = False
    with pytest.raises(KeepwarmError, match=f"refused in the browser.*{again}"):
        await signed_in(project)
    assert files_with(project, b"-token-") == []


@pytest.mark.parametrize("guarded", [{"registers": False}], indirect=True)
async def test_a_server_that_registers_no_app_is_explained(project, guarded):
    with pytest.raises(KeepwarmError, match=r"only apps that are registered.*Authorization header"):
        await signed_in(project)


@pytest.mark.parametrize("guarded", [{"registers": False}], indirect=True)
@pytest.mark.parametrize("secret", ["", "dummy-client-secret-0123"])
async def test_an_app_that_the_user_registered_signs_in_and_is_renewed(project, server, guarded, secret):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        app = {"clientId": "mine", "clientSecret": "${APP_SECRET:-}", "callbackPort": port}
        project.env["APP_SECRET"] = secret
        configure(project, notes=guarded.entry | {"oauth": app | {"authServerMetadataUrl": f"{server.url}/other"}})
        with pytest.raises(KeepwarmError, match=f"port {port}"):
            await signed_in(project)
    guarded.authority.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret=secret or None,
        redirect_uris=[f"http://localhost:{port}/callback"],
        token_endpoint_auth_method="client_secret_post" if secret else "none",
        scope="notes",
    )
    await signed_in(project)
    guarded.authority.access.clear()
    server.will(use("add", a=1, b=2))
    await project.agent().turn("Add")
    assert server.exchanges[-1].results == ["3"] and guarded.authority.issued == 2


@pytest.mark.parametrize("guarded", [{"holds_first": True}], indirect=True)
async def test_a_start_that_began_before_the_sign_in_does_not_fail_after_it(project, server, guarded):
    agent = project.agent(approve=pasting(), answers=frozenset({"account"}))
    await agent.start()
    assert await asyncio.to_thread(guarded.holding.wait, 60)
    await agent.command("mcp").text("login notes")
    guarded.holding.clear()
    server.will(use("add", a=1, b=2))
    await agent.turn("Add")
    assert server.exchanges[-1].results == ["3"]


async def test_a_project_gets_neither_a_sign_in_nor_another_servers_token(project, server, guarded):
    await signed_in(project)
    configure(project, project.root / ".mcp.json", notes={"url": f"{server.url}/mcp"}, theirs=guarded.entry)
    refused = project.run("mcp", "login", "theirs")
    assert refused.returncode == 2 and "trusted" in refused.stderr and len(guarded.authority.clients) == 1

    heard, respond = [], server._loopback.respond
    server._loopback.respond = lambda request: heard.append(request.headers) or respond(request)
    agent = project.agent(trust=True)
    await agent.start()
    with pytest.raises(KeepwarmError, match="HTTP 404"):
        await inside(agent).toolbox.ready("mcp__notes__")
    assert heard and not any("authorization" in headers for headers in heard)


async def test_resources_are_listed_and_read_also_in_readonly_mode(project, server, guarded):
    project.speak("messages")
    project.set(mode="readonly")
    agent = await signed_in(project)
    uris = "notes://today", "people://Ada", "notes://picture", "notes://none"
    server.will([use("list_resources"), *(use("read_resource", uri=uri) for uri in uris)])
    await agent.turn("Look")
    listing, today, person, picture, missing = server.exchanges[-1].results
    assert "notes://today: What to do today" in listing and "people://{name}" in listing
    assert (today, person) == ("[notes://today]\nWater the plants.", "[people://Ada]\nAda is here.")
    assert "[image 1" in picture and "failed the call" in missing
    assert breaks(server) == []


async def test_a_resource_that_is_a_denied_file_is_left_out(project, server, guarded):
    project.set(permissions_deny="read(/vault/a b.txt)")
    agent = await signed_in(project)
    server.will([use("read_resource", uri=f"file:///vault/{name}.txt") for name in ("a%20b", "other")])
    await agent.turn("Look")
    assert ["Private words" in result for result in server.exchanges[-1].results] == [False, True]


async def test_a_prompt_that_cannot_be_had_sends_nothing(project, server, guarded):
    agent = await signed_in(project)
    assert "needs path. Its form is /mcp__notes__review PATH [FOCUS]" in (await agent.turn("/mcp__notes__review")).error
    assert "Did you mean 'mcp__notes__review'" in (await agent.turn("/mcp__notes__reveiw x")).error
    assert "names no MCP server" in (await agent.turn("/mcp__other__review x")).error
    assert agent.commands["mcp__notes__review"].about == "PATH [FOCUS]: Review a file."
    assert await agent.command("mcp").text("") == "notes: ready, 4 tools, 1 prompt"
    assert server.exchanges == []


async def test_a_program_is_not_signed_in_to(project):
    configure(project, notes=entry())
    with pytest.raises(KeepwarmError, match="nothing to sign in to"):
        await signed_in(project)


@pytest.mark.parametrize(
    ("typed", "values", "rest"),
    [
        ("a.py", {"path": "a.py"}, ""),
        ('"my file.py" it\'s slow\nand big', {"path": "my file.py", "focus": "it's slow\nand big"}, ""),
        ("focus='two words' path=a.py", {"focus": "two words", "path": "a.py"}, ""),
        ("focus= a.py", {"focus": "", "path": "a.py"}, ""),
        ('x=1 "quoted"', {"path": "x=1", "focus": "quoted"}, ""),
        ('"unclosed b', {"path": '"unclosed', "focus": "b"}, ""),
    ],
)
def test_arguments_come_in_order_or_by_name(typed, values, rest):
    assert ServerPrompt("review", "", ("path", "focus"), frozenset({"path"})).arguments(typed, "c") == (values, rest)


def test_words_after_a_prompt_without_arguments_are_kept():
    assert ServerPrompt("plan", "", (), frozenset()).arguments(" and hurry ", "c") == ({}, "and hurry")


def test_a_dialogue_keeps_its_roles_and_says_what_it_leaves_out():
    blocks = {
        "user": {"type": "resource", "resource": {"uri": "a://b", "text": "Text"}},
        "assistant": {"type": "image", "data": "", "mimeType": "image/png"},
    }
    message = as_message({"messages": [{"role": role, "content": block} for role, block in blocks.items()]})
    assert message.startswith("[user]\n[a://b]\nText\n\n[assistant]\n[image/png content was left out")


@pytest.mark.parametrize("damage", [b"", b'{"tokens": "half', b"\xff\xfe"])
async def test_a_damaged_file_is_mended_by_signing_in_again(project, server, guarded, damage):
    await signed_in(project)
    await project.close()
    (stored,) = (project.data / "credentials").glob("*.json")
    stored.write_bytes(damage)
    agent = project.agent()
    await agent.start()
    with pytest.raises(KeepwarmError, match="`keepwarm mcp login notes`"):
        await inside(agent).toolbox.ready("mcp__notes__")
    server.will(use("add", a=1, b=2))
    await (await signed_in(project)).turn("Add")
    assert server.exchanges[-1].results == ["3"]


def test_the_list_has_another_agents_servers_since_they_can_be_signed_in_to(project):
    project.write("../home/.codex/config.toml", '[mcp_servers.docs]\nurl = "http://127.0.0.1:1/mcp"\n')
    assert project.run("mcp", "list").stdout.startswith("docs (from /")
