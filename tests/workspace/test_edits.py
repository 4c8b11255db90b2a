import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from keepwarm.errors import ToolError
from keepwarm.workspace.edits import Stretch, replace, rewrite
from keepwarm.workspace.text import parse


def edit(data, old, new, every=False):
    return replace(parse(data, "a.py"), "a.py", old, new, every)


def write(data, content):
    return rewrite(parse(data, "a.py"), "a.py", content).data


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\rb\rc\r", "a\nb", "a\nx\nb", b"a\rx\rb\rc\r"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nB\nc\nd\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nc\nd\n", b"a\r\nc\r\nd\n"),
        (b"a\nb\r\nc\n", "b", "b\nb2", b"a\nb\r\nb2\r\nc\n"),
        (b"a\nb\r\nc", "c", "c\nd", b"a\nb\r\nc\r\nd"),
        (b"\xef\xbb\xbfa\nb", "a", "é", b"\xef\xbb\xbf\xc3\xa9\nb"),
        (b"# caf\xe9\nx = 1\n", "1", "2", b"# caf\xe9\nx = 2\n"),
        (b"# caf\xe9\nx = 1\n", "caf\ufffd\nx = 1", "caf\ufffd\nx = 2", b"# caf\xe9\nx = 2\n"),
        (b"x = 1  # caf\xe9\r\n", "1  # caf\ufffd\n", "2  # caf\ufffd\n", b"x = 2  # caf\xe9\r\n"),
        ("# 中文\nx = 1\n".encode("gbk"), "x = 1", "x = 2", "# 中文\nx = 2\n".encode("gbk")),
        ("\ufeffa\r\nb\r\n".encode("utf-16-be"), "b", "é\n🙂", "\ufeffa\r\né\r\n🙂\r\n".encode("utf-16-be")),
    ],
)
def test_an_edit_keeps_every_byte_that_it_does_not_mean_to_change(before, old, new, after):
    assert edit(before, old, new).after.data == after


