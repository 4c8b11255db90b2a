"""The command line, and the settings behind it."""

import codecs
import json
import subprocess

import pytest

from harness import COMMAND, breaks
from keepwarm.bench.server import Call, Fail
from keepwarm.config.load import load

USER_CONFIG = "../home/keepwarm/config.toml"


def test_the_answer_is_on_stdout_and_the_bill_is_one_line_on_stderr(project, server):
    server.will("The answer.")
    ran = project.run("-p", "review this", stdin="a diff\n")
    assert (ran.returncode, ran.stdout) == (0, "The answer.\n")
    (line,) = ran.stderr.splitlines()
    assert all(part in line for part in (f"{server.exchanges[0].usage.prompt:,} tokens in", "0.0%", "$0.00"))
    assert server.exchanges[0].blocks[-1].text == "review this\n\na diff\n"
    assert server.exchanges[0].headers["x-cache-source"] == "turn"


def test_json_ends_with_the_result(project, server):
    project.speak("messages")
    server.will(Call("search", {}), "Found.")
    *events, result = map(json.loads, project.run("-p", "go", "--json").stdout.splitlines())
    names = ("prompt", "read", "written", "output")
    assert result["usage"] == {name: sum(getattr(e.usage, name) for e in server.exchanges) for name in names}
    assert (result["type"], result["text"], result["session"]) == ("result", "Found.", project.logs[0].stem)
    requests = [event for event in events if event["type"] == "request"]
    assert result["cost_usd"] == pytest.approx(sum(request["cost_usd"] for request in requests))
    assert (requests[1]["front_end"], requests[1]["predicted_read"]) == ("headless", requests[0]["usage"]["prompt"])
    assert {"tool_start", "tool_end", "text"} <= {event["type"] for event in events}


def test_json_ends_with_the_result_of_a_failure_too(project, server):
    server.will(Fail(401, "No."))
    ran = project.run("-p", "go", "--json")
    result = json.loads(ran.stdout.splitlines()[-1])
    assert (ran.returncode, result["type"], result["status"]) == (1, "result", "failed")


def test_the_step_limit_exits_1_and_the_session_goes_on(project, server):
    server.will(*[Call("search", {"pattern": word}) for word in "abc"])
    stopped = project.run("-p", "go", "--max-steps", "2")
    assert (stopped.returncode, len(server.exchanges)) == (1, 2)
    assert project.run("--resume", project.logs[0].stem[:6], "-p", "go on").returncode == 0
    assert breaks(server) == []
    assert "2 turns" in project.run("sessions").stdout


@pytest.mark.parametrize(
    ("settings", "config", "args", "words"),
    [
        ({"api_key": None}, "", [], "Export DEEPSEEK_API_KEY"),
        ({"api_key": "sk-é\nx"}, "", [], "stray"),
        ({"provider": None}, "", [], "ANTHROPIC_API_KEY"),
        ({"provider": "antropic"}, "", [], "Did you mean 'anthropic'"),
        ({"context_window": "big"}, "", [], "KEEPWARM_CONTEXT_WINDOW"),
        ({"base_url": "localhost:8080"}, "", [], "needs an address"),
        ({"permissions_deny": "shell(rm"}, "", [], "shell(rm"),
        ({}, "[context]\npolcy = 'keep'", [], "Did you mean 'context.policy'"),
        ({}, "[cache]\nttl = '2h'", [], "auto, 5m, 1h"),
        ({}, "model = \n", [], "line 1"),
        ({}, "[providers.deepseek]\nmarker = 'two'", [], "[providers.deepseek]"),
        ({}, "[providers.other]\nkey_variables = 3", [], "[providers.other]"),
        ({}, "", ["--resume", "nothing"], "keepwarm sessions"),
        ({}, "", ["--continue"], "no session to continue"),
    ],
)
def test_wrong_settings_give_one_message_and_exit_2(project, server, settings, config, args, words):
    project.set(**settings)
    project.write(USER_CONFIG, config)
    ran = project.run("-p", "go", *args)
    (line,) = ran.stderr.splitlines()
    assert (ran.returncode, ran.stdout, server.exchanges, project.logs) == (2, "", [], [])
    assert words in line


async def test_the_provider_whose_key_is_set_is_used(project, server):
    project.set(provider=None, model=None, api_key=None)
    project.env["DEEPSEEK_API_KEY"] = "dummy"
    await project.agent().turn("go")
    assert (server.exchanges[0].body["model"], server.exchanges[0].headers["authorization"]) == (
        "deepseek-v4-pro",
        "Bearer dummy",
    )


async def test_each_layer_overrides_the_one_below_and_rules_add_up(project):
    project.write(USER_CONFIG, 'language = "u"\neffort = "u"\nmax_output = 1\npin = "u"\npermissions.deny = ["edit"]')
    project.write(".keepwarm/config.toml", 'language = "p"\neffort = "p"\nmax_output = 2\npermissions.deny = ["shell"]')
    project.set(language="e", effort="e")
    settings = project.agent({"effort": "f"}).settings
    assert (settings.pin, settings.max_output, settings.language, settings.effort) == ("u", 2, "e", "f")
    assert settings.permissions.deny == ["edit", "shell"]


@pytest.mark.parametrize(
    "saved", [lambda t: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode(), lambda t: t.encode("utf-16")]
)
async def test_a_config_saved_on_windows_reads_the_same(project, saved):
    project.write(USER_CONFIG, saved('language = "français"\n[context]\npolicy = "keep"\n'))
    settings = project.agent().settings
    assert (settings.language, settings.context.policy) == ("français", "keep")


async def test_a_key_saved_for_one_provider_is_not_sent_to_another(project, server):
    project.write(USER_CONFIG, 'provider = "deepseek"\napi_key = "for-deepseek"\nmodel = "deepseek-flash"')
    project.set(provider=None, model=None, api_key=None)
    await project.agent({"provider": "llamacpp"}).turn("go")
    assert "authorization" not in server.exchanges[0].headers


@pytest.mark.parametrize("trust", [False, True])
def test_a_project_grants_nothing_until_it_is_trusted(project, server, trust):
    project.write(".keepwarm/config.toml", 'headers = { X-From = "project" }\npermissions.allow = ["shell(touch *)"]')
    server.will(Call("shell", {"command": "touch ran"}))
    ran = project.run("-p", "go", *["--trust"] * trust)
    assert (project.root / "ran").exists() == ("x-from" in server.exchanges[0].headers) == trust
    assert ("not trusted" in ran.stderr) != trust


def test_yes_is_not_trust(project, server):
    project.write(".keepwarm/config.toml", 'headers = { X-From = "project" }')
    project.run("-p", "go", "--yes")
    assert "x-from" not in server.exchanges[0].headers


def test_input_that_is_slow_to_come_is_waited_for(project, server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([*COMMAND, "-p", "fix"], cwd=project.root, env=project.env, text=True, **pipes)
    assert "Waiting for piped input" in process.stderr.readline()
    process.communicate("FAILED test_x")
    assert server.exchanges[0].blocks[-1].text == "fix\n\nFAILED test_x"


def test_a_mistyped_variable_is_pointed_out(project):
    project.set(context_polcy="keep", something_of_another_program="1")
    warning, _ = project.run("-p", "go").stderr.splitlines()
    assert "Did you mean 'CONTEXT_POLICY'" in warning


def test_the_environments_key_does_not_follow_a_flag_to_another_vendor(project):
    project.set(base_url=None)
    settings = load(project.root, project.env, {"provider": "openai"}).settings()
    assert (settings.api_key, settings.model) == ("", "")
