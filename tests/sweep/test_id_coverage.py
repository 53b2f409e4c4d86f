"""Every key of every bundled config changes the run's id, or is on a list that says why it need not."""

import dataclasses
import runpy
import shutil
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, data_for, records
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from icl_bench.data.file_dataset import SAMPLE
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.identity import marked_keys
from icl_bench.sweep.command import CONF
from icl_bench.sweep.planning.compose import Cell
from icl_bench.sweep.planning.resolver import SpecResolver
from icl_bench.sweep.planning.spec import Corpora

FINDS_ROWS = "It says where rows are or how they are read, and the id has the digest of the rows."
NEUTRAL = {
    "model": {
        "device": "Hardware changes only the last digits, and is recorded.",
        "batch_tokens": "Batching changes only the last digits, and is recorded.",
        "billions": "It is for the bill.",
        "resources": "They are asked of SLURM.",
        "chat_version": "It is read from the model's own template.",
        "label_version": "It is read from the model's own template and tokenizer.",
    },
    "served": runpy.run_path(str(TESTS / "engine/served_neutral_keys.py"))["NEUTRAL"]
    | dict.fromkeys(("max_requests", "max_sweep_requests", "token_parameter"), "It changes whether a run fails.")
    | dict.fromkeys(("serves", "server_context", "chat_version"), "It is filled in from the server."),
    "dataset": {"name": "It is for tables.", "balanced": "It is for the report's averages."}
    | {"none": "It finds the rows or words a prompt, and both of those are in the id."}
    | dict.fromkeys(
        [
            "path",
            "test_path",
            "unlabelled_path",
            "hub",
            "config",
            "revision",
            "train",
            "test",
            "other",
            "text",
            "label",
            "group",
            "where",
        ],
        FINDS_ROWS,
    )
    | dict.fromkeys(["encoding", "delimiter", "sheet", "header", "quote", "clean"], FINDS_ROWS)
    | dict.fromkeys(
        [
            "answer",
            "answer_confidence",
            "missing",
            "fill_down",
            "bins",
            "labels",
            "separator",
            "empty",
            "reader_version",
        ],
        FINDS_ROWS,
    ),
    "method": {
        "save": "It keeps the weights.",
        "group_size": "A run learns in a group as it does alone.",
        "student_kind": "It is read from the student's model, whose revision is in the id.",
    },
}
UNREAD = {
    "prior": ("random_order", "local_e", "global_e", "pdo_fewshot", "pdo_u", "oracle", "cond_acc"),
    "top": ("random_order", "cond_acc"),
    "racing": ("random_order", "pdo_fewshot", "cond_acc"),
    "candidates": ("cond_acc",),  # which refuses any other value
}
"""The selectors share one config, and some have no use for one of its keys."""
OTHER = {
    "dtype": ["float32", "bfloat16"],
    "kind": ["causal", "seq2seq"],
    "quantization": ["fp4"],
    "entailment": [0],
    "extra": [{"seed": 1}],
    "base_url": ["http://127.0.0.1:9/other"],
    "command": ["serve --other --port {port}"],
    "server": ["icl_bench.engine.remote.vllm.Vllm", "icl_bench.engine.remote.llama_cpp.LlamaCpp"],
    "candidates": ["sets", "orderings"],
    "schedule": ["shrinking"],
    "prior": [[1, 2]],
    "rules": [["direct"]],
    "shot_counts": [[0]],
    "wordings": [["minimal"]],
    "examples": [[{"text": "Mine.", "label": "positive"}]],
    "hypothesis": ["It is {label}."],
    "pooler": [True],
    "teacher": ["icl"],
    "retriever": ["bm25"],
    "order": ["nearest_first"],
    "class_texts": [["a", "b"]],
    "student": ["setfit", {"name": "linear_probe", "c": 2}],
    "styles": [{"question": {"system": "Be brief."}}],
    "search": [{"c": [1, 2]}, {"lr": [0.1, 0.2]}],
    "learns": ["head", "label_words"],
    "unspaced": [True],
    "scores": [False],
    "words": [["a", "b"]],
    "templates": [[{"instruction": "", "pieces": [0], "label_words": ["a", "b"]}]],
    "hypotheses": [["a", "b"]],
}
"""Values for the keys of which the next number, or a longer text, is none."""
PROMPTED = "method=prompting scoring=direct prompt=question"
MODELS = {"nli": "bart_large_mnli"} | dict.fromkeys(("finetune", "linear_probe", "setfit", "strong_probe"), "minilm")


