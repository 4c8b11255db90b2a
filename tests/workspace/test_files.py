import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from keepwarm.errors import ToolError
from keepwarm.workspace import files
from keepwarm.workspace.files import save


@pytest.fixture
def backups(tmp_path_factory):
    return tmp_path_factory.mktemp("home") / "backups"


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "run.sh"
    path.write_bytes(b"old content")
    path.chmod(0o755)
    return path


@contextmanager
def disk_that_fills_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_script_edited_through_a_link_is_replaced_at_once_and_keeps_mode_and_link(tmp_path, script, backups):
    (tmp_path / "link").symlink_to("run.sh")
    with script.open("rb") as running:
        save(tmp_path / "link", b"new", backups)
        assert running.read() == b"old content"
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == (b"new", 0o755)
    assert (tmp_path / "link").is_symlink()
    assert sorted(os.listdir(tmp_path)) == ["link", "run.sh"]
    assert not backups.exists()


def test_a_file_with_two_names_is_rewritten_in_place_with_a_saved_copy(tmp_path, script, backups):
    os.link(script, tmp_path / "twin")
    save(script, b"new", backups)
    assert (tmp_path / "twin").read_bytes() == b"new"
    assert [(copy.read_bytes(), copy.stat().st_mode & 0o777) for copy in backups.iterdir()] == [(b"old content", 0o600)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("owner", [(1234, 1234), (0, 1234)])
def test_a_file_keeps_its_owner_and_group(script, backups, owner):
    os.chown(script, *owner)
    save(script, b"new", backups)
    assert (script.read_bytes(), script.stat().st_uid, script.stat().st_gid) == (b"new", *owner)


def test_a_new_file_gets_its_folders_and_honours_the_umask(tmp_path, backups):
    before = os.umask(0o027)
    try:
        save(tmp_path / "a/b/c.txt", b"new", backups)
    finally:
        os.umask(before)
    assert (tmp_path / "a/b/c.txt").stat().st_mode & 0o777 == 0o640


def test_what_must_not_be_written_is_refused(tmp_path, script, backups):
    script.chmod(0o444)
    os.mkfifo(tmp_path / "fifo")
    for name, cause in {"run.sh": "read-only", ".": "folder", "fifo": "regular", "run.sh/a": "Not a directory"}.items():
        with pytest.raises(ToolError, match=cause):
            save(tmp_path / name, b"new", backups)
    assert script.read_bytes() == b"old content"


@pytest.mark.parametrize("name", ["run.sh", "twin", "new/folder/file"])
def test_a_full_disk_leaves_the_old_content_and_no_litter(tmp_path, script, backups, name):
    if name == "twin":
        os.link(script, tmp_path / name)
    before = sorted(tmp_path.rglob("*"))
    with disk_that_fills_at(100), pytest.raises(ToolError, match="Free some space"):
        save(tmp_path / name, b"x" * 20_000, backups)
    assert script.read_bytes() == b"old content"
    assert sorted(tmp_path.rglob("*")) == before
    assert not list(backups.glob("*"))


async def test_a_change_gives_up_on_a_folder_that_stays_locked(script, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_WAIT", 0)
    async with files.alone(script):
        with pytest.raises(ToolError, match="kept its folder locked"):
            async with files.alone(script):
                pass
    async with files.alone(script):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_process_that_dies_in_the_middle_of_a_save_leaves_no_draft(script, backups):
    program = (
        "import pathlib, resource, signal, sys; from keepwarm.workspace.files import save;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "save(pathlib.Path(sys.argv[1]), bytes(10_000), pathlib.Path(sys.argv[2]))"
    )
    assert subprocess.run([sys.executable, "-c", program, script, backups], env={}).returncode == -signal.SIGXFSZ
    assert [path.read_bytes() for path in script.parent.iterdir()] == [b"old content"]
