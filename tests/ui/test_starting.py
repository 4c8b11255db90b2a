"""First starts, and places where the terminal cannot be used."""

import os
import tomllib

import pytest
from ui.terminal import ENTER, ESC, SHIFT_TAB

from harness import KEY
from keepwarm.errors import KeepwarmError
from keepwarm.ui.draft import Inputs, Pastes


def test_without_a_terminal_it_points_to_dash_p(project):
    ended = project.run("hello")
    assert ended.returncode == 2 and "Use -p" in ended.stderr


def test_a_first_start_asks_for_a_provider_and_keeps_the_settings_file(project, server, start):
    project.set(provider=None, model=None, api_key=None)
    project.data.mkdir()
    settings = project.data / "config.toml"
    settings.write_text('# mine\n[context]\npolicy = "keep"\n')
    terminal = start("hello", ready=False)
    terminal.pick("Which provider?", "deepseek v4")
    terminal.pick("Your deepseek API key", KEY)
    terminal.pick("❯ deepseek-v4-pro")
    terminal.sees("Done.")
    terminal.quit()
    assert server.exchanges[0].headers["authorization"] == f"Bearer {KEY}"
    saved = {"provider": "deepseek", "model": "deepseek-v4-pro", "context": {"policy": "keep"}}
    assert tomllib.loads(settings.read_text()) == saved and "# mine" in settings.read_text()
    assert settings.stat().st_mode & 0o777 == 0o600 and KEY.encode() not in terminal.raw
    assert [path for path in project.data.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == [
        project.data / "credentials" / "deepseek.json"
    ]


def test_leaving_the_set_up_says_what_to_do_instead(project, start):
    project.set(api_key=None)
    terminal = start(ready=False)
    terminal.sees("Your deepseek API key")
    terminal.type(ESC)
    assert terminal.ended() == 2 and terminal.is_sane
    assert "No API key for deepseek" in terminal.words and not (project.data / "config.toml").exists()


def test_wrong_settings_end_the_run_with_their_cause(start):
    terminal = start("--provider", "antropic", ready=False)
    assert terminal.ended() == 2 and terminal.is_sane
    assert "Did you mean 'anthropic'?" in terminal.words


def test_a_project_is_trusted_only_after_a_yes(project, start):
    project.write(".keepwarm/config.toml", 'mode = "accept-edits"\n')
    for answer, mode in (("", "ask"), ("y", "accept-edits")):
        terminal = start(ready=False)
        terminal.sees("the setting mode", "Trust this project?")
        terminal.answer(answer)
        terminal.idle()
        assert terminal.meter.startswith(mode)
    assert start().meter.startswith("accept-edits")


def test_the_lack_of_a_sandbox_is_mentioned_once(project, start):
    project.env["PATH"] = str(project.home)
    terminal = start()
    for mode in ("accept-edits", "plan", "ask", "accept-edits"):
        terminal.type(SHIFT_TAB)
        terminal.until(lambda mode=mode: terminal.meter.startswith(mode))
    assert terminal.words.count("There is no sandbox here") == 1


def test_a_line_typed_before_the_prompt_appears_is_sent(server, start):
    terminal = start(ready=False)
    terminal.type("in a hurry" + ENTER + "and more")
    terminal.sees("Done.")
    terminal.holds("and more")
    assert server.exchanges[0].blocks[-1].text == "in a hurry"


def test_old_inputs_and_pastes_are_let_go(tmp_path):
    inputs, folder = tmp_path / "inputs", tmp_path / "pastes"
    inputs.write_text("".join(f'"{number}"\n' for number in range(2_001)))
    recalled = list(Inputs(inputs).load_history_strings())
    assert recalled == list(Inputs(inputs).load_history_strings()) and recalled[0] == "2000"
    assert len(inputs.read_text().split()) == 1_000

    old = Pastes(folder).collapsed("old\n" * 20)
    os.utime(next(folder.iterdir()), (0, 0))
    new = Pastes(folder).collapsed("new\n" * 20)
    assert Pastes(folder).expanded(new) == "new\n" * 20
    with pytest.raises(KeepwarmError, match="Paste it again"):
        Pastes(folder).expanded(old)
