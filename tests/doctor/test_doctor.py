"""`icl-bench doctor` on this machine. tests/launchers has it on a cluster."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from servers import overrides, stand_in

from icl_bench.doctor import node, scoring_paths, shared_folder, training_paths
from icl_bench.doctor.findings import Findings, page
from icl_bench.doctor.scoring_paths import check_model
from icl_bench.doctor.training_paths import check_training
from icl_bench.engine.models import faster_layers
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring import packing_check, scorer
from icl_bench.engine.training import groups
from icl_bench.engine.training.classifier import Classifier
from icl_bench.engine.training.loop import Training
from icl_bench.errors import BenchError
from icl_bench.sweep.execution import slurm
from icl_bench.sweep.planning.bill import RUN_SECONDS, Rate
from icl_bench.sweep.planning.calibration import save_rate, saved_rates

TUNING = {"fine-tuning", "instruction tuning"}
GROUPS = {f"grouped {name}" for name in TUNING}
DECODER = {"packed scoring", "padded scoring", "packed generation"}
load_tokenizer = cache(scoring_paths.load_tokenizer)


@pytest.fixture
def small(monkeypatch):
    """Less work where speeds don't count. The models and the tolerances stay."""
    monkeypatch.setattr(training_paths, "GROUP", 2)
    monkeypatch.setitem(scoring_paths.TIMED, "cpu", 8)
    monkeypatch.setattr(scoring_paths, "load_tokenizer", load_tokenizer)
    monkeypatch.setattr(node, "matrix_rate", lambda gpu: Rate(0.1, gpu))


def checks(shown, verdict):
    return set(re.findall(rf"^  {verdict} +(\S+(?: \S+)*)  ", shown, re.MULTILINE))


def model_page(folder):
    check_model(findings := Findings(), LocalModel(folder).resolve())
    return page({"node": findings})


def altered(function, change):
    return lambda *arguments, **options: change(function(*arguments, **options))


def test_it_passes_here_starts_no_run_and_calibrates_plan(cli, out, tiny):
    line = f"model.name={tiny('gpt2')} method=icl"
    assert "as timed here" in cli(f"plan {line}").out
    shown = cli(f"doctor {line}").out
    machine = {"software", "output folder", "tracking store", "shared folder", "cache", "data", "device", "model files"}
    assert checks(shown, "ok") == machine | TUNING | GROUPS | DECODER | {"kernels", "model", "calibration"}
    assert shown.count("x as fast as") == 8 and shown.endswith("No check failed.\n")
    assert not {"records", "failures"} & {path.name for path in out.iterdir()} and not list(out.glob("doctor-*"))
    rate = re.search(r"counts on (.*?)\n\n", shown, re.DOTALL)[1]
    assert f"{' '.join(rate.split())} for gpt2, as `icl-bench doctor` timed it:" in cli(f"plan {line}").out
    assert "at 700 TFLOPS on a GPU, as stated:" in cli(f"plan {line} --tflops 700").out


def test_it_names_exactly_the_fast_paths_that_were_made_wrong_and_saves_no_rate(cli, out, tiny, monkeypatch, small):
    # The check at loading has a reference of its own to packed scoring, so it notices nothing.
    monkeypatch.setitem(scorer.PATHS, "packed", altered(scorer.score_packed, lambda scores: scores + 0.01))
    monkeypatch.setattr(groups, "BETAS", (0.8, 0.999))
    monkeypatch.setattr(faster_layers, "CUBIC", 0.0)
    shown = cli(f"doctor model.name={tiny('gpt2')}", status=1).out
    assert checks(shown, "FAILED") == {"packed scoring", "kernels"} | GROUPS and shown.endswith("4 checks failed.\n")
    assert "differs from plain passes by 0.0083 on average" in shown and not (out / "rates").exists()


