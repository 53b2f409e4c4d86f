"""`advise` from a file to a decision and a model that stands alone."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FLAN, TESTS, pretrained, records, tracked, write_rows

import icl_bench
from icl_bench.advice import clock
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.contenders.sweep_design import ENGLISH, Choices, design_contenders, reads_as_english
from icl_bench.advice.shipping import Winner, ship
from icl_bench.classifiers.folders import read_manifest
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SAMPLE, FileDataset
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.calibration import tempered
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records

ROWS = list(csv.reader(SAMPLE.read_text().splitlines()))[1:]
NEW = ["A wonderful stay.", "It broke at once, and [SEP] nobody </s> answered.", "So-so " * 59 + "So-so"]


def folder_of(result):
    return Path(shlex.split(result.out.split("icl-bench predict ")[1].splitlines()[0])[0])


def answers(folder, texts):
    model = icl_bench.load(folder)
    return list(zip(model.predict(texts), model.predict_proba(texts).max(axis=1), strict=True))


def test_from_a_file_to_a_decision_a_model_and_the_next_rows(cli, out, tiny, tmp_path):
    rows = [
        ["Review, ${x}", "Mood"],
        *ROWS[:39],
        ["A rare <b>one</b>.", "<odd>"],
        *([text, ""] for text, _ in ROWS[30:60]),
    ]
    path = write_rows(tmp_path / "my reviews (v2).csv", rows)
    options = [
        "--text",
        rows[0][0],
        "--label=mood",
        "--seeds=1",
        "--batch=5",
        f"--model={tiny('gpt2')}",
        f"--tuned-model={tiny('bert')}",
    ]
    hurried = cli("advise", path, *options, "--minutes=0")
    assert {record["names"]["method"] for record in records(out)} == {"majority", "tfidf", "strong_probe"}
    assert "Left untried" in hurried.out and "No prompt has been tested" in hurried.out

    result = cli("advise", path, *options, "--minutes=30", "--label-price=0.5", "--predictions=1000")
    assert (
        result.out.startswith("Too close to tell: a test of 8 rows is too small to tell")
        and "untried" not in result.out
    )
    for words in ("40 used", "<odd> (1)", "Best with the labels you have", "Total cost of 1,000"):
        assert words in result.out
    assert not re.search("pdo_up|strong_probe|deviation|Merged|Skipping", result.out + result.err)
    assert "Testing word counts" not in result.err and re.search(r"\[\d+:\d\d left] Testing SetFit", result.err)
    methods = (
        "majority tfidf strong_probe setfit finetune lora prompting prompt_ensemble best_prompt pdo_up prompt_probe"
    )
    assert {record["names"]["method"] for record in records(out)} == set(methods.split())
    assert len(tracked(out)) == (before := len(records(out))) and len(list(out.glob("weights/*"))) == 1
    page = next(out.glob("report-*/index.html")).read_text()
    assert "too small to tell" in page and "confusion matrix" in page and "&lt;odd&gt;" in page and "<odd>" not in page
    page = Path(result.out.split("Report: ")[1].strip()).read_text()
    assert "too small to tell" in page and "&lt;odd&gt;" in page and "<odd>" not in page and "to-label.csv" in page

    proposed = pd.read_csv(out / "to-label.csv")
    assert len(proposed) == 5 and set(proposed[rows[0][0]]) < {text for text, _ in ROWS[39:60]}
    assert [rows[line - 1][0] for line in proposed.line] == proposed[rows[0][0]].tolist()
    again = cli("advise", path.rename(tmp_path / "moved.csv"), *options)
    assert "Testing" not in again.err and len(records(out)) == before
    assert pd.read_csv(out / "to-label.csv").equals(proposed) and "to-label.csv" in again.out
    labelled = cli(
        "predict", folder_of(result), write_rows(tmp_path / "new.csv", [rows[0], ["Fine."]]), "--target-accuracy=0.99"
    )
    assert "cannot be promised" in labelled.err and pd.read_csv(labelled.out.strip()).needs_review.all()


def test_a_contender_is_dropped_when_it_is_behind_and_cut_off_when_the_time_is_up(
    cli, out, tiny, tmp_path, monkeypatch
):
    rows = [(f"{word} {number}", label) for number in range(150) for word, label in [("good", "bad"), ("bad", "good")]]
    path, run = write_rows(tmp_path / "easy.csv", [("text", "label"), *rows]), Worker.run

    def slow(self, spec):
        if spec.names["method"] == "finetune" and spec.setup.seed == 1:
            monkeypatch.setattr(clock.Clock, "left", 0.0)
        return run(self, spec)

    monkeypatch.setattr(Worker, "run", slow)
    result = cli("advise", path, f"--model={tiny('gpt2')}", f"--tuned-model={tiny('bert')}", "--minutes=30")
    assert result.out.startswith("Use the labels you have") and re.search(
        "gpt2.*: -.* dropped after 120 rows", result.out
    )
    assert re.search("Left untried or unfinished.*fine-tuning bert", result.out)
    found = records(out, details=True)
    assert {record["status"] for record in found} == {"finished"}
    assert sum(record["names"]["method"] == "finetune" for record in found) == 1
    tested = [row for record in found if record["names"]["method"] == "majority" for row in record["details"]["test"]]
    assert len(tested) == len(set(tested)) == read_manifest(folder_of(result))["labels"] == 300


def test_shipped_models_give_the_labels_of_predict_where_icl_bench_cannot_be_imported(plan, out, tiny, tmp_path):
    single = write_rows(tmp_path / "single.csv", [("text", "label"), *ROWS[:40]])
    pairs = write_rows(
        tmp_path / "pairs.csv", [("a", "b", "label"), *((text[:30], text[30:], label) for text, label in ROWS[:40])]
    )
    one, two = f"dataset.path={single}", f"dataset.path={pairs} dataset.text=[a,b]"
    lines = [
        f"{one} method=tfidf",
        f"{two} method=linear_probe model.name={tiny('bert')}",
        f"{one} method=setfit model.name={tiny('bert')} method.max_steps=2 method.lr=0.01",
        f"{two} method=finetune model.name={tiny('bert')} method.epochs=1 method.lr=0.003",
        f"{one} method=finetune model.name={tiny('distilbert')} method.epochs=1 method.lr=0.003 method.max_length=16",
        f"{one} method=lora model.name={tiny('roberta')} method.min_steps=0 method.epochs=1 method.lr=0.01",
        f"{one} method=prompting model.name={tiny('t5')} scoring=batch prompt=question",
        f"{two} method=prompt_ensemble model.name={tiny('gpt2')} dev_size=4",
        f"{two} method=prompt_probe model.name={tiny('t5')} method.embedder={tiny('bert')} dev_size=8",
        f"{one} method=prompt_probe model.name={tiny('gpt2')} method.embedder=null dev_size=8",
        f"{one} method=distill model.name={tiny('gpt2')} method.student_model={tiny('bert')} train_size=4",
        f"{one} method=pdo_u model.name={tiny('gpt2')} scoring=pmi shots=2 dev_size=4",
    ]
    jobs, expected = [], []
    for number, line in enumerate(lines):
        [spec] = plan(f"dataset=file split=folds train_size=full {line}").runs.values()
        assert Worker(out).run(spec)
        task, folder = spec.task(Corpora()), tmp_path / f"model{number}"
        result = HeldOut.of([Records(out).find(spec.id)], {name: row for row, name in enumerate(task.corpus.ids)})
        winner = Winner(line, spec, task, result)
        ship(winner, folder)
        manifest, texts = read_manifest(folder), [(text, "Or not")[: len(spec.dataset.columns)] for text in NEW]
        texts = [text for text in texts if "prompts" not in manifest or "</s>" not in text[0]]
        given = [
            text if len(text) > 1 and (manifest["pairs"] or "run" in manifest) else " ".join(text) for text in texts
        ]
        jobs.append([str(folder), given])
        expected.append(answers(folder, texts))
        if spec.method.role == "specialised":  # the folder is the method itself, trained on every row
            whole = fit_method(spec.method, task.with_rows(np.arange(40), np.arange(6)))
            probs = tempered(whole.predict(task.texts(range(6))).probs, winner.temperature)
            found = answers(folder, task.texts(range(6)))
            assert [label for label, _ in found] == [task.corpus.classes[at] for at in probs.argmax(axis=1)], line
            assert [value for _, value in found] == pytest.approx(probs.max(axis=1), abs=2e-3) and manifest[
                "labels"
            ] == 40
    script = """
