import codecs
import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepwarm.errors import ToolError
from keepwarm.workspace import text
from keepwarm.workspace.text import MAX_BYTES, TooLarge, clip, load, parse, window


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    path = tmp_path / "a.txt"
    path.write_bytes(f"\ufeffcafé{ending}{ending}🙂{ending}".encode(encoding))
    assert load(path, "a.txt").text == "café\n\n🙂\n"
    assert load(path, "a.txt").lines == window(path, "a.txt", 1, None, 99, 99) == ["café", "", "🙂"]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (codecs.BOM_UTF8, []),
        (b"\n", [""]),
        (b"a\nb", ["a", "b"]),
        ("a\fb\rc\u2028d\n".encode(), ["a\fb\rc\u2028d"]),
        (b"caf\xe9\n\xed\xa0\xbd", ["caf\ufffd", "\ufffd" * 3]),
        (b"\xff\xfe\x3d\xd8a\0", ["\ufffda"]),
    ],
)
def test_lines_end_only_at_lf_and_are_always_valid_text(data, lines):
    assert parse(data, "a").lines == lines


def test_what_cannot_be_read_as_text_is_refused_with_the_cause(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "README.md").write_text("hi")
    (tmp_path / "a.bin").write_bytes(b"\x7fELF\0\0")
    (tmp_path / "dangling").symlink_to("gone")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "fifo")
    causes = {
        "readme.md": "does not exist. Names close to readme.md: README.md",
        "srcs/deep/a.py": "Names close to srcs: src",
        "README.md/a": "does not exist",
        "src": "is a folder",
        "a.bin": "binary",
        "fifo": "not a regular file",
        "dangling": "a link to gone",
        "loop": "symbolic links",
        "a" * 300: "too long",
        "a\0b": "embedded null",
    }
    for name, cause in causes.items():
        with pytest.raises(ToolError, match=cause):
            load(tmp_path / name, name)


def test_a_huge_line_is_refused_whole_but_read_through_a_window_in_little_memory(tmp_path):
    path = tmp_path / "huge.log"
    path.write_bytes(b"first\n" + b"x" * (2 * MAX_BYTES) + b"\r\nlast")
    tracemalloc.start()
    with pytest.raises(TooLarge, match="16 MB"):
        load(path, "huge.log")
    lines = window(path, "huge.log", 2, None, 1000, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == [f"xxxxxxxxxx… [{2 * MAX_BYTES - 10:,} more characters]", "last"]
    assert peak < MAX_BYTES / 2


def test_a_window_stops_at_its_budget(tmp_path):
    (tmp_path / "a").write_text("1234\n" * 100)
    assert window(tmp_path / "a", "a", 1, None, 16, 80) == ["1234"] * 3


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("aé\r\n\n", max_size=20), st.integers(1, 6), st.integers(0, 4), st.integers(1, 5))
def test_a_window_agrees_with_the_whole_file_wherever_chunks_end(tmp_path_factory, content, start, more, chunk):
    path = tmp_path_factory.getbasetemp() / "window.txt"
    path.write_bytes(content.encode())
    lines = load(path, "a").lines
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_CHUNK", chunk)
        if start > max(len(lines), 1):
            with pytest.raises(ToolError, match=f"only {len(lines)} lines"):
                window(path, "a", start, None, 999, 3)
        else:
            expected = [clip(line, 3) for line in lines[start - 1 : start + more]]
            assert window(path, "a", start, start + more, 999, 3) == expected
