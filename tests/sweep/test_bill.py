"""`plan`'s bill against what runs then do, and the SLURM tasks that it fills."""

import json
import re

import pytest
import torch
import transformers
from helpers import records

from icl_bench.engine.models.size import ModelSize
from icl_bench.engine.scoring import packed
from icl_bench.sweep.planning.bill import Cost, Rate

RATE = Rate(0.1, gpu=False)


def total(plan):
    return sum(plan.costs(RATE).values(), Cost())


@pytest.mark.parametrize(
    "kind", ["gpt2", "opt", "gptj", "llama", "mistral", "qwen2", "t5", "bert", "distilbert", "mpnet"]
)
def test_a_configs_size_is_that_of_its_model(kind):
    config = transformers.AutoConfig.for_model(kind)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    matrices = sum(weight.numel() for name, weight in model.named_parameters() if re.search(r"\.\d+\.", name))
    size = ModelSize.of_config(
        json.loads(config.to_json_string(use_diff=False)), "seq2seq" if kind == "t5" else "encoder"
    )
    output = config.vocab_size * config.d_model if kind == "t5" else 0
    assert size.per_token + size.per_answer - output == pytest.approx(matrices, rel=0.01)


@pytest.mark.parametrize(
    "line",
    [
        "method=pdo_u,oracle,random_order scoring=direct,pmi shots=3 dev_size=40 test_size=40",
        "method=oracle method.racing=true shots=4 dev_size=100 test_size=20",
        "method=prompting,icl scoring=direct seed=range(6) dataset.edition=1",
    ],
)
def test_tokens_are_those_that_the_model_then_reads(cli, plan, tiny, monkeypatch, line):
    line, read, forward = f"model.name={tiny('gpt2')} {line}", [], packed.forward
    monkeypatch.setattr(packed, "forward", lambda *given: read.append(len(given[2])) or forward(*given))
    foreseen = total(plan(line)).tokens
    cli(f"run -m {line}")
    assert foreseen == pytest.approx(sum(read), rel=0.25) and total(plan(line)) == Cost()


def test_steps_are_those_that_are_taken_and_shared_work_counts_once(cli, out, plan, tiny):
    line = f"model.name={tiny('bert')} method=finetune,setfit,lora train_size=10 test_size=4 method.iterations=2"
    line = f"{line} method.min_steps=7 method.epochs=2"
    foreseen = total(plan(line)).steps
    cli(f"run -m {line}")
    assert foreseen == sum(len(record["details"]["curves"]["train_loss"]) for record in records(out, details=True))
    assert total(plan(f"model.name={tiny('t5')} method=instruction_tune,instruction_tune_icl")).steps == 150


def test_a_model_that_is_not_here_is_billed_by_its_stated_size_and_rate(cli, tmp_path):
    line = f"plan model=opt_13b model.name={tmp_path}/not/here/yet seed=range(40)"
    slow, fast = (float(cli(line, f"--tflops={rate}", status=1).out.split()[-1]) for rate in (10, 100))
    assert slow == pytest.approx(10 * fast, rel=0.1) and "not known" in cli(line, "model.billions=null", status=1).out


def test_slurm_tasks_are_filled_to_their_time_limit(plan, tiny):
    from hydra_plugins.icl_bench_launchers._jobs import FILLED, jobs_for
    from hydra_plugins.icl_bench_launchers._options import SlurmConf

    planned = plan(f"model.name={tiny('gpt2')} seed=range(24)")
    seconds = {run_id: cost.seconds for run_id, cost in planned.costs(Rate(1e-4, gpu=False)).items()}
    for minutes in (30, 60):
        [job] = jobs_for(planned.pending, SlurmConf(timeout_min=minutes, tflops=1e-4), gpus=False)
        filled = [sum(seconds[spec.id] for spec in task) / (60 * minutes) for task in job.tasks]
        assert (
            len(filled) > 1
            and max(filled) <= FILLED
            and min(filled[:-1]) > FILLED - max(seconds.values()) / (60 * minutes)
        )


def test_an_encoder_decoder_is_billed_for_the_shots_that_each_seed_draws(cli, plan, tiny, out):
    line = f"model.name={tiny('t5')} method=icl scoring=direct shots=2 test_size=40 seed=range(4)"
    foreseen = {run_id: cost.tokens for run_id, cost in plan(line).costs(RATE).items()}
    cli(f"run -m {line}")
    assert len(set(foreseen.values())) > 1
    assert foreseen == pytest.approx({record["id"]: record["metrics"]["tokens"] for record in records(out)}, rel=0.15)
