"""The command, on logs as people have them."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from doctor.logs import SYSTEM, body, metered, saved

from keepwarm.cli.main import main
from keepwarm.doctor import values
from keepwarm.testing import assert_append_only

BODIES = [body("messages", step, system=f"It is 10:0{step // 2}.\n{SYSTEM}") for step in range(4)]
LINES = metered("messages", BODIES)
TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)


@pytest.fixture
def doctor(tmp_path, capsys):
    def run(data, *flags):
        (tmp_path / "log").write_bytes(data if isinstance(data, bytes) else data.encode())
        status = main(["doctor", str(tmp_path / "log"), *flags])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out and "--json" in flags else out + err

    return run


def test_a_miss_is_told_with_its_place_its_change_its_price_and_a_remedy(doctor):
    status, text = doctor(TEXT)
    assert status == 0
    for part in ("4 requests in 1 chain", "system[0].text, byte 10", "It is 10:00", "It is 10:01", "$0.00", "Freeze"):
        assert part in text


def test_check_fails_on_an_avoidable_miss_only(doctor, tmp_path):
    paused = saved(tmp_path / "paused", metered("messages", BODIES[:2], [0, 999])).read_bytes()
    assert doctor(TEXT, "--check")[0] == 1
    status, result = doctor(paused, "--check", "--json")
    assert (status, result["misses"][0]["cause"]) == (0, "expiry")


PRICE = "price = { input = 10, read = 1, write = 21, output = 0 }"


@pytest.mark.parametrize(
    ("model", "config", "each"),
    [
        ("big-2", f'[providers.house.models."BIG-*"]\n{PRICE}', 20),
        ("big-2", f'[providers.house]\nmodel = "big-2"\n{PRICE}', 20),
        ("big-2", f'provider = "gateway"\nmodel = "big-2"\n[providers.gateway]\n{PRICE}', 20),
        ("anthropic/claude-sonnet-4-5", f'[providers.anthropic.models."claude-*"]\n{PRICE}', 20),
        ("claude-sonnet-4-5", f'provider = "house"\n[providers.house]\nmodel = "big-2"\n{PRICE}', 3.45),
        ("claude-sonnet-4-5", '[providers.gateway.models."*claude*"]\nwindow = 9000', 3.45),
    ],
)
def test_a_users_own_price_counts_for_the_models_that_it_is_meant_for(doctor, tmp_path, model, config, each):
    (tmp_path / "keepwarm").mkdir()
    (tmp_path / "keepwarm" / "config.toml").write_text(config)
    result = doctor(TEXT.replace("claude-sonnet-4-5", model), "--json")[1]
    (miss,) = result["misses"]
    assert miss["cost_usd"] == pytest.approx(miss["tokens"] * each / 1e6)
    assert result["bill"]["breaks"]["cost_usd"] == pytest.approx(miss["cost_usd"])
    assert sum(part["cost_usd"] for part in result["bill"].values()) == pytest.approx(result["cost_usd"])


def test_repeated_causes_are_grouped_and_the_dearest_comes_first(doctor, tmp_path):
    bodies = [body("messages", 0, tools=("write", "read"), system=f"10:00\n{SYSTEM}")]
    bodies += [body("messages", step, system=f"10:0{step - 1}\n{SYSTEM}") for step in range(1, 5)]
    _, text = doctor(saved(tmp_path / "made", metered("messages", bodies)).read_bytes())
    assert text.index("requests 2, 3, 4") < text.index("another order")


FORMS = {
    "bom": lambda: TEXT.encode("utf-8-sig"),
    "utf-16": lambda: TEXT.encode("utf-16"),
    "crlf and blank lines": lambda: "\r\n" + TEXT.replace("\n", "\r\n \r\n"),
    "no last line feed": lambda: TEXT.rstrip(),
    "array": lambda: json.dumps(LINES),
    "indented array": lambda: json.dumps(LINES, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "indented objects": lambda: "\n".join(json.dumps(line, indent=1) for line in LINES),
    "milliseconds": lambda: "\n".join(json.dumps(line | {"time": line["time"] * 1000}) for line in LINES),
}


@pytest.mark.parametrize("form", FORMS)
def test_however_a_log_is_saved_the_result_is_the_same(doctor, form, monkeypatch):
    monkeypatch.setattr(values, "_CHUNK", 1000)
    assert doctor(FORMS[form](), "--json") == doctor(TEXT, "--json")


def test_torn_and_foreign_lines_are_skipped_and_counted_by_number(doctor):
    good = TEXT.encode().splitlines()
    foreign = [b"[INFO] started", b'{"level": 1}', b'{"messages": [7]}', b"[" * 100_000, b'{"input": "caf\xe9"}']
    data = b"\n".join([foreign[0], good[0], good[1][:500], *foreign[1:], *good[1:], good[0][:-9]])
    _, result = doctor(data, "--json")
    assert (result["skipped"], result["skipped_lines"]) == (7, [1, 3, 4, 5, 6, 7, 11])
    assert result["misses"] == doctor(TEXT, "--json")[1]["misses"]
    assert "Skipped 7 lines: line 1 (torn, or not JSON)" in doctor(data)[1]


def test_a_torn_opening_is_not_held_against_another_conversation(doctor):
    one, torn, second = (json.dumps(body("chat", *made)) for made in ((0,), (0, "Why so slow?"), (1, "Why so slow?")))
    assert doctor(f"{one}\n{torn[:99]}\n{second}\n", "--json")[1]["misses"] == []


def test_an_array_goes_on_after_a_torn_element(doctor):
    items = [textwrap.indent(json.dumps(line, indent=2), "  ") for line in LINES]
    _, result = doctor("[\n" + ",\n".join([items[0], items[1][:300], *items[1:]]), "--json")
    assert (result["requests"], result["skipped_lines"]) == (4, [items[0].count("\n") + 3])


@pytest.mark.parametrize("data", [b"", b"Dear diary\n", b"\x89PNG\r\n\x1a\n\0\0", b'{"a": 1}', b"[]", b"x\n" * 20_000])
def test_a_file_that_is_no_log_says_what_was_expected(doctor, data):
    status, text = doctor(data)
    assert status == 2
    assert "holds no request" in text and '"request": BODY' in text


def test_odd_values_in_any_place_never_crash(doctor):
    def variants(value):
        yield from (None, 7, "", [], {}, [[]], "\ud800")
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                for odd in variants(value[key]):
                    changed = value.copy()
                    changed[key] = odd
                    yield changed

    for dialect in ("chat", "messages", "responses"):
        first, second = metered(dialect, [body(dialect, step, system="Hi.", tools="r") for step in (1, 2)])
        lines = [line for odd in variants(first) for line in (odd, second)]
        assert doctor("\n".join(map(json.dumps, [first, *lines])))[0] == 0


def test_logged_text_cannot_drive_the_terminal(doctor):
    _, text = doctor("\n".join(json.dumps(body("chat", n, system="\x1b[2J\u202e\r" * n)) for n in (1, 2)))
    assert "\\x1b[2J" in text and not set(text) & set("\x1b\u202e\r")


def test_a_longer_log_takes_no_more_memory_and_shows_its_progress(tmp_path):
    def peak(requests):
        with open(tmp_path / "log", "w") as file:
            for number in range(requests):
                image = {"type": "image_url", "image_url": {"url": f"{number}" + "A" * 1_000_000}}
                print(json.dumps({"messages": [{"role": "user", "content": [image]}]}), file=file)
        code = "import sys; from keepwarm.cli.main import main; from resource import *; main(sys.argv[1:])"
        command = [sys.executable, "-c", f"{code}; print(getrusage(RUSAGE_SELF).ru_maxrss)", "doctor", tmp_path / "log"]
        # A process inherits the peak of the one that made it, so a small one stands between.
        command = ["sh", "-c", '"$@"; true', "sh", *command]
        done = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True, check=True)
        os.remove(tmp_path / "log")
        assert f"{requests} requests" in done.stdout and "Read 50%" in done.stderr
        return int(done.stdout.split()[-1])

    assert peak(160) < 1.1 * peak(80)


def test_a_builder_can_assert_that_requests_only_append():
    assert_append_only([BODIES[0], json.dumps(BODIES[1]).encode()])
    with pytest.raises(AssertionError, match=r"(?s)date or time.*request  2.*system\[0\].text, byte 10.*Freeze"):
        assert_append_only(BODIES)
    with pytest.raises(AssertionError, match="Two request bodies"):
        assert_append_only([])
    with pytest.raises(ValueError, match="Body 1 is no"):
        assert_append_only([BODIES[0], {"prompt": "Hi"}])


def test_the_assertion_takes_the_bodies_for_one_conversation_unless_told_otherwise():
    bodies = [body("chat", step, task) for step in range(3) for task in ("One task.", "Another.")]
    assert_append_only(bodies, interleaved=True)
    with pytest.raises(AssertionError, match=r"messages\[1\].content, byte 0"):
        assert_append_only(bodies)
    with pytest.raises(AssertionError, match="model"):
        assert_append_only([*bodies, body("chat", 3, "Another.", model="m")], interleaved=True)