def names(group):
    return sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))


def other_values(key, value):
    if key in OTHER:
        return [other for other in OTHER[key] if other != value]
    if isinstance(value, bool | int | float):
        return [not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else value / 2 or 0.5]
    return [f"{value}-2"] if value else [3]


class Ids:
    """Of a config that is composed once, with any one key changed."""

    def __init__(self, folder, line):
        config = compose("config", [*line.split(), f"output_dir={folder}"])
        self.config, self.resolver = OmegaConf.to_container(config), SpecResolver(folder, Corpora())
        self.base = self.of(self.config)

    def of(self, config):
        return self.resolver.spec(Cell((), config, dict.fromkeys(("model", "dataset", "method"), "any")))

    def keys(self, group):
        return {*self.config[group], *(key.name for key in dataclasses.fields(getattr(self.base, group)))} - {
            "_target_"
        }

    def changed_by(self, group, key, values=None):
        for value in values or other_values(key, self.config[group].get(key)):
            try:
                if self.of(self.config | {group: self.config[group] | {key: value}}).id != self.base.id:
                    return True
            except InputError:
                continue
        return False


@pytest.fixture
def ids(tmp_path, no_hub):
    """Gives the ids under each of some settings that the config can work with."""

    def make(line, *contexts):
        found = []
        for context in contexts:
            try:
                found.append(Ids(tmp_path, f"{line} {context}"))
            except Incompatible:
                continue
        return found

    with initialize_config_dir(str(CONF.resolve()), version_base="1.3"):
        yield make


@pytest.mark.parametrize("name", names("method"))
def test_a_methods_keys(ids, name, tmp_path):
    line = f"method={name} model={MODELS.get(name, 'flan_t5_base')} train_size=20 {data_for(name, tmp_path)}"
    found = ids(line, "scoring=null", "scoring=generate", *["method.schedule=epochs"] * name.startswith("instruction"))
    method = found[0].base.method
    for key in found[0].keys("method") - NEUTRAL["method"].keys() - {*marked_keys(method, "derived")}:
        assert (name in UNREAD.get(key, ())) != any(own.changed_by("method", key) for own in found), key
    for key in marked_keys(method, "derived"):
        value = other_values(key, getattr(method, key))[0]
        with pytest.raises(InputError, match="would be ignored"):
            found[0].of(found[0].config | {"method": found[0].config["method"] | {key: value}})


@pytest.mark.parametrize("name", names("model"))
def test_a_models_keys(ids, name):
    target = resolve_name(compose(f"model/{name}").model._target_).__name__
    more = {"ApiModel": "model.name=m model.logprobs=true model.base_url=http://127.0.0.1:9"}.get(target, "")
    more += " model.command='serve_{port}' model.base_url=null" * (target == "ServedModel")
    chat = "" if target == "ApiModel" else "model.chat=true"
    found = ids(f"model={name} {more}", f"{PROMPTED} {chat}", "method=nli", "method=lora", "method=prompting")
    neutral = NEUTRAL["model" if target == "LocalModel" else "served"].keys() - (
        {"base_url"} if target == "ApiModel" else set()
    )
    model = found[0].base.model
    if target == "ServedModel":
        neutral |= {*model.protocol.unused_keys}  # which are refused
    elif (
        target == "LocalModel"
    ):  # only a model that can answer has a chat template, and only one that entails an output
        neutral |= {"chat", "reply_prefix"} if found[0].base.setup.prompt is None else set()
        neutral |= {"entailment"} if model.entailment is None else set()
    for key in found[0].keys("model") - neutral:
        assert any(own.changed_by("model", key) for own in found), key