@pytest.mark.parametrize(("encoding", "character"), [("shift_jis", "表"), ("gbk", "乗"), ("big5", "功")])
def test_the_second_byte_of_a_character_is_not_taken_for_a_backslash(encoding, character):
    assert character.encode(encoding).endswith(b"\\")
    before = f"# {character}\na\\b\n".encode(encoding)
    assert edit(before, "a\\", "a/").after.data == f"# {character}\na/b\n".encode(encoding)
    for old, new in [("\\", "/"), ("\\\na", "\na"), ("# \ufffd", "#"), ("# \ufffd\\\n", "# \ufffd/\n")]:
        with pytest.raises(ToolError, match="half of a two-byte character"):
            edit(before, old, new, every=True)
    with pytest.raises(ToolError, match="half of a two-byte character"):
        write(before, "# \ufffd/\na/b\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        (b"a\n", "", "b", "old is empty"),
        (b"a\n", "a\r\n", "a\n", "the same"),
        (b"x\ny\nx\n", "x", "z", r"appears 2 times in a.py \(lines 1, 3\)"),
        (b"aaa", "aa", "b", "appears 2 times"),
        (b"x\n" * 99, "x", "z", "more than 20 times"),
        (b"caf\xe9 = 1\n", "1", "'é'", "not UTF-8"),
        (b"a\n", "a", "\ud83d", "surrogate"),
        (b"\xff\xfea\0b", "a", "c", "damaged"),
        (b"x\nif a:\n\tgo()\n", "if a:\n    go()", "", "only in white space and is at lines 2-3:\nif a:\n\tgo"),
        (b"x\ntotal = price * count\n", "total = price * amount", "", r"lines 2-2:\ntotal = price \* count"),
        (b"x\n", "quite unlike", "", "Nothing in it is similar"),
        (b"", "\n", "x", "Nothing in it is similar"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why(before, old, new, message):
    with pytest.raises(ToolError, match=message):
        edit(before, old, new)


def test_a_long_failed_edit_shows_where_it_differs():
    content = "".join(f"line {number}\n" for number in range(1, 201))
    with pytest.raises(ToolError, match=r"(?s)lines 145-184:.*\nline 150\n"):
        edit(content.encode(), content.replace("line 150", "line 15o"), "")


@pytest.mark.parametrize(
    ("old", "new", "splices"),
    [
        ("cd\n", "", [Stretch(2, 1, 0, True, True)]),
        ("cd", "x\ny", [Stretch(2, 1, 2, True, True)]),
        ("d", "x\ny", [Stretch(2, 1, 2, False, True)]),
        ("cd\n", "x", [Stretch(2, 2, 1, False, False)]),
        ("a", "x\n", [Stretch(1, 1, 2, True, False), Stretch(4, 1, 3, False, False, known=False)]),
    ],
)
def test_splices_name_only_the_lines_that_changed(old, new, splices):
    assert edit(b"ab\ncd\naa\n", old, new, every=True).splices == splices


PIECES = [b"a", b"b", b"ab", b"\n", b"\n", b"\r\n", b"\r", b"\xe9 ", b"\xef\xbb\xbf"]


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(
    st.lists(st.sampled_from(PIECES), min_size=1), st.integers(0, 30), st.integers(1, 5), st.text("ax\n", max_size=5)
)
def test_splices_lead_from_the_old_lines_to_the_new(pieces, start, length, new):
    file = parse(b"".join(pieces), "a")
    old = file.text[start % (len(file.text) or 1) :][:length]
    assume(old and old != new and "\r\n" not in old)
    try:
        edited = replace(file, "a", old, new, every=True)
    except ToolError as error:
        assert "two-byte" in str(error) and b"\xe9" in file.data
        return
    lines, written = list(file.lines), new.split("\n")
    for splice in edited.splices:
        added = edited.after.lines[splice.start - 1 :][: splice.added]
        lines[splice.start - 1 : splice.start - 1 + splice.removed] = added
        for index, line in enumerate(added if splice.known else []):
            if (index > 0 or splice.whole_first) and (index < splice.added - 1 or splice.whole_last):
                assert line == written[index]
    assert lines == edited.after.lines
    if "\r" not in file.text and "\ufeff" not in file.text:
        assert edited.after.text == file.text.replace(old, new)


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", "x\ny\n", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"a\n", "x\r\n", b"x\n"),
        (b"a\rb\r", "x\ny\n", b"x\ry\r"),
        (b"", "x\r\n", b"x\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\nd\n", b"a\r\nb\nc\r\nd\r\n"),
        ("\ufeffa\r\n".encode("utf-16-le"), "é\n", "\ufeffé\r\n".encode("utf-16-le")),
        (b"\xe9\nx\n\xe8\n", "\ufffd\ny\nz\n\ufffd\n", b"\xe9\ny\nz\n\xe8\n"),
        (b"caf\xe9\na\nb\n", "a\nb\ncaf\ufffd\n", b"a\nb\ncaf\xe9\n"),
    ],
)
def test_writing_over_a_file_keeps_its_endings_mark_and_encoding(before, content, after):
    assert write(before, content) == after
    assert write(before, parse(before, "a").text) == before


def test_a_new_file_is_written_as_given():
    assert rewrite(None, "run.bat", "é\r\n").data == b"\xc3\xa9\r\n"


def test_writing_other_letters_over_a_file_of_unknown_encoding_is_refused():
    with pytest.raises(ToolError, match="iconv"):
        write(b"caf\xe9\n", "café\n")


def test_many_changes_to_a_long_file_keep_the_ending_of_every_line():
    before = b"".join(b"line %d%s\n" % (number, b"\r" * (number % 3 == 0)) for number in range(20_000))
    assert write(before, parse(before, "a").text.replace("77", "x")) == before.replace(b"77", b"x")
