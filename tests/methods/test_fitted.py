"""The object that a run has scored is the one that is loaded, saved, pickled and shipped."""

import csv
import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from device.small_models import write_models
from helpers import TESTS, records, write_rows

import icl_bench
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.shipping import Winner, ship
from icl_bench.data.answers import as_json
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.errors import InputError
from icl_bench.methods.base import Method
from icl_bench.methods.fitted import PICKLE, Fitted
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import CONF
from icl_bench.sweep.execution import recording
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records

PLUGINS = TESTS.parent / "examples/plugin"
ROWS = list(csv.reader(SAMPLE.read_text().splitlines()))[1:]
SELECTIONS = "random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle,cond_acc,most_confident"
OWN = "method=majority method._target_=own_methods"
GRIDS = [
    f"model.name=@gpt2 method={SELECTIONS} method.orderings=4 method.top=3 scoring=pmi shots=3",
    "model.name=@gpt2 method=pdo_u,icl,prompting scoring=batch,channel prompt=minimal shots=2",
    "model.name=@gpt2 method=icl scoring=contextual prompt=minimal overflow=truncate model.context=115 shots=1",
    "model.name=@t5 method=prompting,prompt_ensemble,best_prompt scoring=generate shots=2",
    "model.name=@nli method=nli scoring=batch",
    "model.name=@gpt2 method=icl_similar method.embedder=@bert scoring=pmi prompt=minimal shots=2"
    " method.retriever=embeddings,char_overlap method.order=nearest_last,{name:mdl,window:4,candidates:2}",
    "model.name=@gpt2 method=icl_similar method._target_=own_methods.OwnShots,own_methods.ReversedShots"
    " method.retriever=bm25 scoring=batch prompt=minimal shots=3",
    "model.name=@gpt2 method=icl method._target_=own_methods.IclWithOwnShots scoring=direct prompt=minimal shots=2",
    "model.name=@t5 method=instruction_tune,instruction_tune_icl method.steps=3 method.lr=0.01 method.save=true"
    " scoring=direct shots=2",
    "model.name=@bert method=finetune,setfit method.epochs=1 method.max_steps=2 method.lr=0.01 method.save=true",
    "model.name=@bert,@llama method=lora method.min_steps=2 method.epochs=1 method.lr=0.01 method.save=true"
    " method.search={rank:[2]}",
    "model.name=@bert method=linear_probe,strong_probe,class_centres",
    "model.name=@bert method=strong_probe method.save=true method.ngrams=false method.tuning_tokens=900 train_size=32",
    "model.name=@t5 method=prompt_probe method.embedder=@bert",
    "model.name=@gpt2 method=distill method.student=tfidf,linear_probe,char_ngrams,{name:setfit,max_steps:2,save:true}"
    " method.student_model=@bert method.teacher={name:pdo_u,orderings:2,top:2} shots=2 method.pool_size=20",
    "model.name=@gpt2 method=answer_probe method.student=tfidf,char_ngrams method.teacher=icl shots=2 scoring=direct",
    "dataset.answer=said dataset.answer_confidence=sure method=stored_answers,answer_probe method.student_model=@bert",
    "dataset.answer=said method=cascade method.student_model=@bert method.tolerance=0.49 method.risk=0.49",
    "model.name=@gpt2 method=cascade method.student=tfidf method.teacher=icl shots=2 scoring=direct"
    " method.tolerance=0.49",
    "method=majority,tfidf,char_ngrams",
    "method=tfidf method.search={ngrams:[1,3],c:[1e-3,100]}",
    f"{OWN}.HoldsItsTask,own_methods.ReadsItsRows,own_methods.OwnStep",
    f"{OWN}.ReadsItsRowsAtTimes,own_methods.KeepsAState,own_methods.HoldsAFitted,own_methods.GridSearched",
    "model.name=@gpt2 method=icl_similar method.retriever=bm25 scoring=pmi prompt=minimal shots=0",
]
ELSEWHERE = """
import json, pickle, sys, icl_bench
from icl_bench.data.answers import from_json
for folder, texts in json.load(sys.stdin):
    model, fitted = icl_bench.load(folder), pickle.load(open(folder + ".pickle", "rb"))
    found = [apply(list(map(from_json, texts))) for apply in (model.apply, fitted.predict)]
    print(json.dumps([[own.labels.tolist(), None if own.probs is None else own.probs.tolist()] for own in found]))
"""


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    monkeypatch.syspath_prepend(PLUGINS)
    monkeypatch.setenv("PYTHONPATH", f"{PLUGINS}{os.pathsep}{os.environ['PYTHONPATH']}")