@pytest.mark.parametrize("name", [name for name in names("dataset") if name != "snips"])
def test_a_datasets_keys(ids, name, tmp_path):
    config = compose(f"dataset/{name}").dataset
    columns = [text] if isinstance(text := config.get("text", "text"), str) else list(text)
    classes = list(config.get("classes", ["negative", "positive"]))
    for split in filter(None, (config.get("train"), config.get("test"), *config.get("other", ()))):
        rows = {column: [f"{split} {row}" for row in range(30)] for column in columns}
        (tmp_path / name).mkdir(exist_ok=True)
        pd.DataFrame(rows | {config.label: np.arange(30) % len(classes)}).to_parquet(
            tmp_path / name / f"{split}.parquet"
        )
    line = f"dataset={name} data_dir={tmp_path} {f'dataset.path={SAMPLE}' * (name == 'file')}"
    found = ids(
        line,
        "method=prompt_ensemble",
        "method=finetune model=bert",
        "method=nli model=bart_large_mnli dataset.hypotheses=null",
    )
    renamed = [f"{word}s" for word in classes]
    values = {
        "words": [renamed],
        "order": [classes],
        "edition": [1],
        "descriptions": [{classes[0]: "The first class."}],
        "hypotheses": [renamed],
        "template": [" ".join(f"{{{column}}}" for column in columns) + "?"],
    }
    for key in found[0].keys("dataset") - NEUTRAL["dataset"].keys() - {"classes"}:
        assert any(own.changed_by("dataset", key, values.get(key)) for own in found), key
    assert "classes" not in config or found[1].changed_by("dataset", "classes", [classes[::-1]])


def test_a_key_that_only_a_searched_setting_reads_is_in_the_id(plan, no_hub):
    def run_ids(line, key):
        return len(plan(f"model=flan_t5_base method=instruction_tune {line} method.{key}=2,3").runs)

    assert run_ids("method.search={schedule:[epochs]}", "epochs") == 2 and run_ids("", "epochs") == 1
    assert run_ids("method.schedule=epochs method.search={schedule:[fixed]}", "steps") == 2


def test_a_key_that_would_be_recorded_and_ignored_is_refused_and_any_other_is_named(cli, no_hub, out):
    assert "model.quantization=null" in cli("run model=minilm method=linear_probe model.quantization=nf4", status=1).err
    assert "generates nothing" in cli("run model=minilm method=lora method.max_tokens=9", status=1).err
    assert "method.prior has no effect on method=pdo_u" in cli("plan method=pdo_u method.prior=[1,2]").out
    assert "no effect" not in cli("plan -m method=pdo_u,pdo_up method.prior=[1,2]").out and not records(out)


def test_folders_that_differ_only_in_a_dense_layer_have_their_own_ids_and_vectors(plan, tiny, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    from icl_bench.engine.embedding import Embedder

    for name in "ab":
        SentenceTransformer(modules=[*SentenceTransformer(tiny("bert")), Dense(32, 8)]).save(str(tmp_path / name))
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    folders = ",".join(str(tmp_path / name) for name in ("a", "b", "copy"))
    probes = plan(f"model.name={folders} method=linear_probe").runs.values()
    assert len({spec.model.revision for spec in probes}) == 1 and len(probes) == 2
    assert not np.allclose(*(Embedder(spec.model, tmp_path / "cache")(["A text."]) for spec in probes))
    assert (
        len(plan(f"model.name={folders} method=setfit").runs)
        == 2
        == 2 * len(plan(f"model.name={folders} method=finetune").runs)
    )
    assert len(plan(f"model.name={tiny('gpt2')} method=icl_similar,prompt_probe method.embedder={folders}").runs) == 4