def test_a_learning_rate_that_is_off_by_a_tenth_fails_both_kinds_of_tuning(monkeypatch, small):
    monkeypatch.setattr(Training, "scale", lambda *_: 1.1)
    check_training(findings := Findings(), "cpu")
    assert checks(page({"node": findings}), "FAILED") == TUNING


@pytest.mark.parametrize(
    ("kind", "owner", "name", "change", "failing"),
    [
        ("llama", scoring_paths, "score_padded", lambda scores: scores[::-1], "padded scoring"),
        ("llama", scorer, "generate_packed", lambda answers: [ids[::-1] for ids in answers], "packed generation"),
        ("llama", scorer, "generate_packed", lambda answers: [ids[:1] for ids in answers], "packed generation"),
        ("llama", packing_check, "score_packed", lambda scores: scores * np.nan, "packed scoring"),
        ("bert", Classifier, "logprobs", lambda found: found[::-1], "batched prediction"),
        ("bert", scoring_paths, "embed", lambda vectors: vectors[::-1], "batched embedding"),
    ],
)
def test_each_other_wrong_path_fails_its_own_check(tiny, monkeypatch, small, kind, owner, name, change, failing):
    monkeypatch.setattr(owner, name, altered(getattr(owner, name), change))
    assert checks(model_page(tiny(kind)), "FAILED") == {failing}


@pytest.mark.parametrize(
    ("kind", "passed", "skipped"),
    [("t5", {"batched scoring"}, set()), ("bloom", {"padded scoring"}, DECODER - {"padded scoring"})],
)
def test_a_model_is_checked_on_the_paths_that_it_takes(tiny, small, kind, passed, skipped):
    shown = model_page(tiny(kind))
    assert (checks(shown, "ok"), checks(shown, "skipped")) == ({"model"} | passed, skipped)


def test_a_damaged_store_is_named_and_the_other_checks_go_on(cli, out):
    (out / "mlflow.db").write_bytes(b"not a database" * 100)
    with stand_in() as server:
        shown = cli(f"doctor {overrides('vllm', server.url)} method=prompting", status=1).out
    assert checks(shown, "FAILED") == {"tracking store"} and {"server", "cache"} < checks(shown, "ok")
    assert "is damaged. Delete it" in " ".join(shown.split())


def test_a_folder_that_two_machines_hold_apart_fails_on_both(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "LATE_FILES", 0)
    offered = shared_folder.SharedFolder.offer(tmp_path / "login/doctor/0")
    with pytest.raises(BenchError, match="does not see what was written"):
        replace(offered, path=tmp_path / "node/doctor/0").reply()
    with pytest.raises(BenchError, match=r"What node1 wrote .* has not arrived"):
        offered.read_reply("node1")


def test_the_page_has_no_secret_even_across_a_line_break(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", secret := "one two three four five six " * 5)
    (findings := Findings()).check("store", lambda: f"http://user:hunter2@server took {secret}")
    assert page({"node": findings}).split("\n")[1].split() == ["ok", "store", "http://***@server", "took", "***"]


def test_a_saved_rate_prices_its_own_model_in_its_own_place(plan, tiny, capsys):
    sweep = plan(f"-m model.name={tiny('gpt2')},{tiny('llama')} method=icl")
    timed, other = sweep.pending

    def seconds(place):
        costs = sweep.costs(Rate(1e-4, False, by_model=saved_rates(sweep.pending, lambda _: place)))
        return np.array([costs[spec.id].seconds - RUN_SECONDS for spec in (timed, other)])

    before = seconds("here")
    save_rate(timed, lambda _: "here", Rate(2e-4, False, model_flops=6e8))  # 1e-4 TFLOPS counts as 6e7 for a model
    assert before / seconds("here") == pytest.approx([10, 2], rel=0.05) and (seconds("there") == before).all()
    for path in (timed.output_dir / "rates").iterdir():
        path.write_text("{")
    assert (seconds("here") == before).all() and "is damaged" in capsys.readouterr().err
