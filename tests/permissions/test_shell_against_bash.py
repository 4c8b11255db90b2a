"""Wherever the parser claims to understand a line, real bash must run nothing that it did not see."""

import os
import random
import shutil
import subprocess

import pytest

from keepwarm.permissions.shell import Script

PIECES = [
    *["a", "b", "c", " ", " ", " a", " b "] * 4,
    *(";", "&&", "|", "\n", "\\\n", "\\", "'", '"', "''", '"a b"', "'b;c'", "`", "`c`", "$(", "$(c)", "(", ")", "#"),
    *("{ ", "}", "{", ",", "$", "=", "!", "\t", "\r", ">", " >f", "2>&1", "<<<", " <<E\n", " <<'E'\n", "\nE\n", "\nE"),
]
# No program can be found, so bash reports each command that it would have run.
REPORT = 'command_not_found_handle() { local IFS=$\'\\1\'; printf "%s\\2" "$*" >> "$LOG"; }\n'


def test_bash_runs_only_the_commands_that_the_parser_saw(tmp_path):
    chance, log, checked = random.Random(0), tmp_path / "log", 0
    folder = tmp_path / "work"
    folder.mkdir()
    while checked < 600:
        line = "a" + "".join(chance.choices(PIECES, k=chance.randint(2, 9)))
        script = Script(line)
        words = [word for part in script.parts for word in (*part.words, *part.writes)]
        if not script.understood or not all(word.known for word in words):
            continue
        checked += 1
        log.write_bytes(b"")
        environment = {"PATH": str(tmp_path / "empty"), "LOG": str(log)}
        argv = [shutil.which("bash"), "--norc", "-c", REPORT + line]
        subprocess.run(argv, cwd=folder, env=environment, input=b"", capture_output=True)
        ran = set(log.read_bytes().decode().split("\2")[:-1])
        assert ran <= {"\1".join(word.text for word in part.words) for part in script.parts}, repr(line)
        assert set(os.listdir(folder)) <= {word.text for part in script.parts for word in part.writes}, repr(line)
        for file in folder.iterdir():
            file.unlink()


@pytest.mark.parametrize(
    "line", ['a $"b"', "1b= a", "a -2>&1", "a >&1\\b", "!'a'", "{}", "a >f$$", "a=\\\n b c", "a |\\ b", "a \n\\b"]
)
def test_a_line_that_the_grammar_misreads_is_not_understood(line):
    assert not Script(line).understood
