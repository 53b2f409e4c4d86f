"""Configs, run ids, plans and bad input. No model loads here."""

import shutil
import subprocess
import sys
from itertools import product

import pytest
from helpers import records
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from icl_bench.data.file_dataset import SAMPLE
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.sweep.command import CONF
from icl_bench.sweep.planning.compose import Composer
from icl_bench.sweep.planning.overrides import literal, parsed
from icl_bench.sweep.planning.plan import pack


def names(group):
    return sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))


def test_every_model_and_method_config_is_typed(plan, no_hub):
    served = ("openai", "systemone", "llama_cpp", "vllm", "sglang", "ollama")
    models = [name for name in names("model") if name not in served]
    found = plan(f"model={','.join(models)} method={','.join(names('method'))}")
    assert not found.causes(skipped=False)
    assert {spec.names["model"] for spec in found.pending} == {*models, "none"}
    assert {spec.names["method"] for spec in found.pending} == set(names("method")) - {"stored_answers"}
    assert any("dataset.answer=COLUMN" in cause for cause in found.causes(skipped=True))


@pytest.mark.parametrize(
    ("experiment", "runs"),
    [
        ("ordering", 9 * 7 * 2),
        ("selection", 2 * 6 * 2),
        ("break_even", 5 * 6 + 2),
        ("small_ordering", 14),
        ("small_break_even", 13),
        ("demo_ordering", 5),
        ("demo_break_even", 6),
        ("break_even_2025", 2 * 5 + 5 * 6 + 5 + 2 * 5),
        ("small_best_vs_best", 1 + 10 + 1 + 3 + 3 * 3),
        ("variance", 2 * (1 + 4 * 2) + 4),
    ],
)
def test_experiments_hold_only_valid_runs(plan, no_hub, experiment, runs):
    wording = ["prompt=instruction"] if experiment == "break_even_2025" else []
    found = plan(f"experiment={experiment} dataset=sample seed=0 dev_size=64", *wording)
    assert not found.causes(skipped=False) and len(found.runs) == runs


def test_the_fast_composition_is_hydras(plan, no_hub, monkeypatch, tmp_path):
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/leaky.yaml").write_text("# @package _global_\ndefaults: [gpt2@model]\ndev_size: 17\n")
    checked, cells = [], Composer.cells

    def both(self, *args):
        checked.extend((cell, self.whole(cell.overrides)) for cell in cells(self, *args))
        return cells(self, *args)

    monkeypatch.setattr(Composer, "cells", both)
    plan("model=gpt2,bert method=pdo_u,finetune method.lr=0.1 shots=2,4")
    plan("method=pdo_u,oracle shots=2,4 method.top=${shots}")
    plan(f"--config-dir={tmp_path / 'conf'} model=gpt2,leaky method=pdo_u,oracle")
    assert len(checked) == 16 and all(fast == whole for fast, whole in checked)
    assert {cell.config["method"].get("top") for cell, _ in checked[8:12]} == {2, 4}
    assert checked[-1][0].config["dev_size"] == 17


def test_a_run_id_follows_what_can_change_the_result_and_nothing_else(plan, no_hub, tmp_path):
    def run_id(*more):
        [found] = plan(f"dataset=file dataset.path={SAMPLE} method=pdo_u dev_size=9", *more).runs
        return found

    changes = ["seed=1", "shots=2", "scoring=pmi", "dev_size=8", "test_size=9", "method.top=1", "model.dtype=bfloat16"]
    changes += ["model=distilgpt2", "model.quantization=nf4", "dataset.words=[bad,good]", "dataset.instruction=Judge"]
    moved, edited = shutil.copy(SAMPLE, tmp_path / "moved.csv"), tmp_path / "edited.csv"
    edited.write_text(SAMPLE.read_text() + "One more.,positive\n")
    base = run_id()
    assert len({base, *map(run_id, changes), run_id(f"dataset.path={edited}")}) == len(changes) + 2
    same = [
        f"dataset.path={moved}",
        "model.batch_tokens=64",
        "model.resources.mem_gb=1",
        "method.prior=[1,2]",
        "hydra/launcher=slurm",
    ]
    assert run_id(*same) == base