@pytest.fixture
def three_classes(tmp_path):
    """The first class has no training row, so that a missing column would shift the others."""
    test = [*ROWS[40:47], ("Neither here nor there.", "mixed")]
    header = ("text", "label", "said", "sure")
    answered = ([(*row, own[at - at % 2][1], 1 - at / 100) for at, row in enumerate(own)] for own in (ROWS[:40], test))
    train, test = (write_rows(tmp_path / f"{len(rows)}.csv", [header, *rows]) for rows in answered)
    return f"--config-dir={PLUGINS} dataset=file dataset.path={train} dataset.test_path={test} train_size=12 dev_size=6"


def assert_as_recorded(labels, probs, record):
    details = record["details"]
    assert list(labels) == details["predicted"][0], record["arguments"]
    if details["probs"]:
        np.testing.assert_allclose(probs, details["probs"][0], atol=1e-4, err_msg=str(record["arguments"]))


def test_every_method_answers_as_its_record_says_however_it_is_kept(plan, out, three_classes, tmp_path, monkeypatch):
    write_models(tmp_path)
    scored, finished = {}, recording.finished
    monkeypatch.setattr(
        recording, "finished", lambda *given: scored.update({given[0].id: given[1:3]}) or finished(*given)
    )
    worker, jobs, kept = Worker(out), [], []
    plans = [plan(f"-m {three_classes} {grid.replace('@', f'{tmp_path}/')}") for grid in GRIDS]
    for spec in (spec for own in plans for spec in own.runs.values()):
        assert worker.run(spec), Records(out).read(spec.id)["error"]["traceback"]
        record, (task, fitted) = Records(out).find(spec.id), scored.pop(spec.id)
        texts, folder = task.texts(task.test), tmp_path / spec.id
        assert task.corpus.classes[0] == "mixed" and 0 not in task.corpus.labels[task.labelled]

        (wrong := task.corpus.labels.copy())[task.test] = (task.corpus.labels[task.test] + 1) % 3
        misled = replace(task.with_rows(task.in_labelling_order, task.test), corpus=replace(task.corpus, labels=wrong))
        run = icl_bench.load(spec.id, out)
        for apply in (fitted.predict, run.apply, fit_method(spec.method, misled).predict):
            assert_as_recorded((found := apply(texts)).labels, found.probs, record)
        alone = fitted.predict(texts[-1:])
        assert alone.labels[0] == found.labels[-1]
        assert alone.probs is None or alone.probs[0] == pytest.approx(found.probs[-1], abs=1e-4)
        for rank, other in enumerate(fitted.runners_up, 1):
            np.testing.assert_allclose(other.predict(texts).probs, record["details"]["probs"][rank], atol=1e-4)

        run.save(folder)
        folder.with_suffix(".pickle").write_bytes(pickled := pickle.dumps(fitted))
        stored = b"".join([pickled, *(path.read_bytes() for path in folder.rglob("*") if path.is_file())])
        held = {row for row, [text] in enumerate(task.corpus.texts) if text.encode() in stored}
        shows = record["metrics"].get("shots_used")
        assert held <= set(task.labelled if shows or "ReadsItsRows" in str(spec.arguments) else ()), spec.arguments
        assert not held or re.search("its training texts|training texts too", (folder / "README.md").read_text())
        jobs.append((str(folder), list(map(as_json, texts))))
        kept.append(record)

    bundled = {path.stem for path in [*CONF.glob("method/[a-z]*.yaml"), *PLUGINS.glob("method/*.yaml")]}
    assert {record["names"]["method"] for record in kept} == bundled and not any(own.causes(False) for own in plans)
    assert max(len(record["details"]["predicted"]) for record in kept) > 2
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    done = subprocess.run([sys.executable, "-c", ELSEWHERE], input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for record, line in zip(kept, done.stdout.splitlines(), strict=True):
        for labels, probs in json.loads(line):
            assert_as_recorded(labels, probs, record)


@pytest.mark.parametrize("method", ["method=char_ngrams", f"{OWN}.HoldsItsTask"])
def test_a_class_that_the_sample_lacks_shifts_no_other(cli, out, three_classes, method):
    cli(f"run {three_classes} {method} train_size=full".replace("train_size=12", ""))
    [record] = records(out, details=True)
    probs = np.array(record["details"]["probs"][0])
    assert probs.shape == (8, 3) and not probs[:, 0].any() and probs[:, 1:].all()


def test_a_plugin_that_sets_no_role_is_shipped_with_every_label(plan, out, tmp_path):
    [spec] = plan(f"{OWN}.HoldsItsTask split=folds train_size=full").runs.values()
    assert Worker(out).run(spec)
    task, record = spec.task(Corpora()), Records(out).find(spec.id)
    result = HeldOut.of([record], {name: row for row, name in enumerate(task.corpus.ids)})
    ship(Winner("own", spec, task, result), tmp_path / "model")
    assert (record["metrics"]["labels_used"], icl_bench.load(tmp_path / "model").about["labels"]) == (352, 440)
    assert record["about"]["role"] == "specialised"


@pytest.mark.parametrize(
    ("name", "message"),
    [("NoRole", "has no `role`"), ("WithRun", "has `run`, which"), ("OneColumn", "a column for each of the 2 classes")],
)
def test_a_plugin_that_breaks_the_contract_is_told_how(cli, name, message):
    assert message in cli(f"run {OWN}.{name}", status=1).err


@pytest.mark.parametrize("name", ["Unseeded", "UnseededLabels"])
def test_a_run_that_cannot_be_fitted_again_as_it_was_does_not_predict(cli, out, name):
    with pytest.raises(InputError, match="does not answer as run"):
        icl_bench.load(cli(f"run {OWN}.{name}").out.split()[-1], out).predict(["Fine."])


def test_a_pickle_is_opened_only_for_a_plugin_and_under_the_python_that_wrote_it(cli, out, tmp_path, monkeypatch):
    own, bundled = (
        icl_bench.load(cli(f"run {method}").out.split()[-1], out).save(tmp_path / str(at))
        for at, method in enumerate([f"{OWN}.HoldsItsTask", "method=majority"])
    )
    (bundled / PICKLE).write_bytes((own / PICKLE).read_bytes())
    monkeypatch.setattr("icl_bench.methods.pickling.PYTHON", "3.99")
    for folder, message in ((bundled, "could run code"), (own, "this is 3.99")):
        with pytest.raises(InputError, match=message):
            icl_bench.load(folder).predict(["Fine."])


def test_the_manual_shows_the_whole_contract_on_one_screen():
    page = (TESTS.parent / "docs/extending.md").read_text()
    shown = page.partition("## The contract")[2].split("```")[1]
    members = {name for cls in (Method, Fitted) for name in [*dir(cls), *(key.name for key in fields(cls))]}
    members = {name for name in members if name[0] != "_"} - {"group", "origin"} | {"id_name"}
    assert set(re.findall(r"^    (?:def )?(\w+)", shown, re.M)) == members and len(shown.splitlines()) <= 40
    assert (PLUGINS / "most_confident.py").read_text() in page
