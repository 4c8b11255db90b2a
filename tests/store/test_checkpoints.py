import random
import stat
from pathlib import Path

import pytest

from keepwarm.errors import KeepwarmError
from keepwarm.store.checkpoints import Checkpoints, Restored


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "checkpoints"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "app.py"


def write(folder, at, path, data):
    """Each call opens the folder afresh, as a process does after a crash."""
    Checkpoints(folder).record(at, path, path.read_bytes() if path.exists() else None, data)
    path.write_bytes(data)


def restore(folder, *ats):
    return Checkpoints(folder).restore(ats, Path.write_bytes)


def test_nothing_is_created_until_a_write_and_then_only_the_user_can_read_it(folder, file):
    assert restore(folder, 1) == Restored()
    assert Checkpoints(folder).changes([1]) == []
    assert not folder.exists()
    write(folder, 1, file, b"one")
    restore(folder, 1)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {0o700, 0o600}


def test_a_rewind_goes_back_turn_by_turn_and_keeps_what_it_replaces(folder, file):
    for at, data in enumerate([b"one", b"two", b"three"]):
        write(folder, at, file, data)
    assert Checkpoints(folder).changes([1, 2]) == [(file, b"one", b"three")]
    assert restore(folder, 1, 2) == Restored(restored=(file,))
    assert file.read_bytes() == b"one"
    assert restore(folder, 0) == Restored(removed=(file,))
    assert not file.exists()
    assert {path.read_bytes() for path in (folder / "overwritten").iterdir()} == {b"one", b"three"}


def test_restoring_again_leaves_alone_what_the_user_has_redone(folder, file):
    file.write_bytes(b"old")
    write(folder, 1, file, b"new")
    restore(folder, 1)
    file.write_bytes(b"new")
    assert restore(folder, 1) == Restored()
    assert file.read_bytes() == b"new"


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_users_changes_between_and_after_ours_are_kept(folder, file, encoding, ending):
    def lines(text):
        return "".join(line + ending for line in text.split()).encode(encoding)

    file.write_bytes(lines("a b c d é"))
    write(folder, 1, file, lines("a OURS c d é"))
    file.write_bytes(lines("a OURS theirs d é"))
    write(folder, 2, file, lines("a OURS theirs d MORE é"))
    file.write_bytes(lines("first a OURS theirs d MORE é last"))
    assert restore(folder, 1, 2) == Restored(restored=(file,))
    assert file.read_bytes() == lines("first a b theirs d é last")


@pytest.mark.parametrize(
    ("before", "ours", "theirs", "why"),
    [
        (b"a\nb\n", b"a\nours\n", b"a\ntheirs\n", "changed again"),
        (b"a\n", b"a\nx\ny\n", b"a\nx\ntheirs\ny\n", "changed again"),
        (b"a", b"a\n", b"a\ntheirs\n", "changed again"),
        (b"\0\na\n", b"\0\nb\n", b"c\0\nb\n", "changed again"),
        (None, b"ours\n", b"ours\ntheirs\n", "created"),
        (b"a\n", b"ours\n", None, "deleted"),
    ],
)
def test_a_file_whose_changes_cannot_be_told_apart_is_spared(folder, file, before, ours, theirs, why):
    Checkpoints(folder).record(1, file, before, ours)
    if theirs:
        file.write_bytes(theirs)
    [(path, reason)] = restore(folder, 1).spared
    assert path == file
    assert why in reason
    assert (file.read_bytes() if file.exists() else None) == theirs


def test_a_link_that_took_the_files_place_is_not_followed(folder, file, tmp_path):
    Checkpoints(folder).record(1, file, b"old", b"new")
    (tmp_path / "other").write_bytes(b"new")
    file.symlink_to("other")
    assert restore(folder, 1).spared == ((file, "a link or a folder has taken its place"),)
    assert file.read_bytes() == b"new"


def test_a_crash_before_a_write_or_in_the_middle_of_a_record_loses_nothing(folder, file):
    file.write_bytes(b"zero")
    write(folder, 1, file, b"one")
    Checkpoints(folder).record(2, file, b"one", b"never written")
    with (folder / "index.jsonl").open("ab") as index:
        index.write(b'\n{"type":"write","format":1,"at')
    write(folder, 3, file, b"three")
    assert restore(folder, 1, 2, 3).restored == (file,)
    assert file.read_bytes() == b"zero"


def test_a_failed_save_is_reported_and_can_be_tried_again(folder, file):
    def full(path, data):
        raise OSError("No space left on device")

    file.write_bytes(b"old")
    write(folder, 1, file, b"new")
    assert Checkpoints(folder).restore([1], full).spared == ((file, "No space left on device"),)
    assert restore(folder, 1).restored == (file,)


def test_a_newer_format_is_refused(folder):
    folder.mkdir()
    (folder / "index.jsonl").write_text('{"format": 2}')
    with pytest.raises(KeepwarmError, match="newer Keepwarm"):
        restore(folder, 1)


def test_hundreds_of_edits_to_a_large_file_are_undone_around_the_users(folder, file):
    chance = random.Random(0)
    lines = [b"value_%d = compute(%d, 'some text')\n" % (number, number) for number in range(2600)]
    expected = list(lines)
    file.write_bytes(b"".join(lines))
    for at, number in enumerate(chance.sample(range(len(lines)), 300)):
        lines[number] = b"edit %d\n" % at
        if at % 30 == 29:
            expected[number] = lines[number]
            file.write_bytes(b"".join(lines))
        else:
            write(folder, at, file, b"".join(lines))
    assert len(list((folder / "blobs").iterdir())) == 300  # a state that two records share is stored once
    assert restore(folder, *range(300)).restored == (file,)
    assert file.read_bytes() == b"".join(expected)
