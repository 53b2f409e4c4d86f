"""Choosing on labelled rows, and never on the test rows."""

import csv
import shutil

import numpy as np
import pytest
import yaml
from helpers import records, write_rows

import icl_bench
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.methods.prompting.best_prompt import _judges
from icl_bench.methods.search import validation_tasks
from icl_bench.methods.task import Task
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records

HEADER, *ROWS = csv.reader(SAMPLE.read_text().splitlines())


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("gpt2", "method=best_prompt method.shot_counts=[0,2] method.wordings=[minimal,question]"),
        ("gpt2", "method=tfidf method.search={c:[0.01,1,100],ngrams:[1,2]}"),
        ("bert", "method=finetune method.epochs=1 method.search={lr:[1e-4,1e-2]}"),
    ],
)
def test_changing_every_test_label_changes_no_choice(cli, out, tiny, tmp_path, kind, line):
    train, other = (
        write_rows(tmp_path / "train.csv", [HEADER, *ROWS[20:]]),
        {"positive": "negative", "negative": "positive"},
    )
    for name, rows in (("kept", ROWS[:20]), ("changed", [(text, other[label]) for text, label in ROWS[:20]])):
        test = write_rows(tmp_path / f"{name}.csv", [HEADER, *rows])
        files = f"dataset=file dataset.path={train} dataset.test_path={test}"
        cli(f"run model.name={tiny(kind)} {files} train_size=24 {line}")
    first, second = records(out, details=True)
    assert first["metrics"]["accuracy"] == pytest.approx(1 - second["metrics"]["accuracy"])
    assert first["details"]["predicted"] == second["details"]["predicted"] and first["metrics"]["labels_used"] == 24
    for ours, theirs in zip(first["details"]["trials"], second["details"]["trials"], strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert len(first["details"]["trials"]) > 1


@pytest.mark.parametrize(("size", "held"), [(30, [10, 10, 10]), (200, [40])])
def test_validation_rows_are_stratified_and_come_out_of_train_size(plan, size, held):
    [spec] = plan(f"method=tfidf train_size={size}").runs.values()
    folds = validation_tasks(task := spec.task(Corpora()))
    assert [len(fold.test) for fold in folds] == held
    for fold in folds:
        assert sorted([*fold.labelled, *fold.test]) == task.labelled.tolist()
        assert len(set(np.bincount(task.corpus.labels[fold.test]))) == 1


def test_only_the_winner_is_tested_and_it_is_the_plain_run_of_its_settings(cli, out, monkeypatch):
    tested, test = [], Task.test

    class Counted:
        """Every read of the run's test rows. Unlike a property, it lets a fold have rows of its own."""

        def __get__(self, task, cls):
            return tested.append(task) or test.func(task)

    monkeypatch.setattr(Task, "test", Counted())
    cli("run method=tfidf train_size=60 method.search={c:[0.01,1000],ngrams:[1,2]}")
    searched, [record] = len(tested), records(out, details=True)
    scores = [trial["validation_f1_macro"] for trial in record["details"]["trials"]]
    assert scores == sorted(scores, reverse=True) and record["metrics"]["validation_f1_macro"] == scores[0]
    shutil.rmtree(out / "texts")  # which the first run of a split writes
    cli(
        "run method=tfidf train_size=60",
        *(f"method.{key}={value}" for key, value in record["details"]["state"]["chosen"].items()),
    )
    assert (
        len(tested) == 2 * searched > 0
        and len({str(run["details"]["probs"]) for run in records(out, details=True)}) == 1
    )


@pytest.mark.parametrize(
    ("search", "message"),
    [("{lr:[1]}", "not lr"), ("{c:[many]}", "method.search.c"), ("{c:[-1]}", "method.c must be at least")],
)
def test_a_bad_search_is_refused_at_planning(cli, out, search, message):
    assert message in cli(f"run method=tfidf method.search={search}", status=1).err and not records(out)


def test_export_gives_the_validation_loss_of_the_epoch_that_was_kept(cli, out, tiny, tmp_path):
    line = "method=finetune method.lr=0.01 method.epochs=8 method.validation_from=50 method.batch_size=16"
    cli(f"run model.name={tiny('bert')} {line} train_size=100 test_size=4")
    [record], [row] = records(out, details=True), cli("export").rows
    losses = [loss for _, loss in record["details"]["curves"]["validation_loss"]]
    assert (
        float(row["validation_loss"]) == min(losses) < losses[-1] and float(row["kept_epoch"]) == np.argmin(losses) + 1
    )
    record["metrics"] = {
        name: value for name, value in record["metrics"].items() if not name.startswith(("valid", "kept"))
    }
    Records(tmp_path / "old").write(record)  # as 0.1.0 wrote it
    assert icl_bench.results(tmp_path / "old").validation_loss.item() == min(losses)


@pytest.mark.parametrize(
    ("asked", "metric", "best"),
    [
        ([], "validation_f1_macro", max),
        (["objective=test"], "f1_macro", max),
        (["hydra.sweeper.direction=minimize"], "validation_f1_macro", min),
    ],
)
def test_optuna_maximises_the_validation_score_unless_it_is_told_otherwise(cli, out, asked, metric, best):
    line = "run -m hydra/sweeper=optuna hydra.sweeper.n_jobs=1 hydra.sweeper.n_trials=3 method=tfidf train_size=60"
    cli(
        line,
        "hydra.sweeper.sampler.seed=0",
        "method.c=tag(log,interval(1,1000))",
        "method.ngrams=choice(1,2,3)",
        *asked,
    )
    found, runs = yaml.safe_load((out / "optimization_results.yaml").read_text()), icl_bench.results(out)
    assert len(runs) == 3 and runs[metric].nunique() > 1 and found["best_value"] == best(runs[metric])
    assert all(("objective=validation" in own["arguments"]) == (metric != "f1_macro") for own in records(out))


def test_an_optimiser_gets_no_test_score_from_a_method_that_cannot_validate(cli, out):
    said = cli("run -m hydra/sweeper=optuna method=pdo_u shots=choice(2,3)", status=1).err
    assert "can't give any" in said and not records(out)


@pytest.fixture
def threads(tmp_path):
    """Each thread has a random label and a word of its own, so only a leak foretells a label."""
    labels = np.random.RandomState(0).choice(["a", "b"], 60)
    rows = [(f"thread{group} post{row}", labels[group], group) for group in range(60) for row in range(group % 5 + 2)]
    path = write_rows(tmp_path / "threads.csv", [("text", "label", "thread"), *rows])
    return f"dataset=file dataset.path={path} train_size=full"


def test_a_search_validates_on_whole_groups(cli, out, threads):
    for more in ("", "dataset.group=thread"):
        cli(f"run {threads} method=tfidf method.search={{c:[1,100]}} {more}")
    runs = icl_bench.results(out).sort_values("validation_f1_macro")
    assert runs.validation_f1_macro.iloc[0] < 0.65 < 0.85 < runs.validation_f1_macro.iloc[1]
    assert runs["validation.id_version"].notna().tolist() == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_no_group_is_on_both_sides_of_any_held_out_choice(plan, no_hub, threads, seed):
    line = f"{threads} dataset.group=thread seed={seed} model=bert method=finetune method.validation_from=20"
    [spec] = plan(line, "duplicates=exact").runs.values()
    task = spec.task(Corpora())
    (rows, held), shots = spec.method._rows(task), task.labelled[:4]
    sides = [(rows[:held], rows[held:]), (shots, _judges(task, shots))]
    for one, other in sides + [(fold.test, fold.labelled) for fold in validation_tasks(task)]:
        assert len(one) and len(other) and not {*task.corpus.families[one]} & {*task.corpus.families[other]}
    assert abs(held - 0.1 * task.size) < 4 and sorted(rows) == task.labelled.tolist()
