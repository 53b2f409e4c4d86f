"""Run ids survive upgrades, and change when results do."""

import hashlib
import json
import shutil
import sys
import unicodedata

import numpy as np
import pytest
import torch
from helpers import TESTS, data_for, records, write_rows
from hypothesis import given
from hypothesis import strategies as st

import icl_bench
from icl_bench.data import corpus as corpus_module
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.data.unicode_versions import NEWER, stable_repr
from icl_bench.engine.models.loading import load_tokenizer, load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.training import classifier
from icl_bench.sweep.command import CONF
from icl_bench.sweep.planning import spec as spec_module

PINNED = json.loads((TESTS / "pinned_ids.json").read_text())
METHOD = """
from dataclasses import dataclass
from typing import ClassVar
from icl_bench.methods.baselines import Baseline, ClassShares

@dataclass(frozen=True, kw_only=True)
class {name}(Baseline):
    {keys}
    id_version = 1
    id_name: ClassVar[str] = "shares"
    id_keys: ClassVar[tuple[str, ...]] = ("{first}",)

    def fit(self, task):
        return ClassShares.of(task)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Writes a method into a module, and gives the arguments that choose it."""
    (tmp_path / "method").mkdir()
    monkeypatch.syspath_prepend(tmp_path)

    def write(module, name, *keys):
        source = METHOD.format(name=name, keys="\n    ".join(keys), first=keys[0].partition(":")[0])
        (tmp_path / f"{module}.py").write_text(source)
        (tmp_path / "method/mine.yaml").write_text(f"_target_: {module}.{name}\n")
        sys.path_importer_cache.clear()
        return f"--config-dir={tmp_path} method=mine"

    return write


@pytest.mark.parametrize("method", sorted(path.stem for path in (CONF / "method").glob("[!_]*.yaml")))
def test_each_methods_id_is_pinned(plan, no_hub, method, tmp_path):
    """If this fails, users would compute their finished runs again. docs/extending.md says how to add a key."""
    model, run_id = PINNED[method]
    data = data_for(method, tmp_path) or "dataset.edition=1"
    assert list(plan(f"method={method} model={model} train_size=20 {data}").runs) == [run_id]


def test_a_moved_class_with_a_new_defaulted_key_keeps_its_id(plan, plugin):
    [before] = plan(plugin("first_home", "Shares", "alpha: float = 1.0")).runs
    line = plugin("second_home", "Proportions", "alpha: float = 1.0", "floor: float | None = 0.0")
    assert list(plan(line).runs) == list(plan(line, "+method.floor=0").runs) == [before]
    changes = ("+method.floor=0.1", "+method.floor=null", "+method.alpha=2")
    assert len({before, *(run_id for change in changes for run_id in plan(line, change).runs)}) == 4


def test_a_renamed_key_keeps_the_id_and_old_records_predict(cli, out, plugin, tmp_path):
    cli(f"run {plugin('renaming', 'Shares', 'alpha: float = 1.0')} +method.alpha=3")
    del sys.modules["renaming"]
    line = plugin("renaming", "Shares", "smoothing: float = 1.0", "renamed_keys = {'alpha': 'smoothing'}")
    for key in ("alpha", "smoothing"):
        assert "0 to do" in cli(f"run {line} +method.{key}=3").err
    cli(f"predict {records(out)[0]['id']} {SAMPLE} --out={tmp_path}/labelled.csv")


def test_an_unknown_role_is_refused(cli, plugin):
    line = plugin("misspelt", "Shares", "alpha: float = 1.0", "role = 'specialized'")
    assert "role 'specialized'. Choose one of: general, specialised" in cli(f"run {line}", status=1).err


def test_the_datas_digest_is_the_same_under_every_python():
    assert stable_repr(("é 😀 \U0001fa77 \\U0001fa77",)) == r"('é 😀 \U0001fa77 \\U0001fa77',)"
    assert stable_repr("\U0001fa77\u2ffc", "15.0") == "'\U0001fa77\\u2ffc'"
    printable = NEWER.sub("", "".join(filter(str.isprintable, map(chr, range(0x110000)))))
    assert hashlib.sha256(printable.encode()).hexdigest()[:16] == "6bf71390afb42f14", "add this Python's characters"


