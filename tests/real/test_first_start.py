"""A newcomer's first minutes: the real terminal, a real repository and a real engine."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ui.terminal import ANSWERABLE, CTRL_U, ENTER, ESC, IDLE, Terminal

from engine import llama_server
from keepwarm.store.session import StoredSession
from mcp_server import entry

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1200)]

REPOSITORY = Path(__file__).parents[2]
PATIENCE = 600  # seconds; a CPU takes its time over the first prompt
# What so small a model does turns on the day's date and the folder's name, so it is asked again in other words.
CHANGES = (
    'Use the write tool to create the file made.txt with the content "hello".',
    'Call write with {"path": "made.txt", "content": "hello"}.',
    'Call shell with {"command": "touch made.txt"}, then say done.',
)
LONG_ANSWERS = (
    "Without any tool, count from 1 to 500 in words.",
    "Tell me a long story about a lighthouse.",
    "Write a poem of fifty lines about rain.",
)


def test_set_up_trust_a_prompt_an_approval_an_interrupt_a_second_prompt_and_quit(local):
    with llama_server(context=8192) as url:
        project = local(url)
        project.set(provider=None, model=None, base_url=None, api_key=None, max_output=2000)
        clone(project)
        started = project.home.parent / "server-started"
        project.write(".mcp.json", json.dumps({"mcpServers": {"notes": entry(tools=["note"], pid=str(started))}}))
        assert list(project.home.iterdir()) == []

        terminal = Terminal(project, "--max-steps=4", patience=PATIENCE)
        try:
            set_up(terminal, url)
            terminal.until(started.exists, "the project's server")
            approve_a_change(terminal, project)
            interrupt_a_reply(terminal)
            terminal.send("Never mind that. Reply with one word: ready")
            let_the_turn_end(terminal)
            terminal.type("/quit" + ENTER)
            assert terminal.ended() == 0 and terminal.is_sane
        finally:
            print(terminal.text)
            terminal.close()

    assert "Go on with: keepwarm --resume" in terminal.words
    assert "fault in Keepwarm" not in terminal.words and "Traceback" not in terminal.words
    session = StoredSession.read(project.logs[0])
    assert len(session.history.turns) >= 3
    first, *_, last = session.exchanges
    assert last.turn == session.history.turns[-1].id and last.usage.output > 0
    assert last.usage.read >= first.usage.prompt  # by the engine's own counts, its cache outlived the interrupt


def clone(project):
    if (REPOSITORY / ".git").exists():
        subprocess.run(["git", "clone", "--quiet", REPOSITORY, project.root], env=project.env, check=True)
    else:  # these tests came in an archive
        shutil.copytree(REPOSITORY / "src", project.root / "src")
        subprocess.run(["git", "init", "--quiet", project.root], env=project.env, check=True)


def set_up(terminal, url):
    terminal.sees("Trust this project?", "notes")
    terminal.answer("y")
    terminal.pick("Which provider?", "llamacpp")
    terminal.pick("❯ http://127.0.0.1:8080/v1", f"{CTRL_U}{url}/v1")
    terminal.pick("❯ default")
    terminal.idle()


def approve_a_change(terminal, project):
    made = project.root / "made.txt"
    for prompt in CHANGES:
        terminal.send(prompt)
        terminal.until(lambda: waits_for_the_user(terminal), "a question")
        assert not made.exists()
        if ANSWERABLE in terminal.visible:
            terminal.answer("y")
        let_the_turn_end(terminal)
        if made.exists():
            return
    pytest.fail("No approved change was made.")


def interrupt_a_reply(terminal):
    for prompt in LONG_ANSWERS:
        terminal.send(prompt)
        terminal.until(lambda: has_words_after(terminal, prompt), "the reply to stream")  # noqa: B023
        if not waits_for_the_user(terminal):
            terminal.type(ESC)
        let_the_turn_end(terminal)
        if "Interrupted" in terminal.words:
            return
    pytest.fail("No reply was interrupted.")


def waits_for_the_user(terminal):
    return IDLE in terminal.visible or ANSWERABLE in terminal.visible


def let_the_turn_end(terminal):
    """A small model may think of further calls. They are refused, which ends the turn too."""
    terminal.until(lambda: waits_for_the_user(terminal), "the turn to end")
    if ANSWERABLE in terminal.visible:
        terminal.answer("n")
    terminal.idle()


def has_words_after(terminal, prompt):
    """Whether anything stands between a prompt and the spinner."""
    between = terminal.words.rpartition(prompt)[2].partition("Working")[0]
    return any(character.isalnum() for character in between)
