"""Sessions survive whatever ends their process."""

import resource
import signal

import pytest

from harness import breaks, numbered, wait_for
from keepwarm.bench.server import Call
from keepwarm.store.log import StoreError


def hold(project, server):
    """A process that is in the second of three calls."""
    commands = ["echo 1 >> ran", "echo 2 >> ran; touch began; sleep 600", "echo 3 >> ran"]
    server.will([Call("shell", {"command": command}) for command in commands])
    process = project.spawn("-p", "go", "--yes")
    wait_for((project.root / "began").exists)
    return process


@pytest.mark.parametrize(
    ("how", "status", "why"),
    [(signal.SIGINT, 130, "Interrupted by the user"), (signal.SIGKILL, -9, "Keepwarm stopped")],
)
def test_each_call_has_one_result_and_none_runs_again(project, server, dialect, how, status, why):
    process = hold(project, server)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert project.run("-c", "-p", "go on", "--yes").returncode == 0
    first, second, third = server.exchanges[-1].results
    assert (first, second.partition(" before this call finished")[0]) == ("(no output)", why)
    assert "not run" in third or "before this call finished" in third
    assert (project.root / "ran").read_text().split() == ["1", "2"]
    assert breaks(server) == []


def test_a_session_has_one_owner_and_a_dead_one_does_not_count(project, server):
    process = hold(project, server)
    second = project.run("-c", "-p", "me too")
    assert (second.returncode, "in use by another process" in second.stderr) == (1, True)
    process.kill()
    process.communicate()
    assert project.run("-c", "-p", "now").returncode == 0


async def test_a_log_cut_at_any_byte_of_its_end_keeps_every_whole_record(project, server):
    server.will("Réponse 😀")
    await project.agent().turn("one")
    await project.close()
    (path,) = project.logs
    whole = path.read_bytes()
    for lost in range(1, 40):
        path.write_bytes(whole[:-lost])
        agent = await project.resumed()
        assert bool(agent.session.torn) == (lost > 1)
        await agent.turn("two")
        agent = await project.resumed()
        assert ([user.text for user in agent.history.turns], agent.session.torn) == (["one", "two"], 0)
        assert server.exchanges[-1].extends(server.exchanges[0])
        await project.close()


def test_a_torn_record_is_reported(project):
    project.run("-p", "one")
    with project.logs[0].open("ab") as log:
        log.write('{"type":"user","text":"é'.encode()[:-1])
    assert "last record was incomplete" in project.run("-c", "-p", "two").stderr


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data.replace(b'"version":1', b'"version":99'), "Upgrade Keepwarm"),
        (lambda data: data.replace(b'{"type":"user"', b"{oops"), "Line 3"),
        (lambda data: b"hello\n", "not a Keepwarm session"),
    ],
)
async def test_a_log_that_cannot_be_read_is_explained_and_left_alone(project, damage, words):
    await project.agent().turn("one")
    await project.close()
    (path,) = project.logs
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StoreError, match=words):
        project.agent(resume=True)
    assert path.read_bytes() == damaged


def test_a_full_disk_gives_one_message_and_the_session_resumes(project, server):
    project.write("a.txt", numbered(500))
    project.run("-p", "one")
    room = project.logs[0].stat().st_size + 2000
    server.will(Call("read", {"path": "a.txt"}))
    full = project.run("-c", "-p", "two", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert (full.returncode, "Free some space" in full.stderr, "Traceback" in full.stderr) == (1, True, False)
    assert project.run("-c", "-p", "three").returncode == 0
    assert breaks(server) == []


async def test_a_fork_extends_its_parent_and_can_recall_what_the_parent_spilled(project, server):
    server.will(Call("shell", {"command": "seq 20000"}))
    agent = project.agent()
    await agent.turn("one")
    fork = agent.session.fork()
    fork.save()
    fork.close()
    ref = server.exchanges[-1].results[0].partition("recall(")[2].partition(")")[0]
    server.will(Call("recall", {"ref": ref}))
    await project.agent(resume=fork.id).turn("two")
    assert "\n9000\n" in server.exchanges[-1].results[-1]
    assert breaks(server) == []
