import csv
import gc
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import sitecustomize  # noqa: F401  # this process started before PYTHONPATH led to it
from choosing import Allowance, first_cases, skip_what_is_slow, slow_files_first
from helpers import FLAN, GPT2, ICL_BENCH, TESTS, lacking, pretrained, wait_for
from hypothesis import settings
from shortcuts import shorten_hydra, shorten_mlflow

from icl_bench.cli import app
from icl_bench.engine.models import model_files
from icl_bench.sweep.command import preview
from icl_bench.tracking.store import Store

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
DATA_DIR = os.environ.get("ICL_BENCH_DATA_DIR")
for name in ("MLFLOW_TRACKING_URI", "OPENAI_API_KEY", "OPENAI_BASE_URL"):  # tests reach only their own servers
    os.environ.pop(name, None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run some quick tests of every file.")


def pytest_configure(config):
    if config.getoption("quick"):
        config.pluginmanager.register(Allowance())


def pytest_collection_modifyitems(config, items):
    items[:] = first_cases(items) if config.getoption("quick") else slow_files_first(items)


@pytest.fixture(scope="session", autouse=True)
def nothing_slow(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            skip_what_is_slow(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_default_data_dir():
    """Not done on import, because xdist's workers inherit their environment after it."""
    os.environ.pop("ICL_BENCH_DATA_DIR", None)


@pytest.fixture(scope="session", autouse=True)
def libraries_repeat_nothing():
    with pytest.MonkeyPatch.context() as patch:
        shorten_hydra(patch)
        shorten_mlflow(patch)
        yield


@pytest.fixture(autouse=True)
def quick_collections():
    """Freeing a model collects garbage, which would walk every object of torch and MLflow each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    if not DATA_DIR or not Path(DATA_DIR).is_dir():
        lacking("the papers' datasets in ICL_BENCH_DATA_DIR")
    return Path(DATA_DIR).absolute()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Making a store takes seconds, and copying one doesn't."""
    with (store := Store(tmp_path_factory.mktemp("store"))).opened():
        store.experiments()
    return store.output_dir / "mlflow.db"


@pytest.fixture
def out(tmp_path, empty_store):
    (folder := tmp_path / "out").mkdir()
    shutil.copy(empty_store, folder)
    return folder


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def cli(out, capsys, monkeypatch):
    """Runs a command in this process, on `out`. A string of arguments is split at spaces; a list is not."""

    def call(line, *more, status=0, folder=out):
        name, *arguments = line.split()
        place = [f"--output-dir={folder}"] if folder else []
        monkeypatch.setattr(sys, "argv", ["icl-bench", name, *place, *arguments, *map(str, more)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            app()
        result = Result(ending.value.code or 0, *capsys.readouterr())
        assert status is None or result.status == status, result.err
        return result

    return call


class Probing:
    """A sweep of the method in probe.py."""

    def __init__(self, folder, out):
        self.folder, self.out, self.started = folder, out, []

    def line(self, more):
        return f"run -m --config-dir={TESTS / 'conf'} method=probe method.folder={self.folder} {more}"

    def start(self, more, **environment):
        with (self.folder / "command.log").open("a") as log:
            command = [*ICL_BENCH, *self.line(more).split(), f"output_dir={self.out}"]
            self.started.append(subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log))
        return self.started[-1]

    def starts(self):
        """The seed and the process of each start."""
        path = self.folder / "starts"
        return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []

    def holder(self, seed, attempt=1):
        return wait_for(lambda: [pid for found, pid in self.starts() if found == seed][attempt - 1 :])[0]

    def release(self):
        (self.folder / "release").touch()


@pytest.fixture
def probe(tmp_path, out):
    yield (probing := Probing(tmp_path, out))
    probing.release()
    for process in probing.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a small random model of an architecture, with a real tokenizer."""
    import torch
    import transformers as tf

    root = tmp_path_factory.mktemp("models")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    wide = sizes | {"intermediate_size": 64, "initializer_range": 0.2}
    decoder = tf.AutoModelForCausalLM
    kinds = {
        "gpt2": (decoder, GPT2, sizes | {"initializer_range": 0.2}),
        "opt": (decoder, GPT2, sizes | {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2}),
        "gptj": (decoder, GPT2, sizes | {"rotary_dim": 4, "initializer_range": 0.2}),
        "llama": (decoder, GPT2, wide | {"num_key_value_heads": 2}),
        "mistral": (decoder, GPT2, wide | {"num_key_value_heads": 2, "sliding_window": 8}),
        "gemma2": (
            decoder,
            GPT2,
            wide | {"num_key_value_heads": 2, "head_dim": 8, "sliding_window": 8, "attn_logit_softcapping": 0.1},
        ),
        "gemma3_text": (
            decoder,
            GPT2,
            wide
            | {
                "num_key_value_heads": 2,
                "head_dim": 8,
                "sliding_window": 8,
                "layer_types": ["sliding_attention", "full_attention"],
            },
        ),
        "bloom": (decoder, GPT2, sizes | {"initializer_range": 0.2}),
        "t5": (tf.AutoModelForSeq2SeqLM, FLAN, sizes | {"d_kv": 8, "d_ff": 64, "decoder_start_token_id": 0}),
        "bert": (tf.AutoModel, "google-bert/bert-base-uncased", wide),
        "roberta": (tf.AutoModelForMaskedLM, "FacebookAI/roberta-base", wide | {"max_position_embeddings": 514}),
        "modernbert": (tf.AutoModel, "answerdotai/ModernBERT-base", wide | {"local_attention": 8}),
        "distilbert": (tf.AutoModel, "distilbert/distilbert-base-uncased", sizes | {"hidden_dim": 64}),
    }

    def make(kind):
        if not (folder := root / kind).exists():
            auto, source, options = kinds[kind]
            tokenizer = tf.AutoTokenizer.from_pretrained(pretrained(source))
            torch.manual_seed(0)
            more = {"num_decoder_layers": 2} if kind == "t5" else {}
            auto.from_config(
                tf.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **options, **more)
            ).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture
def plan(out):
    return lambda line, *more: preview([*line.split(), *more, f"output_dir={out}"])[0]


@pytest.fixture
def no_hub(monkeypatch, tmp_path):
    """Every model's config is at hand, with only its kind, at the revision that is asked for, or `pinned`."""

    def find_file(name, revision, file):
        kind = {"is_encoder_decoder": True, "model_type": "t5"} if "t5" in name else {}
        kind |= {"architectures": ["Model"]} if re.search("/.*(bert|BERT|MiniLM|mpnet)", name) else {}
        kind |= (
            {"architectures": ["ForSequenceClassification"], "label2id": {"entailment": 2}} if "mnli" in name else {}
        )
        (path := tmp_path / (revision or "pinned") / "config.json").parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(kind))
        return path if file == path.name else None

    monkeypatch.setattr(model_files, "find_file", find_file)
