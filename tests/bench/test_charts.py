"""`bench chart`, on results that the benchmarks wrote."""

import json
import sys
from xml.etree import ElementTree

import pytest

from harness import Project
from keepwarm.bench import charts
from keepwarm.bench.server import Server
from keepwarm.cli.main import main


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A folder with ablate.json, never.json and always.json."""
    with Server() as server:
        project = Project(tmp_path_factory.mktemp("results"), server)
        for replay in ("never", "always"):
            flags = "--small", "--turns=3", "--repeat=2", "--predictor=estimate"
            project.run("bench", "live", *flags, f"--replay={replay}", f"--out={replay}.json", check=True)
        flags = "--workload=tour", "--turns=3", "--variant=no-ledger", "--variant=replay-never"
        project.write("ablate.json", project.run("bench", "ablate", "--json", *flags, check=True).stdout)
    return project.root


def chart(folder, *paths):
    return main(["bench", "chart", *map(str, paths), "--out", str(folder)])


def words(path):
    return "\n".join(text.text or "" for text in ElementTree.parse(path).iterfind(".//{*}text"))


def changed(results, tmp_path, change):
    content = json.loads((results / "never.json").read_text())
    change(content)
    (tmp_path / "changed.json").write_text(json.dumps(content))
    return tmp_path / "changed.json"


def test_an_ablation_is_drawn_as_simulated_with_its_figures_and_always_in_the_same_bytes(results, tmp_path):
    result = json.loads((results / "ablate.json").read_text())
    saved = tmp_path / "saved by PowerShell.json"
    saved.write_text(json.dumps(result, indent=1), encoding="utf-16", newline="\r\n")

    drawn = charts.ablation(result, tmp_path / "first")
    assert chart(tmp_path / "again", saved) == 0

    names = {"reusable-share", "cost", "replay-policy", "cumulative-cost", "tokens-as-built"}
    assert {path.stem.removeprefix("ablate-") for path in drawn} == names
    for path in drawn:
        assert "(simulated)" in words(path)
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()
    for variant in result["variants"]:
        assert f"{variant['reusable_share']:.1%}" in words(tmp_path / "first/ablate-reusable-share.svg")
        assert f"${variant['cost_usd']:.4f}" in words(tmp_path / "first/ablate-cost.svg")


def test_live_runs_are_drawn_each_alone_and_side_by_side(results, tmp_path):
    assert chart(tmp_path, results / "never.json", results / "always.json") == 0

    alone = {f"live-{run}-{name}" for run in (1, 2) for name in ("prediction", "tokens", "band", "cumulative-cost")}
    assert {path.stem for path in tmp_path.iterdir()} == alone | {"live-session-length", "live-replay-policy"}
    assert all("Measured on deepseek/deepseek-v4-pro at 127.0.0.1" in words(path) for path in tmp_path.iterdir())
    assert "run 2, replay always" in words(tmp_path / "live-replay-policy.svg")
    median = json.loads((results / "always.json").read_text())["hit_rate"]["median"]
    assert f"ends at {median:.1%}" in words(tmp_path / "live-session-length.svg")


def test_a_models_name_stays_text(results, tmp_path):
    chart(tmp_path, changed(results, tmp_path, lambda content: content.update(model="$a_b$<svg>&\x1b")))

    assert "$a_b$<svg>&\\x1b" in words(tmp_path / "live-band.svg")


def test_an_unmeasured_run_is_not_drawn_as_zero(results, tmp_path, capsys):
    def forget(content):
        for repeat in content["repeats"]:
            repeat["requests"][0]["usage"]["read"] = None

    assert chart(tmp_path / "out", changed(results, tmp_path, forget)) == 1

    assert "unmeasured" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", [None, "", "[1]", '{"variants": []}', '{"variants": [{"name": 1}]}', "{}"])
def test_a_file_that_is_no_result_is_named_and_nothing_is_drawn(results, tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "wrong.json").write_text(content)

    assert chart(tmp_path / "out", results / "never.json", tmp_path / "wrong.json") == 2

    assert "wrong.json" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_without_matplotlib_the_install_command_is_named(results, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    assert chart(tmp_path, results / "ablate.json") == 2
    assert 'pip install ".[charts]"' in capsys.readouterr().err