import json, sys
sys.modules["icl_bench"] = None
for folder, texts in json.load(sys.stdin):
    exec(open(folder + "/README.md").read().split("```python")[1].split("```")[0])
    print(json.dumps(classify(folder, [text if isinstance(text, str) else tuple(text) for text in texts])))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(jobs),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ,
    )
    assert done.returncode == 0, done.stderr
    for line, theirs, ours in zip(lines, map(json.loads, done.stdout.splitlines()), expected, strict=True):
        assert [label for label, _ in theirs] == [label for label, _ in ours], line
        assert [value for _, value in theirs] == pytest.approx([value for _, value in ours], abs=2e-3), line


def test_with_no_labels_the_classes_names_give_guesses_and_a_first_batch(cli, out, tmp_path):
    path = write_rows(tmp_path / "new.csv", [["text"], *([text] for text, _ in ROWS[:40])])
    options = [f"--model={pretrained(FLAN)}", "--batch=6", "--minutes=30"]
    assert "different names" in cli("advise", path, "--classes=a,A", *options, status=1).err
    result = cli("advise", path, "--classes=negative, positive", *options)
    assert result.out.startswith("Label the 6 rows")
    assert (pd.read_csv(out / "suggested.csv").suggested_label == [label for _, label in ROWS[:40]]).mean() > 0.75
    batch = pd.read_csv(out / "to-label.csv")
    assert (
        batch.columns.tolist() == ["text", "line", "label"] and batch.text.nunique() == 6 and batch.label.isna().all()
    )
    assert "has none" in cli("predict", folder_of(result), path, "--target-accuracy=0.9", status=1).err