@given(st.text("a'\\Uu01fé\n\U0001fa77\u2ffc\u0378"))
def test_this_pythons_own_quoting_is_one_of_the_versions(text):
    version = unicodedata.unidata_version[:4]
    assert stable_repr(text, None if version == "14.0" else version) == repr(text)


def test_runs_stored_under_a_newer_pythons_digest_stay_finished(cli, out, tmp_path):
    path = write_rows(tmp_path / "a.csv", [("text", "label"), *((f"{row} \U0001fa77", row % 2) for row in range(20))])
    line = f"run -m dataset=file dataset.path={path} method=majority"
    with pytest.MonkeyPatch.context() as patch:  # as 0.1.0 hashed under Python 3.12
        patch.setattr(corpus_module, "stable_repr", lambda text, _: stable_repr(text, "15.0"))
        cli(line)
    assert "1 finished, 1 to do" in cli(line, "seed=0,1").err
    assert icl_bench.results(out)["dataset.digest"].nunique() == 1
    assert len(icl_bench.predictions(records(out)[0]["id"], out)) == 4


def test_a_report_leaves_out_runs_from_before_a_correction(cli, out, monkeypatch):
    cli("run -m method=tfidf seed=0,1,2")
    monkeypatch.setattr(spec_module, "ID_VERSION", 2)
    assert "2 to do" in cli("run -m method=tfidf seed=0,1").err
    assert "2 runs: 2 finished, 0 failed. Left out: 3 runs" in icl_bench.report(out).read_text()


def test_epochs_come_from_the_datasets_config_and_not_from_its_name(plan, no_hub, data_dir, tmp_path):
    def epochs(*more):
        [spec] = plan(f"method=finetune model=bert data_dir={data_dir}", *more).runs.values()
        return spec.method.epochs

    shutil.copytree(data_dir / "boolq", tmp_path / "questions")
    assert epochs("dataset=boolq") == epochs("dataset=boolq", "dataset.name=questions", f"data_dir={tmp_path}") == 10
    assert epochs("dataset=sample", "dataset.name=boolq") == 5


def test_packing_does_not_decide_whether_the_pooler_is_used(tiny, monkeypatch):
    spec = LocalModel(tiny("bert")).resolve()
    frozen, tokens = load_weights(spec), load_tokenizer(spec)
    rows = classifier.encode(tokens, [("A text.",)], 16)

    def scores(**options):
        return classifier.Classifier(frozen, 2, 0.0, tokens.pad, 0, **options).logprobs(rows)

    packable = scores()
    monkeypatch.setattr(classifier, "PACKABLE", set())
    assert (scores() == packable).all() and (scores(pooler=True) == packable).all()
    assert not np.allclose(scores(pooler=False), packable)


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_the_embedder_pools_as_the_model_prescribes(plan, tiny, tmp_path, pooling):
    from sentence_transformers import SentenceTransformer

    from icl_bench.engine.embedding import Embedder

    model = SentenceTransformer(tiny("bert"))
    model[1].pooling_mode = pooling
    model.save(folder := str(tmp_path / pooling))
    spec, texts = LocalModel(folder).resolve(), ["Short.", "A somewhat longer text, with [SEP] in it."]
    frozen, expected = load_weights(spec), []
    for ids in load_tokenizer(spec).encode(texts, "text"):
        states = frozen(torch.tensor([ids])).last_hidden_state[0]
        expected.append(torch.nn.functional.normalize(states[0] if pooling == "cls" else states.mean(0), dim=0))
    np.testing.assert_allclose(Embedder(spec)(texts), np.array(expected), atol=1e-5)
    [run] = plan(f"model.name={tiny('gpt2')} method=icl_similar method.embedder={folder}").runs.values()
    assert run.settings.get("method.id_version") == {"cls": 2, "mean": None}[pooling]
