import os
import re
import socket
from itertools import pairwise

import pytest

from harness import PNG, numbered


def snapshot(*folders):
    return {path: path.is_file() and path.read_bytes() for folder in folders for path in folder.rglob("*")}


def rows(page):
    """Cached and new tokens of each request."""
    found = re.findall(r"([\d,]+) +([\d,]+) +<?\$[\d.]+  ", page)
    return [tuple(int(number.replace(",", "")) for number in row) for row in found]


@pytest.fixture
def demo(project, tmp_path):
    """Runs the demo with no key, and checks what must hold in any folder."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    project.env = {"PATH": os.environ["PATH"], "HOME": str(project.home), "LANG": "C.UTF-8", "TMPDIR": str(scratch)}

    def run(**env):
        project.env |= env
        before = snapshot(project.root, project.home, scratch)
        done = project.run("demo")
        assert (done.returncode, done.stderr) == (0, "")
        assert snapshot(project.root, project.home, scratch) == before
        assert "simulated" in done.stdout and "unchanged: you have them above" in done.stdout
        assert max(map(len, done.stdout.splitlines())) <= 80
        return done.stdout

    return run


def test_each_request_reads_the_one_before_and_a_second_read_costs_next_to_nothing(project, demo):
    project.write("main.py", numbered(200))
    project.write("lib/other.py", numbered(100, "other"))

    page = demo()

    requests = rows(page)
    assert "in this folder" in page and "reads other.py" in page
    assert len(requests) == 6 and requests[0][0] == 0
    assert all(cached > sum(before) - 128 for before, (cached, _) in pairwise(requests))
    assert requests[2][1] > 2_000 and requests[-1][1] < 200


def test_an_empty_folder_gets_sample_files(demo):
    assert "sample files" in demo()


def test_secrets_binaries_pipes_and_odd_names_are_passed_over(project, demo):
    for name in (".env", "server.pem", "secrets.yaml", "new\nline.py", "\x1b[2Jwipe.py", "~/home.py"):
        project.write(name, numbered(200, "hidden"))
    project.write(os.fsdecode(b"caf\xe9.py"), numbered(200))
    project.write("picture.png", PNG * 100)
    project.write("blob.bin", bytes(range(256)) * 20)
    project.write("minified.js", "x" * 9_000)
    project.write(".keepwarm/config.toml", "not = toml =")
    os.mkfifo(project.root / "pipe")
    (project.root / "link").symlink_to("nowhere")
    project.write(
        "[bold]設計 notes with a very long name indeed.md", numbered(30).replace("\n", "\r\n").encode("utf-16")
    )

    page = demo()

    assert set(re.findall("reads (.*)", page)) == {"[bold]設計 n...deed.md"}
    assert "\x1b" not in page


def test_a_huge_folder_is_not_listed(project, demo):
    project.write("README.md", numbered(50))
    for number in range(2_100):
        project.write(f"data/{number}", "")

    assert "lists the files" not in demo()


def test_proxies_and_the_users_own_provider_are_not_used(project, server, demo):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), f"http://127.0.0.1:{proxy.getsockname()[1]}")

        demo(**proxies, SSL_CERT_FILE="/missing", KEEPWARM_BASE_URL=server.url, KEEPWARM_PROVIDER="mistyped")

        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert server.exchanges == []


def test_a_terminal_without_unicode_gets_ascii(project, demo):
    project.write("café.py", numbered(50))

    assert demo(PYTHONIOENCODING="ascii").isascii()