def test_errors_name_its_own_options(cli, out, tmp_path):
    path = write_rows(tmp_path / "a.csv", [["text", "Labels"], *ROWS[:8]])
    assert "Pass --label Labels." in cli("advise", path, status=1).err
    assert "too few" in cli("advise", path, "--label=labels", status=1).err
    assert "--predictions" in cli("advise", path, "--label-price=1", status=1).err
    assert "not a folder" in cli("advise", SAMPLE, f"--tuned-model={tmp_path}/no/such/model", status=1).err
    assert "classifier.json" in cli("predict", tmp_path, path, status=1).err and not records(out)


def test_texts_that_the_english_encoder_cannot_read_get_a_multilingual_one(tmp_path, data_dir):
    pretrained(ENGLISH)
    assert reads_as_english(pd.read_parquet(data_dir / "tweet_irony/train.parquet").text.tolist())
    for text in (
        "Die Lieferung kam leider viel zu spät, und niemand hat auf meine Beschwerde geantwortet.",
        "El paquete llegó tarde y nadie respondió a mi queja.",
        "Le colis est arrivé en retard, et personne ne répond à ma réclamation.",
        "Посылка пришла поздно, и никто не ответил.",
    ):
        assert not reads_as_english([text]), text
    dataset = FileDataset(path=str(TESTS / "inputs/chinese.csv"), text="text", label="label")
    contenders = design_contenders(dataset, dataset.load(DataFolders(None, tmp_path)), Choices(), False, {})
    assert ["multilingual" in " ".join(one.arguments) for one in contenders if one.default] == [True, True]
