"""Harbor's own command drives the adapter through a task. `scripts/test-harbor` installs Harbor."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import engine
import keepwarm
from harness import KEY, breaks
from keepwarm.bench.server import Call, Say
from keepwarm.version import __version__

HERE = Path(__file__).parent
HARBOR = engine.FOLDER / "harbor"
SOURCE = Path(keepwarm.__file__).parents[1]
WRITE = Call("write", {"path": "greeting.txt", "content": "it's $HOME\n"})


@pytest.fixture
def harbor(tmp_path, server):
    """Runs one trial. Gives its result and its folder."""
    if not (HARBOR / "bin/harbor").exists() or not shutil.which("bwrap"):
        (pytest.fail if engine.REQUIRED else pytest.skip)("Needs bubblewrap, and Harbor from scripts/test-harbor.")
    python = [sys.prefix, sys.base_prefix, *(path for path in sys.path if "site-packages" in path), str(SOURCE)]
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(SOURCE), str(HERE)]),
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it would fetch its price list
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": server.url,
        "SANDBOX_ROOT": str(tmp_path / "root"),
        "SANDBOX_SHARED": os.pathsep.join(python),
        "SANDBOX_PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
    }

    def trial(*arguments, **more):
        command = [HARBOR / "bin/harbor", "run", "--path", HERE / "harbor_task", "--jobs-dir", tmp_path / "jobs"]
        command += ["--agent", "keepwarm.bench.harbor:Keepwarm", "--model", "anthropic/claude-sonnet-5-6"]
        command += ["--env", "harbor_sandbox:Sandbox", "--yes", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        (path,) = tmp_path.glob("jobs/*/*/result.json")
        return json.loads(path.read_text()), path.parent

    return trial


def validate(path):
    command = [HARBOR / "bin/python", "-m", "harbor.utils.trajectory_validator", path]
    done = subprocess.run(command, env={"HARBOR_TELEMETRY": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_harbor_runs_a_task_gets_the_bill_and_accepts_the_trajectory(harbor, server):
    missing = Call("read", {"path": "missing.txt"})
    server.will(Say("No rate limit here.", [missing, WRITE], reasoning="Easy."), Call("shell", {"command": "env"}))

    result, folder = harbor("--ak", "skip_install=true", "--ak", "reasoning_effort=low", "--ak", "max_steps=2")

    assert result["exception_info"] is None  # although it ended at its limit
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_info"]["version"] == __version__
    first = server.exchanges[0]
    assert '- Write "it\'s $HOME" into' in first.text and first.headers["x-api-key"] == KEY
    assert first.body["output_config"] == {"effort": "low"} and breaks(server) == []
    assert "setsid" in first.text
    billed = result["agent_result"]
    assert billed["n_input_tokens"] == sum(exchange.usage.prompt for exchange in server.exchanges)
    assert billed["n_cache_tokens"] == sum(exchange.usage.read for exchange in server.exchanges) > 0
    assert billed["cost_usd"] > 0
    validate(folder / "agent/trajectory.json")
    assert not any(KEY.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.long
def test_an_agent_that_runs_out_of_time_still_has_its_trajectory_and_bill(harbor, server):
    server.will(Call("shell", {"command": "sleep 100"}))

    result, folder = harbor("--ak", "skip_install=true", "--agent-timeout-multiplier", "0.1")

    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 0} and result["agent_result"]["cost_usd"] > 0
    validate(folder / "agent/trajectory.json")


@pytest.mark.long
def test_it_installs_itself_where_there_is_only_a_python(harbor, server):
    """This fetches Keepwarm's dependencies from the package index."""
    server.will(WRITE, "Done.")

    result, _ = harbor(SANDBOX_SHARED=str(HARBOR), SANDBOX_PATH=f"{HARBOR}/bin:/usr/bin:/bin")

    assert result["exception_info"] is None and result["verifier_result"]["rewards"] == {"reward": 1}