def test_a_model_folder_is_known_by_its_content(tiny, tmp_path):
    copy = shutil.copytree(tiny("gpt2"), tmp_path / "copy")
    first, second = (LocalModel(str(name)).resolve(tmp_path).identity() for name in (tiny("gpt2"), copy))
    (copy / "config.json").write_text((copy / "config.json").read_text() + " ")
    assert first == second != LocalModel(str(copy)).resolve(tmp_path).identity()


def test_plan_merges_ignored_axes_names_skipped_pairs_and_starts_nothing(cli, out, no_hub):
    shown = cli("plan -m model=bert,gpt2 method=finetune,prompting,majority train_size=10,20 hydra/launcher=slurm").out
    assert "5 runs: 0 finished, 5 to do" in shown and "Skipping 2 cells: method=finetune needs an encoder" in shown
    assert "(none): timeout_min=120 cpus_per_task=1 mem_gb=4" in shown and not records(out)


def test_runs_that_share_scores_stay_in_one_task(plan, no_hub):
    tasks = pack(plan("model=gpt2,distilgpt2 method=pdo_u,oracle scoring=direct,pmi seed=range(3)").pending, 1)
    keys = [{(spec.names["model"], spec.setup.seed) for spec in task} for task in tasks]
    assert keys == [{key} for key in product(["gpt2", "distilgpt2"], range(3))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sedd=1", "There is no key sedd. Did you mean seed?"),
        ("+sedd=1", "There is no key sedd."),
        ("method.topp=1", "Did you mean method.top?"),
        ("-m method=pdo_u,oracle method.lr=1", "There is no key method.lr."),
        ("model=gpt5", "Could not find 'model/gpt5'"),
        ("model=bert", "method=pdo_up needs a decoder or an encoder-decoder"),
        ("model=openai method=icl", "model.name has no value"),
        ("model=flan_t5_base model.dtype=float16", "T5 overflows"),
        ("shots=9999", "shots=9999 is more than the 352 training rows"),
        ("shots=-1", "shots must be at least 0"),
        ("shots=many", "shots is 'many'; expected a valid integer"),
        ("scoring=pmj", "'direct', 'pmi'"),
        ("dev_size=350", "Lower shots or dev_size"),
        ("method.prior=[1]", "needs a proportion"),
        ("seed=0,1", "add -m"),
        ("-m seed=range(0)", "The sweep is empty"),
        ("hydra.mode=RUN hydra/launcher=slurm", "would run here"),
    ],
)
def test_bad_input_gets_one_message(cli, out, no_hub, arguments, message):
    result = cli(f"run {arguments}", status=1)
    assert message in result.err and result.err.count("Error: ") == 1 and not records(out)


def test_label_words_that_yaml_made_booleans_are_refused(cli, no_hub, tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/mine.yaml").write_text("defaults: [sample, _self_]\nwords: [No, Yes]\n")
    assert "dataset.words holds the boolean false" in cli(f"run --config-dir {tmp_path} dataset=mine", status=1).err


@given(st.text("a1 ,'\"\\${}[]=:?.é\n", min_size=1).filter(lambda text: text != "???"))
def test_any_text_passes_through_an_override_unchanged(text):
    assert OmegaConf.create({"key": parsed(f"key={literal(text)}").value()}).key == text


def test_help_and_planning_import_no_torch_and_the_engine_no_hydra(tiny, tmp_path):
    def loaded(code):
        script = f"import sys\ntry:\n {code}\nexcept SystemExit as end: assert not end.code\nprint(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
        )

    arguments = [
        "plan",
        "-m",
        f"model.name={tiny('gpt2')}",
        "seed=0,1",
        "hydra/launcher=local",
        f"output_dir={tmp_path}",
    ]
    for call in (["--help"], arguments):
        assert not loaded(f"from icl_bench.cli import commands; commands({call!r})") & {
            "torch",
            "transformers",
            "mlflow",
        }
    assert "torch" not in loaded("import icl_bench.analysis.report, icl_bench.analysis.refining.narrowing")
    engine = "import benchmarks.cuda, icl_bench.engine.scoring.scorer, icl_bench.engine.training.instruction_tuning"
    assert not loaded(engine) & {"hydra", "omegaconf", "mlflow", "datasets"}
