import os
import socket
import subprocess
import sys

import pytest

from keepwarm.workspace import sandbox

pytestmark = pytest.mark.skipif(not sandbox.available(), reason="needs bubblewrap")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    return tmp_path / "project"


def argv(root, command, cwd="."):
    base = root.parent
    return [
        *sandbox.wrap(root, root / cwd, base / "state/scratch", [base / "state"], base / "home"),
        "bash",
        "-c",
        command,
    ]


def run(root, command, cwd=".", **options):
    options |= {"env": {"PATH": os.defpath}, "input": "", "text": True}
    return subprocess.run(argv(root, command, cwd), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)


def test_a_command_writes_to_the_project_and_to_a_temporary_folder_that_lasts(root):
    assert run(root, "echo one > made && echo two > $TMPDIR/kept", cwd="src").returncode == 0
    assert (root / "src/made").read_text() == "one\n"
    assert run(root, "cat /tmp/kept").stdout == (root.parent / "state/scratch/kept").read_text() == "two\n"


@pytest.mark.parametrize("command", ["touch ../beside", "ln -s .. up && touch up/beside"])
def test_a_write_beside_the_project_fails_and_looks_blocked(root, command):
    assert sandbox.looks_blocked(run(root, command).stdout)
    assert not (root.parent / "beside").exists()


def test_an_ordinary_failure_does_not_look_blocked(root):
    done = run(root, "cat missing")
    assert done.returncode == 1
    assert not sandbox.looks_blocked(done.stdout)


def test_even_root_has_no_capabilities(root):
    assert run(root, "grep CapEff /proc/self/status").stdout.split() == ["CapEff:", "0" * 16]


@pytest.mark.parametrize("name", [".git/config", ".keepwarm/config.toml", ".claude/settings.json", ".mcp.json"])
def test_settings_can_be_neither_made_nor_changed(root, name):
    attempt = f"mv {name.split('/')[0]} moved; mkdir -p $(dirname {name}); echo changed > {name}"
    assert run(root, attempt).returncode != 0
    sandbox.tidy(root)
    assert os.listdir(root) == ["src"]

    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text("mine")
    assert sandbox.looks_blocked(run(root, attempt).stdout)
    sandbox.tidy(root)
    assert (root / name).read_text() == "mine"


def test_credentials_and_keepwarms_own_files_are_masked(root):
    for name in ("home/.ssh/id_rsa", "home/.netrc", "home/.docker/config.json", "state/config.toml", "home/notes"):
        (root.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (root.parent / name).write_text(name)
    assert run(root, "grep -rhs . ../home ../state").stdout == "home/notes\n"


def test_a_project_inside_a_hidden_folder_still_works(root):
    (root.parent / "config.toml").write_text("key")
    prefix = sandbox.wrap(root, root, root.parent / "scratch", [root.parent], root.parent / "home")
    done = subprocess.run([*prefix, "sh", "-c", "touch made; ls .."], env={"PATH": os.defpath}, capture_output=True)
    assert done.stdout == b"project\n"
    assert (root / "made").exists()


def test_a_server_on_this_machine_cannot_be_reached(root):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert subprocess.run(["bash", "-c", command], env={"PATH": os.defpath}).returncode == 0
        assert sandbox.looks_blocked(run(root, command).stdout)


def test_an_inherited_descriptor_survives(root):
    reader, writer = os.pipe()
    run(root, f"pwd >&{writer}", pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == f"{root}\n"


def test_the_command_dies_with_its_parent(root):
    script = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    command = [sys.executable, "-c", script, *argv(root, "echo started; sleep 60")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={"PATH": os.defpath}) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        assert parent.communicate(timeout=30)[0] == b""  # the pipe closes only when sleep has gone
