"""What a release offered still works, and what it stored still opens."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import msgspec
import pytest

from keepwarm.bench.server import Call
from keepwarm.config.folders import project_key
from keepwarm.prompt.gate import merged
from keepwarm.store.records import VERSION
from keepwarm.ui.commands import COMMANDS
from keepwarm.wire.compare import extends
from promises.surface import SNAPSHOT, surface

HERE = Path(__file__).parent


def test_nothing_promised_is_gone():
    present = set(surface())
    gone = set(SNAPSHOT.read_text().splitlines()) - present
    assert {line for line in gone if not asks_for_less(line, present)} == set()


def asks_for_less(promised, present):
    """Whether this is a tool that still takes the arguments that it required, and requires no other."""
    tool = re.fullmatch(r"(tool \w+)\((.*)\)", promised)
    if not tool:
        return False
    required = set(tool[2].split(", "))
    forms = (re.fullmatch(rf"{tool[1]}\((.*)\)", line) for line in present)
    return any(form and set(re.findall(r"\w+", form[1])) <= required for form in forms)


def test_no_new_terminal_command_hides_one_of_the_users_own():
    released = "btw cache compact context cost diff effort export fold fork help memory mode model new quit refresh"
    hiding = {name for name, command in COMMANDS.items() if not command.gives_way}
    assert hiding == {*released.split(), "resume", "rewind"}


def test_nothing_is_public_by_accident():
    assert set(surface()) - set(SNAPSHOT.read_text().splitlines()) == set(), "Run tests/promises/surface.py."


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("speaks", ["chat", "messages", "responses"])
async def test_a_stored_session_opens_whole_and_warm(project, server, version, speaks):
    stored = HERE / f"format-{version}" / speaks
    shutil.copytree(stored / "session", project.data / "sessions" / project_key(project.root))
    (log,) = project.logs
    before = log.read_bytes()
    project.speak(speaks)
    project.set(providers={"deepseek": {"vision": True}})
    server.will(Call("recall", {"ref": "1-999"}), Call("recall", {"ref": "5"}))
    agent = project.agent(resume=True)
    assert (await agent.turn("And now?")).status == "done"

    last, sent = json.loads((stored / "last-request.json").read_bytes()), server.exchanges[0]
    assert "x-cache-break" not in sent.headers
    assert extends(sent.body, last, speaks)
    assert [turn.text for turn in agent.history.turns] == ["Look around.", "Change it.", "Thanks.", "And now?"]
    everything, spilled = server.exchanges[-1].results[-2:]
    assert "[user] Look around." in everything
    assert "\n2000\n" in spilled
    assert log.read_bytes().startswith(before)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_a_stored_config_opens_whole(project, version):
    stored = HERE / f"format-{version}"
    (project.data / "projects").mkdir(parents=True)
    shutil.copy(stored / "config.toml", project.data)
    shutil.copy(stored / "project.json", project.data / "projects" / f"{project_key(project.root)}.json")
    project.set(provider=None, model=None, base_url=None, api_key=None)
    agent = project.agent()
    expected = tomllib.loads((stored / "config.toml").read_text())
    expected["permissions"]["allow"].append("shell(make*)")
    loaded = msgspec.to_builtins(agent.settings)
    assert merged(loaded, expected) == loaded
    assert (agent.config.trusted, agent.profile.price.read) == (True, 0.5)
